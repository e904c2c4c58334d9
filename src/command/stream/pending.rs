//! XACK, XNACK and XPENDING.

use std::sync::Arc;

use super::delete::counted;
use super::deliver::MAX_DELIVERIES;
use super::ids::{admit_records, ascending, parse_end, parse_ids, parse_start};
use crate::command::{Args, Context, Failure, Outcome, Reply, Store};
use crate::state::stream::{Consumer, Group, Owner, Pending, PendingList};
use crate::state::{EntryId, GroupChange, Name};

pub fn xack(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut acked = 0;
    if cx.store.group(key, name)?.is_some() {
        let mut ids = parse_ids(args)?;
        ids.sort_unstable();
        ids.dedup();
        acked = acknowledge(&mut cx.store, key, name, &ids)?.len();
    }
    cx.reply.integer(acked);
    Ok(())
}

/// Acknowledges those of `ids`, which ascend, that are pending, and returns them.
pub fn acknowledge(
    store: &mut Store,
    key: &[u8],
    name: &[u8],
    ids: &[EntryId],
) -> Outcome<Vec<EntryId>> {
    let ids = store.existing_group(key, name)?.1.pending.among(ids);
    if !ids.is_empty() {
        store.commit_group(
            key,
            name,
            GroupChange::Settled {
                ids: ids.as_slice().into(),
            },
        );
    }
    Ok(ids)
}

pub fn xnack(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    cx.store.existing_group(key, name)?;
    let recount: fn(u64) -> u64 = match args.keyword().ok_or_else(Failure::syntax)?.upper() {
        b"SILENT" => |deliveries| deliveries.saturating_sub(1),
        b"FAIL" => |deliveries| deliveries,
        b"FATAL" => |_| MAX_DELIVERIES,
        _ => return Err(Failure::new("mode must be SILENT, FAIL, or FATAL")),
    };
    let (mut words, mut deliveries, mut is_forced) = (None, None, false);
    while let Some(option) = args.keyword() {
        match (option.upper(), args.len()) {
            (b"IDS", 1..) => {
                words = Some(counted(
                    &mut args,
                    i32::MAX.into(),
                    [
                        "numids must be a positive integer",
                        "number of IDs doesn't match numids",
                    ],
                )?)
            }
            (b"RETRYCOUNT", 1..) => {
                deliveries = Some(args.unsigned("Invalid RETRYCOUNT value, must be >= 0")?)
            }
            (b"FORCE", _) => is_forced = true,
            _ => {
                return Err(Failure::quoting(
                    "ERR Unrecognized XNACK option '{}'",
                    &[option.word],
                ));
            }
        }
    }
    let ids = parse_ids(words.ok_or_else(|| Failure::new("syntax error, expected IDS keyword"))?)?;
    admit_records(&cx.store, &[key, name], ids.iter().copied())?;
    let mut released = 0;
    for ids in ascending(&ids) {
        let (stream, group) = cx.store.existing_group(key, name)?;
        let mut entries = Vec::new();
        for &id in ids {
            let was = match group.pending.get(id) {
                Some(pending) => pending.deliveries,
                None if is_forced && stream.entries.find(cx.store.segments(), id)?.is_some() => 0,
                None => continue,
            };
            entries.push((id, deliveries.unwrap_or(recount(was))));
        }
        released += entries.len();
        if !entries.is_empty() {
            cx.store.commit_group(
                key,
                name,
                GroupChange::Released {
                    entries: entries.into(),
                },
            );
        }
    }
    cx.reply.integer(released);
    Ok(())
}

pub fn xpending(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    match args.len() {
        0 => {
            return cx
                .store
                .existing_group(key, name)
                .map(|(_, group)| summarise(cx.reply, group));
        }
        3..=6 => {}
        _ => return Err(Failure::syntax()),
    }
    let min_idle_ms = if args.take_if("IDLE") {
        args.integer()?
    } else {
        0
    };
    let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?.max(0));
    let (start, end) = (parse_start(start)?, parse_end(end)?);
    let (_, group) = cx.store.existing_group(key, name)?;
    let now_ms = cx.store.now_ms;
    // What nobody owns has delivery time zero, and passes any IDLE.
    let latest_ms = if min_idle_ms > 0 {
        now_ms.saturating_sub(min_idle_ms as u64)
    } else {
        u64::MAX
    };
    let owner = args.next().map(|consumer| group.owner(consumer));
    let count = if owner == Some(None) {
        0
    } else {
        count as usize
    };
    let query = Query {
        owner: owner.flatten(),
        latest_ms,
    };
    let found = group.pending.search(start, query.owner, latest_ms);
    let len = (found.take(count))
        .take_while(|pending| pending.id <= end)
        .count();
    cx.reply.array(len);
    (cx.reply).listing(group, (start, len), move |reply, group, place| {
        query.fill(reply, &group.pending, place, |reply, pending| {
            reply.array(4);
            reply.id(pending.id);
            write_owner(reply, group, pending.owner);
            reply.integer(match pending.owner {
                Owner::NOBODY => -1,
                _ => now_ms.saturating_sub(pending.delivered_ms) as i64,
            });
            reply.integer(pending.deliveries);
        })
    });
    Ok(())
}

/// Which pending entries a reply lists.
#[derive(Clone, Copy)]
pub struct Query {
    pub owner: Option<Owner>,
    pub latest_ms: u64,
}

impl Query {
    /// Fills a reply with `len` entries from `start` on. Returns the same for those that are left.
    pub fn fill(
        self,
        reply: &mut Reply,
        list: &PendingList,
        (start, len): (EntryId, usize),
        write: impl Fn(&mut Reply, &Pending),
    ) -> Option<(EntryId, usize)> {
        let found = list.search(start, self.owner, self.latest_ms).take(len);
        let (written, next) = reply.fill(found.enumerate(), |reply, (_, pending)| {
            write(reply, pending)
        })?;
        Some((next.id, len - written))
    }
}

pub fn write_owner(reply: &mut Reply, group: &Group, owner: Owner) {
    match group.consumer(owner) {
        Some(consumer) => reply.value(&consumer.name),
        None => reply.bulk(""),
    }
}

/// An array of the consumers that are `wanted`.
pub fn write_consumers(
    reply: &mut Reply,
    group: &Arc<Group>,
    wanted: fn(&Consumer) -> bool,
    write: impl Fn(&mut Reply, &Group, Owner, &Consumer) + Send + 'static,
) {
    let is_wanted = move |&(_, consumer): &(Owner, &Consumer)| wanted(consumer);
    reply.array(group.consumers().filter(is_wanted).count());
    reply.listing(group, Name::default(), move |reply, group, from| {
        let consumers = group.consumers_from(&from).filter(is_wanted);
        let (_, next) = reply.fill(consumers, |reply, (owner, consumer)| {
            write(reply, group, owner, consumer);
        })?;
        Some(next.name.clone())
    });
}

fn summarise(reply: &mut Reply, group: &Arc<Group>) {
    reply.array(4);
    reply.integer(group.pending.len());
    let Some((first, last)) = group
        .pending
        .iter_from(EntryId::MIN)
        .next()
        .zip(group.pending.last())
    else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    reply.id(first.id);
    reply.id(last.id);
    let is_busy = |consumer: &Consumer| consumer.pending > 0;
    write_consumers(reply, group, is_busy, |reply, _, _, consumer| {
        reply.array(2);
        reply.value(&consumer.name);
        reply.bulk(itoa::Buffer::new().format(consumer.pending));
    });
}
