//! XACK, XNACK and XPENDING.

use super::delete::counted;
use super::deliver::MAX_DELIVERIES;
use super::ids::{ascending, parse_end, parse_ids, parse_start};
use crate::command::{Args, Context, Failure, Outcome, Reply, Store};
use crate::state::stream::{Group, Owner};
use crate::state::{EntryId, GroupChange};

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
    let (header, mut len) = (cx.reply.open(), 0);
    for pending in group
        .pending
        .search(start, owner.flatten(), latest_ms)
        .take(count)
        .take_while(|pending| pending.id <= end)
    {
        cx.reply.array(4);
        cx.reply.id(pending.id);
        cx.reply.bulk(owner_name(group, pending.owner));
        cx.reply.integer(if pending.owner == Owner::NOBODY {
            -1
        } else {
            now_ms.saturating_sub(pending.delivered_ms) as i64
        });
        cx.reply.integer(pending.deliveries);
        len += 1;
    }
    cx.reply.close(header, b'*', len);
    Ok(())
}

pub fn owner_name(group: &Group, owner: Owner) -> &[u8] {
    group.consumer(owner).map_or(b"", |consumer| &consumer.name)
}

fn summarise(reply: &mut Reply, group: &Group) {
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
    let busy = || {
        group
            .consumers()
            .map(|(_, consumer)| consumer)
            .filter(|consumer| consumer.pending > 0)
    };
    reply.array(busy().count());
    for consumer in busy() {
        reply.array(2);
        reply.bulk(&consumer.name);
        reply.bulk(itoa::Buffer::new().format(consumer.pending));
    }
}
