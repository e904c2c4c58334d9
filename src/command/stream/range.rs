//! XLEN, XRANGE and XREVRANGE.

use std::ops::{Range, RangeInclusive};

use super::ids::{parse_end, parse_start};
use crate::command::store::as_stream;
use crate::command::{Args, Context, Failure, Outcome, Store};
use crate::state::EntryId;
use crate::state::stream::{Direction, Entries};

pub fn xlen(cx: &mut Context, mut args: Args) -> Outcome {
    cx.reply.integer(
        cx.store
            .stream(args.bytes()?)?
            .map_or(0, |stream| stream.entries.len()),
    );
    Ok(())
}

pub fn xrange(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, start, end) = (args.bytes()?, args.bytes()?, args.bytes()?);
    range(
        cx,
        key,
        parse_start(start)?..=parse_end(end)?,
        args,
        Direction::Forward,
    )
}

pub fn xrevrange(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, end, start) = (args.bytes()?, args.bytes()?, args.bytes()?);
    range(
        cx,
        key,
        parse_start(start)?..=parse_end(end)?,
        args,
        Direction::Backward,
    )
}

fn range(
    cx: &mut Context,
    key: &[u8],
    ids: RangeInclusive<EntryId>,
    mut args: Args,
    direction: Direction,
) -> Outcome {
    let mut count = u64::MAX;
    while !args.is_done() {
        args.take_if("COUNT")
            .then_some(())
            .ok_or_else(Failure::syntax)?;
        count = args.integer()?.max(0) as u64;
    }
    match select(&cx.store, key, ids, count, direction)? {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some((entries, ordinals)) => cx.reply.entries(&cx.store, entries, ordinals, direction)?,
    }
    Ok(())
}

/// The first `count` entries of a range. A reply that shows only these need not wait for newer
/// entries, or for groups, to be synced.
pub fn select<'a>(
    store: &'a Store,
    key: &[u8],
    ids: RangeInclusive<EntryId>,
    count: u64,
    direction: Direction,
) -> Outcome<Option<(&'a Entries, Range<u64>)>> {
    let Some(object) = store.object_as_of(key, |object| object.reshaped_at) else {
        return Ok(None);
    };
    let (stream, segments) = (as_stream(object)?, store.segments());
    let entries = &stream.entries;
    let past = |id: Option<EntryId>| match id.filter(|&id| id <= stream.last_id) {
        Some(id) => entries.seek(segments, id),
        None => Ok(entries.next_ordinal()),
    };
    let ordinals = entries.limit(
        past(Some(*ids.start()))?..past(ids.end().next())?,
        count,
        direction,
    );
    if object.changed_at > store.engine.log().committed()
        && let Some(newest) = entries
            .walk(segments, ordinals.clone(), Direction::Backward)
            .next()
    {
        store.note_seen(newest?.added_at());
    }
    Ok(Some((entries, ordinals)))
}
