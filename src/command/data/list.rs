//! Lists as queues, with pops that can block.

use std::ops::Range;

use serde_bytes::Bytes;

use super::{
    GROWS, READS, SHRINKS, float, inwards, parse_pop_count, ranks_through, reply_count, write_ranks,
};
use crate::acl::Access;
use crate::command::blocking::{Resume, Wait};
use crate::command::table::Keys;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Reply, Store};
use crate::engine::Line;
use crate::state::data::End::{self, Left, Right};
use crate::state::data::{Addition, List, Removal};

const BEFORE_TIMEOUT: Keys = Keys::Range { first: 1, last: -2 };
const SOURCE_AND_DESTINATION: Keys = Keys::Range { first: 1, last: 2 };
const BLOCKS: &[Flags] = &[Flags::WRITE, Flags::BLOCKING];
/// The most that a stretch of ranks takes in a record.
const STRETCH_BYTES: usize = 18;

pub const COMMANDS: &[Command] = &[
    Command::new("lpush", -3, |cx, args| push(cx, args, Left), GROWS)
        .key(1, Access::WRITE)
        .doc(
            "key element [element ...]",
            "Adds elements on the left of a list.",
        ),
    Command::new("rpush", -3, |cx, args| push(cx, args, Right), GROWS)
        .key(1, Access::WRITE)
        .doc(
            "key element [element ...]",
            "Adds elements on the right of a list.",
        ),
    Command::new("lpop", -2, |cx, args| pop(cx, args, Left, "lpop"), SHRINKS)
        .key(1, Access::READ_WRITE)
        .doc("key [count]", "Removes and returns elements from the left."),
    Command::new("rpop", -2, |cx, args| pop(cx, args, Right, "rpop"), SHRINKS)
        .key(1, Access::READ_WRITE)
        .doc(
            "key [count]",
            "Removes and returns elements from the right.",
        ),
    Command::new("blpop", -3, |cx, args| blocking_pop(cx, args, Left), BLOCKS)
        .keys(BEFORE_TIMEOUT, Access::READ_WRITE)
        .doc(
            "key [key ...] timeout",
            "Pops from the left, waiting for an element.",
        ),
    Command::new(
        "brpop",
        -3,
        |cx, args| blocking_pop(cx, args, Right),
        BLOCKS,
    )
    .keys(BEFORE_TIMEOUT, Access::READ_WRITE)
    .doc(
        "key [key ...] timeout",
        "Pops from the right, waiting for an element.",
    ),
    Command::new("lmove", 5, lmove, &[Flags::GROW])
        .keys(SOURCE_AND_DESTINATION, Access::READ_WRITE)
        .doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
            "Moves an element from one list to another.",
        ),
    Command::new("blmove", 6, lmove, &[Flags::GROW, Flags::BLOCKING])
        .keys(SOURCE_AND_DESTINATION, Access::READ_WRITE)
        .doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
            "Moves an element from one list to another, waiting for one.",
        ),
    Command::new("llen", 2, llen, READS)
        .key(1, Access::METADATA)
        .doc("key", "Counts the elements of a list."),
    Command::new("lrange", 4, lrange, &[Flags::READ])
        .key(1, Access::READ)
        .doc("key start stop", "Returns a range of elements."),
    Command::new("lrem", 4, lrem, &[Flags::WRITE])
        .key(1, Access::WRITE)
        .doc("key count element", "Removes elements that equal this one."),
];

fn element_count(store: &Store, key: &[u8]) -> Outcome<usize> {
    Ok(store.list(key)?.map_or(0, List::count))
}

fn push(cx: &mut Context, mut args: Args, end: End) -> Outcome {
    let key = args.bytes()?;
    let (before, pushed) = (element_count(&cx.store, key)?, args.len());
    let elements = Addition::Elements(end, args.map(Bytes::new).collect());
    cx.store.add(key, before, elements);
    reply_count(cx, before + pushed)
}

fn pop(cx: &mut Context, mut args: Args, end: End, command: &str) -> Outcome {
    let key = args.bytes()?;
    if args.len() > 1 {
        return Err(Failure::arity(command));
    }
    let wanted = parse_pop_count(&mut args)?;
    pop_into_reply(cx, key, end, wanted)
}

/// With a count, the reply is an array.
fn pop_into_reply(cx: &mut Context, key: &[u8], end: End, wanted: Option<usize>) -> Outcome {
    let Some(list) = cx.store.list(key)? else {
        match wanted {
            Some(_) => cx.reply.null_array(),
            None => cx.reply.null(),
        }
        return Ok(());
    };
    let ranks = list.ranks_at(end, wanted.unwrap_or(1));
    if wanted.is_some() {
        cx.reply.array(ranks.len());
    }
    write_elements(cx.reply, list, ranks.clone(), end);
    cx.store.remove_ranks(key, list.count(), ranks);
    Ok(())
}

/// The elements with these ranks, beginning at one end.
fn write_elements(reply: &mut Reply, list: &List, ranks: Range<usize>, end: End) {
    reply.listing(list, ranks, move |reply, list, ranks| {
        let elements = list.range(ranks.clone());
        write_ranks(reply, elements, ranks, end, |reply, element| {
            reply.value(element.shared());
        })
    });
}

/// The list that a command may wait for. Once it waits, a key of another type counts as missing.
fn awaited<'a>(cx: &'a Context, key: &[u8]) -> Outcome<Option<&'a List>> {
    match cx.store.list(key) {
        Err(_) if cx.resumed.is_some() => Ok(None),
        found => found,
    }
}

/// A timeout in seconds, where zero means none.
fn parse_deadline(word: &[u8], now_ms: u64) -> Outcome<Option<u64>> {
    let seconds = float::parse(word);
    let seconds = seconds.ok_or_else(|| Failure::new("timeout is not a float or out of range"))?;
    let timeout_ms = u64::try_from((seconds * 1000.0).ceil() as i64)
        .map_err(|_| Failure::new("timeout is negative"))?;
    if now_ms + timeout_ms > i64::MAX as u64 {
        return Err(Failure::new("timeout is out of range"));
    }
    Ok((timeout_ms > 0).then_some(now_ms + timeout_ms))
}

fn wait_for<'a>(cx: &mut Context, keys: impl Iterator<Item = &'a [u8]>, deadline_ms: Option<u64>) {
    let line = |key: &[u8]| Line::Key {
        db: cx.store.db,
        key: key.into(),
        group: None,
    };
    cx.block(Wait {
        lines: keys.map(line).collect(),
        is_choosy: false,
        deadline_ms,
        retry_ms: None,
        resume: Resume::Pop,
        on_timeout: |reply| reply.null_array(),
    });
}

fn blocking_pop(cx: &mut Context, args: Args, end: End) -> Outcome {
    let keys = args.take(args.len() - 1);
    let deadline_ms = parse_deadline(args.last().unwrap_or_default(), cx.store.now_ms)?;
    for key in keys.clone() {
        if awaited(cx, key)?.is_some() {
            cx.reply.array(2);
            cx.reply.bulk(key);
            return pop_into_reply(cx, key, end, None);
        }
    }
    wait_for(cx, keys, deadline_ms);
    Ok(())
}

fn parse_end(args: &mut Args) -> Outcome<End> {
    let mut ends = [("LEFT", Left), ("RIGHT", Right)].into_iter();
    let found = ends.find_map(|(name, end)| args.take_if(name).then_some(end));
    found.ok_or_else(Failure::syntax)
}

/// LMOVE and BLMOVE.
fn lmove(cx: &mut Context, mut args: Args) -> Outcome {
    let (source, destination) = (args.bytes()?, args.bytes()?);
    let (from, to) = (parse_end(&mut args)?, parse_end(&mut args)?);
    let timeout = (args.next()).map(|word| parse_deadline(word, cx.store.now_ms));
    let timeout = timeout.transpose()?;
    let list = awaited(cx, source)?;
    let Some(element) = list.and_then(|list| list.range(list.ranks_at(from, 1)).next().cloned())
    else {
        match timeout {
            Some(deadline_ms) if cx.may_block => wait_for(cx, [source].into_iter(), deadline_ms),
            _ => cx.reply.null(),
        }
        return Ok(());
    };
    let count = element_count(&cx.store, destination)?;
    // The record holds the element, which the request's size did not show.
    cx.store.engine.admit_growth(element.len())?;
    // Push first, so that a list that is rotated is never empty, and keeps its expiry.
    let pushed = Addition::Elements(to, vec![Bytes::new(&element)]);
    cx.store.add(destination, count, pushed);
    pop_into_reply(cx, source, from, None)
}

fn llen(cx: &mut Context, mut args: Args) -> Outcome {
    reply_count(cx, element_count(&cx.store, args.bytes()?)?)
}

fn lrange(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, start, stop) = (args.bytes()?, args.integer()?, args.integer()?);
    let list = cx.store.list(key)?;
    let ranks = ranks_through(start, stop, list.map_or(0, List::count));
    cx.reply.array(ranks.len());
    if let Some(list) = list {
        write_elements(cx.reply, list, ranks, Left);
    }
    Ok(())
}

fn lrem(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, wanted, element) = (args.bytes()?, args.integer()?, args.bytes()?);
    let out_of_range = || {
        let most = i64::MAX;
        Failure::new(format_args!(
            "value is out of range, value must between -{most} and {most}"
        ))
    };
    let most = match wanted.checked_abs().ok_or_else(out_of_range)? {
        0 => usize::MAX,
        most => most as usize,
    };
    let end = if wanted < 0 { Right } else { Left };
    let Some(list) = cx.store.list(key)? else {
        return reply_count(cx, 0);
    };
    let count = list.count();
    let equal =
        (inwards(list.range(0..count), end).enumerate()).filter(|(_, other)| ***other == *element);
    // Each removal moves the elements to its right down by one.
    let ranks = (equal.take(most).enumerate()).map(|(removed, (distance, _))| match end {
        Left => distance - removed,
        Right => count - 1 - distance,
    });
    let stretches: Vec<_> = ranks.map(|rank| rank..rank + 1).collect();
    (cx.store.engine).admit_change(stretches.len() * STRETCH_BYTES)?;
    let removed = cx.store.remove(key, count, Removal::Ranks(stretches));
    reply_count(cx, removed)
}
