//! Commands on strings, hashes, sorted sets and lists, and what they share.

mod float;
pub mod hash;
pub mod list;
pub mod sorted_set;
pub mod string;

use std::ops::Range;

use serde_bytes::Bytes;

use super::{Args, Context, Failure, Flags, Outcome, Reply, Store};
use crate::resp::parse_integer;
use crate::state::data::{Addition, Blob, End, Hash, List, Removal, SortedSet};
use crate::state::{Change, Value};

const READS: &[Flags] = &[Flags::READ, Flags::FAST];
const GROWS: &[Flags] = &[Flags::GROW, Flags::FAST];
const SHRINKS: &[Flags] = &[Flags::WRITE, Flags::FAST];

impl Store<'_> {
    fn hash(&self, key: &[u8]) -> Outcome<Option<&Hash>> {
        match self.value(key) {
            Some(Value::Hash(hash)) => Ok(Some(hash)),
            other => missing(other),
        }
    }

    fn sorted_set(&self, key: &[u8]) -> Outcome<Option<&SortedSet>> {
        match self.value(key) {
            Some(Value::SortedSet(set)) => Ok(Some(set)),
            other => missing(other),
        }
    }

    fn list(&self, key: &[u8]) -> Outcome<Option<&List>> {
        match self.value(key) {
            Some(Value::List(list)) => Ok(Some(list)),
            other => missing(other),
        }
    }

    fn string(&self, key: &[u8]) -> Outcome<Option<&Blob>> {
        match self.value(key) {
            Some(Value::String(string)) => Ok(Some(string)),
            other => missing(other),
        }
    }

    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.object(key).map(|object| &object.value)
    }

    /// Adds to a collection that has `count` items. With none, the key is created.
    fn add(&mut self, key: &[u8], count: usize, addition: Addition) {
        let change = match count {
            0 => Change::CollectionCreated(addition),
            _ => Change::CollectionGrew(addition),
        };
        self.commit(key, change);
    }

    /// Removes from a collection that has `count` items, and returns how many went.
    fn remove(&mut self, key: &[u8], count: usize, removal: Removal) -> usize {
        let removed = removal.count();
        match removed {
            0 => {}
            _ if removed == count => self.commit(key, Change::Deleted),
            _ => self.commit(key, Change::CollectionShrank(removal)),
        }
        removed
    }

    fn remove_ranks(&mut self, key: &[u8], count: usize, ranks: Range<usize>) -> usize {
        self.remove(key, count, Removal::Ranks(vec![ranks]))
    }
}

/// The outcome of a look that did not find the type it wanted.
fn missing<T>(found: Option<&Value>) -> Outcome<Option<T>> {
    found.map_or(Ok(None), |_| Err(Failure::wrong_type()))
}

/// The removal of those names that `exists` accepts, each once.
fn removal_of<'a>(names: Args<'a>, exists: impl Fn(&[u8]) -> bool) -> Removal<'a> {
    let mut names: Vec<_> = names.filter(|name| exists(name)).map(Bytes::new).collect();
    names.sort_unstable();
    names.dedup();
    Removal::Names(names)
}

fn bulk_or_null(reply: &mut Reply, value: Option<&Blob>) {
    reply.value_or_null(value.map(Blob::shared));
}

fn inwards<T>(mut items: impl DoubleEndedIterator<Item = T>, end: End) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || match end {
        End::Left => items.next(),
        End::Right => items.next_back(),
    })
}

/// Fills a reply with the items at these ranks, from one end. Returns the ranks that are left.
fn write_ranks<T>(
    reply: &mut Reply,
    items: impl DoubleEndedIterator<Item = T>,
    ranks: Range<usize>,
    end: End,
    write: impl Fn(&mut Reply, T),
) -> Option<Range<usize>> {
    let items = inwards(items, end).enumerate();
    let (written, _) = reply.fill(items, |reply, (_, item)| write(reply, item))?;
    Some(match end {
        End::Left => ranks.start + written..ranks.end,
        End::Right => ranks.start..ranks.end - written,
    })
}

fn reply_count(cx: &mut Context, count: usize) -> Outcome {
    cx.reply.integer(count);
    Ok(())
}

/// A counter's next value. A missing one counts as zero.
fn incremented(old: Option<&Blob>, by: i64, if_not_integer: fn() -> Failure) -> Outcome<i64> {
    let old = old.map_or(Some(0), |old| parse_integer(old));
    (old.ok_or_else(if_not_integer)?.checked_add(by))
        .ok_or_else(|| Failure::new("increment or decrement would overflow"))
}

/// The ranks from `start` through `stop`, either of which counts from the end if it is negative.
fn ranks_through(start: i64, stop: i64, count: usize) -> Range<usize> {
    let count = count as i64;
    let from_start = |rank: i64| if rank < 0 { rank + count } else { rank };
    let start = from_start(start).clamp(0, count);
    start as usize..from_start(stop).saturating_add(1).clamp(start, count) as usize
}

/// The last argument of a pop, if it is there.
fn parse_pop_count(args: &mut Args) -> Outcome<Option<usize>> {
    let parse = |word| parse_integer(word).and_then(|count| usize::try_from(count).ok());
    let invalid = || Failure::new("value is out of range, must be positive");
    (args.next().map(|word| parse(word).ok_or_else(invalid))).transpose()
}
