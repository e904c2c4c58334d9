//! XCLAIM and XAUTOCLAIM.

use super::deliver::{Reader, one_more};
use super::ids::{self, ascending, parse_id, parse_start};
use crate::command::listing::Picked;
use crate::command::{Args, Context, Failure, Outcome, Reply, Store, policy};
use crate::resp::parse_integer;
use crate::state::stream::{Group, Owner, Pending, Stream};
use crate::state::{EntryId, GroupChange};

/// XAUTOCLAIM looks at this many pending entries for each that it may return.
const ATTEMPTS_PER_COUNT: usize = 10;
const MAX_COUNT: i64 = i64::MAX / 16;

#[derive(Default)]
struct Terms {
    min_idle_ms: u64,
    deliveries: Option<u64>,
    is_forced: bool,
    wants_ids_only: bool,
}

/// What a claim has decided so far.
#[derive(Default)]
struct Verdicts {
    picked: Picked,
    claimed: Vec<(EntryId, u64)>,
    deleted: Vec<EntryId>,
    exhausted: Vec<EntryId>,
}

impl Verdicts {
    fn new(terms: &Terms) -> Self {
        Self {
            picked: Picked::new(terms.wants_ids_only),
            ..Self::default()
        }
    }

    /// Decides on one ID, and answers with it if it is claimed.
    fn decide(
        &mut self,
        store: &Store,
        reply: &mut Reply,
        (stream, group): (&Stream, &Group),
        terms: &Terms,
        id: EntryId,
        pending: Option<&Pending>,
    ) -> Outcome {
        let Some(entry) = stream.entries.find(store.segments(), id)? else {
            self.deleted.extend(pending.map(|_| id));
            return Ok(());
        };
        let was = match pending {
            Some(pending) if pending.owner == Owner::NOBODY => pending.deliveries,
            Some(pending)
                if store.now_ms.saturating_sub(pending.delivered_ms) >= terms.min_idle_ms =>
            {
                pending.deliveries
            }
            None if terms.is_forced => 1,
            _ => return Ok(()),
        };
        let deliveries = terms.deliveries.unwrap_or(if terms.wants_ids_only {
            was
        } else {
            one_more(was)
        });
        if pending.is_some()
            && terms.deliveries.is_none()
            && !terms.wants_ids_only
            && group.policy.is_exhausted(was)
        {
            self.exhausted.push(id);
            return Ok(());
        }
        self.claimed.push((id, deliveries));
        self.picked.push(reply, store, id, Some(entry))
    }

    fn commit(&self, cx: &mut Context, reader: Reader, delivered_ms: u64) {
        reader.claim(&mut cx.store, &self.claimed, delivered_ms);
        reader.settle(&mut cx.store, &self.deleted);
        policy::dead_letter(
            &mut cx.store,
            cx.services,
            reader.key,
            reader.group,
            &self.exhausted,
        );
    }
}

pub fn xclaim(cx: &mut Context, mut args: Args) -> Outcome {
    let reader = Reader {
        key: args.bytes()?,
        group: args.bytes()?,
        consumer: args.bytes()?,
    };
    let (_, group) = reader.find(&cx.store)?;
    let min_idle_ms = args
        .integer_or("Invalid min-idle-time argument for XCLAIM")?
        .max(0) as u64;
    let mut ids = Vec::new();
    while let Some(id) = args.peek().and_then(|word| ids::parse(word, 0)) {
        ids.push(id);
        args.next();
    }
    let now_ms = cx.store.now_ms as i64;
    let (mut terms, mut delivered_ms, mut last_id) = (
        Terms {
            min_idle_ms,
            ..Terms::default()
        },
        now_ms,
        EntryId::MIN,
    );
    while let Some(option) = args.keyword() {
        match (option.upper(), args.len()) {
            (b"FORCE", _) => terms.is_forced = true,
            (b"JUSTID", _) => terms.wants_ids_only = true,
            (b"IDLE", 1..) => {
                delivered_ms = now_ms
                    .saturating_sub(args.integer_or("Invalid IDLE option argument for XCLAIM")?)
            }
            (b"TIME", 1..) => {
                delivered_ms = args.integer_or("Invalid TIME option argument for XCLAIM")?
            }
            (b"RETRYCOUNT", 1..) => {
                terms.deliveries = args
                    .integer_or("Invalid RETRYCOUNT option argument for XCLAIM")?
                    .try_into()
                    .ok()
            }
            (b"LASTID", 1..) => last_id = parse_id(args.bytes()?)?,
            _ => {
                return Err(Failure::quoting(
                    "ERR Unrecognized XCLAIM option '{}'",
                    &[option.word],
                ));
            }
        }
    }
    let delivered_ms = if (0..=now_ms).contains(&delivered_ms) {
        delivered_ms
    } else {
        now_ms
    } as u64;
    reader.admit(&cx.store, ids.iter().copied())?;
    if last_id > group.last_delivered {
        let (consumer, entries_read) = (reader.consumer, group.entries_read);
        let moved = GroupChange::Delivered {
            consumer,
            at_ms: now_ms as u64,
            ids: [][..].into(),
            last_delivered: last_id,
            entries_read,
        };
        reader.commit(&mut cx.store, moved);
    }
    reader.see(&mut cx.store)?;
    let (start, mut len) = (cx.reply.open(), 0);
    for ids in ascending(&ids) {
        let (found, mut verdicts) = (reader.find(&cx.store)?, Verdicts::new(&terms));
        for &id in ids {
            verdicts.decide(
                &cx.store,
                cx.reply,
                found,
                &terms,
                id,
                found.1.pending.get(id),
            )?;
        }
        (verdicts.picked).finish(cx.reply, &cx.store, &found.0.entries)?;
        len += verdicts.claimed.len();
        verdicts.commit(cx, reader, delivered_ms);
    }
    cx.reply.close(start, b'*', len);
    Ok(())
}

pub fn xautoclaim(cx: &mut Context, mut args: Args) -> Outcome {
    let reader = Reader {
        key: args.bytes()?,
        group: args.bytes()?,
        consumer: args.bytes()?,
    };
    let min_idle_ms = args
        .integer_or("Invalid min-idle-time argument for XAUTOCLAIM")?
        .max(0) as u64;
    let start = parse_start(args.bytes()?)?;
    let (mut terms, mut count) = (
        Terms {
            min_idle_ms,
            ..Terms::default()
        },
        100,
    );
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"COUNT" => {
                let given =
                    parse_integer(args.bytes()?).filter(|count| (1..=MAX_COUNT).contains(count));
                count = given.ok_or_else(|| Failure::new("COUNT must be > 0"))? as usize;
            }
            b"JUSTID" => terms.wants_ids_only = true,
            _ => return Err(Failure::syntax()),
        }
    }
    reader.see(&mut cx.store)?;
    let (found, mut verdicts) = (reader.find(&cx.store)?, Verdicts::new(&terms));
    let mut ahead = found.1.pending.iter_from(start);
    // The cursor comes first in the reply, and is known last.
    cx.reply.array(3);
    let (cursor_at, entries_at) = (cx.reply.mark(), cx.reply.open());
    for pending in ahead.by_ref().take(count * ATTEMPTS_PER_COUNT) {
        verdicts.decide(
            &cx.store,
            cx.reply,
            found,
            &terms,
            pending.id,
            Some(pending),
        )?;
        if verdicts.claimed.len() + verdicts.deleted.len() == count {
            break;
        }
    }
    (verdicts.picked).finish(cx.reply, &cx.store, &found.0.entries)?;
    cx.reply.close(entries_at, b'*', verdicts.claimed.len());
    let cursor = ahead.next().map_or(EntryId::MIN, |next| next.id);
    cx.reply.insert(cursor_at, 0, |reply| reply.id(cursor));
    cx.reply.array(verdicts.deleted.len());
    let mut deleted = Picked::new(true);
    (verdicts.deleted.iter()).try_for_each(|&id| deleted.push(cx.reply, &cx.store, id, None))?;
    deleted.finish(cx.reply, &cx.store, &found.0.entries)?;
    drop(ahead);
    reader.admit(&cx.store, verdicts.claimed.iter().map(|&(id, _)| id))?;
    verdicts.commit(cx, reader, cx.store.now_ms);
    Ok(())
}
