//! XINFO. Some clients read these replies by position, so the fields are exactly Redis's.

use std::sync::Arc;

use super::group::group_of;
use super::pending::{Query, write_consumers, write_owner};
use crate::command::{Args, Context, Outcome, Reply, Store};
use crate::state::stream::{Consumer, Direction, Group, Owner, Pending, Stream};
use crate::state::{EntryId, Name};

const DEFAULT_FULL_COUNT: u64 = 10;

pub fn stream(cx: &mut Context, mut args: Args) -> Outcome {
    let (store, reply) = (&cx.store, &mut *cx.reply);
    let stream = store.existing_stream(args.bytes()?)?;
    let is_full = args.take_if("FULL");
    let count = match is_full && args.len() == 2 && args.take_if("COUNT") {
        true => u64::try_from(args.integer()?).map_or(DEFAULT_FULL_COUNT, |count| {
            if count == 0 { u64::MAX } else { count }
        }),
        false => args
            .finish()
            .map(|()| DEFAULT_FULL_COUNT)
            .map_err(|_| args.misuse())?,
    };
    let (entries, idempotence) = (&stream.entries, &stream.idempotence);
    let first = entries.first(store.segments())?;
    reply.map(if is_full { 15 } else { 16 });
    reply.field("length").integer(entries.len());
    reply.field("radix-tree-keys").integer(entries.runs().len());
    reply
        .field("radix-tree-nodes")
        .integer(entries.runs().len() + 1);
    reply.field("last-generated-id").id(stream.last_id);
    reply
        .field("max-deleted-entry-id")
        .id(stream.max_deleted_id);
    reply
        .field("entries-added")
        .integer(stream.entries_added as i64);
    reply
        .field("recorded-first-entry-id")
        .id(first.map_or(EntryId::MIN, |first| first.id()));
    reply
        .field("idmp-duration")
        .integer(idempotence.limits.duration_s);
    reply
        .field("idmp-maxsize")
        .integer(idempotence.limits.per_producer);
    reply
        .field("pids-tracked")
        .integer(idempotence.producer_count());
    reply.field("iids-tracked").integer(idempotence.tracked);
    reply.field("iids-added").integer(idempotence.added);
    reply
        .field("iids-duplicates")
        .integer(idempotence.duplicates);
    if is_full {
        let ordinals = entries.limit(entries.all(), count, Direction::Forward);
        reply
            .field("entries")
            .entries(store, entries, ordinals, Direction::Forward)?;
        reply.field("groups").array(stream.groups().len());
        return stream.groups().try_for_each(|(name, group)| {
            write_full_group(reply, store, stream, (name, group), count)
        });
    }
    reply.field("groups").integer(stream.groups().len());
    for (name, entry) in [
        ("first-entry", first),
        ("last-entry", entries.last(store.segments())?),
    ] {
        match entry {
            Some(entry) => reply.field(name).entry(store, entry)?,
            None => reply.field(name).null(),
        }
    }
    Ok(())
}

fn write_full_group(
    reply: &mut Reply,
    store: &Store,
    stream: &Stream,
    (name, group): (&Name, &Arc<Group>),
    count: u64,
) -> Outcome {
    reply.map(8);
    reply.field("name").value(name);
    write_position(reply, store, stream, group)?;
    reply.field("pel-count").integer(group.pending.len());
    reply.field("nacked-count").integer(group.released);
    let len = count.min(group.pending.len()) as usize;
    reply.field("pending").array(len);
    reply.listing(group, (EntryId::MIN, len), |reply, group, place| {
        all_of(None).fill(reply, &group.pending, place, |reply, pending| {
            write_pending(reply, pending, Some(group));
        })
    });
    let write_consumer = move |reply: &mut Reply, group: &Group, owner, consumer: &Consumer| {
        reply.map(5);
        reply.field("name").value(&consumer.name);
        reply.field("seen-time").integer(consumer.seen_ms);
        reply
            .field("active-time")
            .integer(consumer.active_ms.map_or(-1, |ms| ms as i64));
        reply.field("pel-count").integer(consumer.pending);
        let len = count.min(consumer.pending) as usize;
        reply.field("pending").array(len);
        let start = (EntryId::MIN, len);
        reply.listing(&group.pending, start, move |reply, list, place| {
            all_of(Some(owner)).fill(reply, list, place, |reply, pending| {
                write_pending(reply, pending, None);
            })
        });
    };
    write_consumers(reply.field("consumers"), group, |_| true, write_consumer);
    reply.check_size()
}

fn all_of(owner: Option<Owner>) -> Query {
    let latest_ms = u64::MAX;
    Query { owner, latest_ms }
}

/// In a whole group's list, an entry names its owner.
fn write_pending(reply: &mut Reply, pending: &Pending, group: Option<&Group>) {
    reply.array(3 + usize::from(group.is_some()));
    reply.id(pending.id);
    if let Some(group) = group {
        write_owner(reply, group, pending.owner);
    }
    reply.integer(pending.delivered_ms);
    reply.integer(pending.deliveries);
}

fn write_position(reply: &mut Reply, store: &Store, stream: &Stream, group: &Group) -> Outcome {
    reply.field("last-delivered-id").id(group.last_delivered);
    match group.entries_read {
        Some(read) => reply.field("entries-read").integer(read as i64),
        None => reply.field("entries-read").null(),
    }
    reply
        .field("lag")
        .integer(group.lag(&stream.entries, store.segments())?);
    Ok(())
}

pub fn groups(cx: &mut Context, mut args: Args) -> Outcome {
    let stream = cx.store.existing_stream(args.bytes()?)?;
    cx.reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        cx.reply.map(6);
        cx.reply.field("name").value(name);
        cx.reply.field("consumers").integer(group.consumer_count());
        cx.reply.field("pending").integer(group.pending.len());
        write_position(cx.reply, &cx.store, stream, group)?;
        cx.reply.check_size()?;
    }
    Ok(())
}

pub fn consumers(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = group_of(cx.store.existing_stream(key)?, key, name)?;
    let now_ms = cx.store.now_ms;
    let since = move |ms: u64| now_ms.saturating_sub(ms) as i64;
    let write = move |reply: &mut Reply, _: &Group, _, consumer: &Consumer| {
        reply.map(4);
        reply.field("name").value(&consumer.name);
        reply.field("pending").integer(consumer.pending);
        reply.field("idle").integer(since(consumer.seen_ms));
        (reply.field("inactive")).integer(consumer.active_ms.map_or(-1, since));
    };
    write_consumers(cx.reply, group, |_| true, write);
    Ok(())
}
