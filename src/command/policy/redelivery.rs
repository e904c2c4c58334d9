//! ACK-TIMEOUT, dead letters and CONSUMER-TTL.
//!
//! An overdue entry stays pending where it is until a reader asks, so the timer only wakes readers.

use foldhash::HashSet;

use super::{NEVER, RETRY_MS};
use crate::command::blocking::Resume;
use crate::command::stream::add::{NewId, append};
use crate::command::stream::deliver::{Demand, Reader, one_more};
use crate::command::{Context, Failure, Outcome, Services, Store};
use crate::resp::{bulk_strings, write_bulk, write_header};
use crate::state::stream::{Consumer, GroupPolicy};
use crate::state::{EntryId, GroupChange, Name};

const DEAD_LETTERS_PER_SLICE: usize = 128;
const CONSUMERS_PER_SLICE: usize = 1024;
const RELEASES_PER_SLICE: usize = 4096;

/// Answers with overdue entries, in order of ID, and counts them.
pub fn redeliver(cx: &mut Context, reader: Reader, demand: Demand) -> Outcome<u64> {
    let now_ms = cx.store.now_ms;
    let (stream, group) = reader.find(&cx.store)?;
    let (mut overdue, mut done) = (Vec::new(), Vec::new());
    for pending in group.pending.due_for_retry(now_ms) {
        match stream.entries.find(cx.store.segments(), pending.id)? {
            Some(entry) => overdue.push((pending, entry)),
            None => done.push(pending.id),
        }
        if overdue.len() as u64 >= demand.count {
            break;
        }
    }
    overdue.sort_unstable_by_key(|(pending, _)| pending.id);
    let mut claimed = Vec::with_capacity(overdue.len());
    for (pending, entry) in overdue {
        demand.write(cx.reply, &cx.store, entry, Some(pending))?;
        claimed.push((pending.id, one_more(pending.deliveries)));
    }
    reader.admit(&cx.store, claimed.iter().map(|&(id, _)| id))?;
    if demand.is_noack {
        done.extend(claimed.iter().map(|&(id, _)| id));
    } else {
        reader.claim(&mut cx.store, &claimed, now_ms);
    }
    reader.settle(&mut cx.store, &done);
    let count = claimed.len() as u64;
    cx.store.annotate(reader.key, |stream| {
        stream
            .counters_mut(reader.group)
            .map(|counters| counters.redelivered += count)
    });
    Ok(count)
}

/// Moves pending entries to the group's dead-letter stream, and counts those that it could move.
/// The others stay pending.
pub fn dead_letter(
    store: &mut Store,
    services: &Services,
    key: &[u8],
    group: &[u8],
    ids: &[EntryId],
) -> usize {
    ids.iter()
        .filter(|&&id| bury(store, services, key, group, id).is_ok())
        .count()
}

fn bury(store: &mut Store, services: &Services, key: &[u8], name: &[u8], id: EntryId) -> Outcome {
    let (stream, group) = store.existing_group(key, name)?;
    // A rename can make a stream its own dead-letter stream.
    let target = group
        .policy
        .dead_letter
        .clone()
        .filter(|target| **target != *key)
        .ok_or_else(Failure::no_such_key)?;
    let deliveries = group
        .pending
        .get(id)
        .ok_or_else(Failure::no_such_key)?
        .deliveries
        .to_string();
    let entry = stream.entries.find(store.segments(), id)?;
    let fields = entry
        .map(|entry| store.engine.payload(entry))
        .transpose()?
        .unwrap_or_default();
    let text_id = id.to_string();
    let origin = [
        b"dead-stream",
        key,
        b"dead-group",
        name,
        b"dead-id",
        text_id.as_bytes(),
        b"dead-deliveries",
        deliveries.as_bytes(),
    ];
    let mut payload = Vec::new();
    write_header(
        &mut payload,
        b'*',
        bulk_strings(fields).count() + origin.len(),
    );
    bulk_strings(fields)
        .chain(origin)
        .for_each(|word| write_bulk(&mut payload, word));

    store.engine.admit_growth(payload.len())?;
    append(store, services, &target, NewId::Generated, &[&payload])?;
    store.commit_group(
        key,
        name,
        GroupChange::Settled {
            ids: [id][..].into(),
        },
    );
    store.annotate(key, |stream| {
        stream
            .counters_mut(name)
            .map(|counters| counters.dead_lettered += 1)
    });
    Ok(())
}

/// Whether dead letters that are added to `from` can end up in `to`.
pub(super) fn leads_to(from: &[u8], to: &[u8], targets: impl Fn(&[u8]) -> Vec<Name>) -> bool {
    let (mut seen, mut ahead) = (HashSet::default(), vec![Name::from(from)]);
    while let Some(key) = ahead.pop() {
        if *key == *to {
            return true;
        } else if seen.insert(key.clone()) {
            ahead.extend(targets(&key));
        }
    }
    false
}

/// The same, along the policies that groups have now.
pub(super) fn leads_to_in(store: &Store, from: &[u8], to: &[u8]) -> bool {
    leads_to(from, to, |key| {
        let groups = store
            .stream(key)
            .ok()
            .flatten()
            .into_iter()
            .flat_map(|stream| stream.groups());
        groups
            .filter_map(|(_, group)| group.policy.dead_letter.clone())
            .collect()
    })
}

pub(super) fn tend(store: &mut Store, services: &Services, key: &[u8]) -> Outcome<u64> {
    let groups = store
        .existing_stream(key)?
        .groups()
        .filter(|(_, group)| group.policy != GroupPolicy::default());
    let names: Vec<_> = groups.map(|(name, _)| name.clone()).collect();
    names.iter().try_fold(NEVER, |due_ms, name| {
        let idle_ms = expire_consumers(store, services, key, name)?;
        Ok(due_ms
            .min(idle_ms)
            .min(tend_deadlines(store, services, key, name)?))
    })
}

fn tend_deadlines(store: &mut Store, services: &Services, key: &[u8], name: &[u8]) -> Outcome<u64> {
    let now_ms = store.now_ms;
    let (_, group) = store.existing_group(key, name)?;
    if group.next_burial_ms() <= now_ms {
        let spent = group.pending.due_for_dead_letter(now_ms);
        let spent: Vec<_> = spent
            .take(DEAD_LETTERS_PER_SLICE)
            .map(|pending| pending.id)
            .collect();
        if dead_letter(store, services, key, name, &spent) < spent.len() {
            store.annotate(key, |stream| {
                stream.put_off_burials(name, now_ms + RETRY_MS)
            });
        }
    }

    let (_, group) = store.existing_group(key, name)?;
    let (pending, dead_ms) = (&group.pending, group.next_burial_ms());
    let retry_ms = pending.next_retry_ms();
    if retry_ms > now_ms {
        return Ok(dead_ms.min(retry_ms));
    }
    // The read that takes the overdue entries sets the timer again.
    store.engine.waiters.wake_group(store.db, key, name);
    Ok(dead_ms)
}

/// Removes a slice of the idle consumers, each once its entries are given back.
fn expire_consumers(
    store: &mut Store,
    services: &Services,
    key: &[u8],
    name: &[u8],
) -> Outcome<u64> {
    let now_ms = store.now_ms;
    let (_, group) = store.existing_group(key, name)?;
    let Some(ttl_ms) = group.policy.consumer_ttl_ms else {
        return Ok(NEVER);
    };
    // Empty polls are not logged, so after a restart nobody is known to have been idle.
    let expiry_ms = |consumer: &Consumer| {
        consumer
            .seen_ms
            .max(services.started_ms)
            .saturating_add(ttl_ms)
    };
    let expired = group
        .consumers()
        .filter(|(_, consumer)| expiry_ms(consumer) <= now_ms);
    let expired: Vec<_> = expired
        .take(CONSUMERS_PER_SLICE)
        .map(|(owner, consumer)| (owner, consumer.name.clone()))
        .collect();
    if expired.is_empty() {
        return Ok(group
            .consumers()
            .map(|(_, consumer)| expiry_ms(consumer))
            .min()
            .unwrap_or(NEVER));
    }
    let blocked = blocked_consumers(store, services, key, name);
    store.annotate(key, |stream| {
        blocked
            .iter()
            .for_each(|consumer| stream.see(name, consumer, now_ms))
    });
    let mut allowance = RELEASES_PER_SLICE;
    for (owner, consumer) in expired
        .iter()
        .filter(|(_, consumer)| !blocked.contains(consumer))
    {
        let owned =
            store
                .existing_group(key, name)?
                .1
                .pending
                .search(EntryId::MIN, Some(*owner), u64::MAX);
        let entries: Vec<_> = owned
            .take(allowance)
            .map(|pending| (pending.id, pending.deliveries))
            .collect();
        allowance -= entries.len();
        if !entries.is_empty() {
            store.commit_group(
                key,
                name,
                GroupChange::Released {
                    entries: entries.into(),
                },
            );
        }
        if allowance == 0 {
            break;
        }
        store.commit_group(key, name, GroupChange::ConsumerDeleted { consumer });
    }
    Ok(now_ms)
}

fn blocked_consumers(
    store: &Store,
    services: &Services,
    key: &[u8],
    group: &[u8],
) -> HashSet<Name> {
    let consumer = |ticket| match &services
        .clients
        .get(services.blocked.client(ticket)?)?
        .blocked
        .as_ref()?
        .wait
        .resume
    {
        Resume::Consumer(name) => Some(name.clone()),
        _ => None,
    };
    store
        .engine
        .waiters
        .of_group(store.db, key, group)
        .filter_map(consumer)
        .collect()
}
