//! XINFO. Some clients read these replies by position, so the fields are exactly Redis's.

use super::group::group_of;
use super::pending::owner_name;
use crate::command::{Args, Context, Outcome, Reply, Store};
use crate::state::EntryId;
use crate::state::stream::{Direction, Group, Owner, Stream};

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
    (name, group): (&[u8], &Group),
    count: u64,
) -> Outcome {
    reply.map(8);
    reply.field("name").bulk(name);
    write_position(reply, store, stream, group)?;
    reply.field("pel-count").integer(group.pending.len());
    reply.field("nacked-count").integer(group.released);
    write_pending(reply, group, None, count.min(group.pending.len()));
    reply.field("consumers").array(group.consumer_count());
    for (owner, consumer) in group.consumers() {
        reply.map(5);
        reply.field("name").bulk(&consumer.name);
        reply.field("seen-time").integer(consumer.seen_ms);
        reply
            .field("active-time")
            .integer(consumer.active_ms.map_or(-1, |ms| ms as i64));
        reply.field("pel-count").integer(consumer.pending);
        write_pending(reply, group, Some(owner), count.min(consumer.pending));
    }
    Ok(())
}

fn write_pending(reply: &mut Reply, group: &Group, owner: Option<Owner>, len: u64) {
    reply.field("pending").array(len as usize);
    for pending in group
        .pending
        .search(EntryId::MIN, owner, u64::MAX)
        .take(len as usize)
    {
        reply.array(3 + usize::from(owner.is_none()));
        reply.id(pending.id);
        if owner.is_none() {
            reply.bulk(owner_name(group, pending.owner));
        }
        reply.integer(pending.delivered_ms);
        reply.integer(pending.deliveries);
    }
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
        cx.reply.field("name").bulk(name);
        cx.reply.field("consumers").integer(group.consumer_count());
        cx.reply.field("pending").integer(group.pending.len());
        write_position(cx.reply, &cx.store, stream, group)?;
    }
    Ok(())
}

pub fn consumers(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = group_of(cx.store.existing_stream(key)?, key, name)?;
    let since = |ms: u64| cx.store.now_ms.saturating_sub(ms) as i64;
    cx.reply.array(group.consumer_count());
    for (_, consumer) in group.consumers() {
        cx.reply.map(4);
        cx.reply.field("name").bulk(&consumer.name);
        cx.reply.field("pending").integer(consumer.pending);
        cx.reply.field("idle").integer(since(consumer.seen_ms));
        cx.reply
            .field("inactive")
            .integer(consumer.active_ms.map_or(-1, since));
    }
    Ok(())
}
