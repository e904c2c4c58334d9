//! Brings what a pipeline is about to look up into the processor's cache.
//!
//! Finding a key among many is a chain of cache misses, which takes longer than the rest of a GET.
//! Back to back, the chains of several keys overlap.

use std::hint::black_box;

use super::table::Row;
use crate::resp::RequestReader;
use crate::state::{Database, Value};

/// How many requests one look covers.
pub(super) const REQUESTS: usize = 16;
/// A smaller database stays in the cache.
const LARGE_BYTES: u64 = 1 << 20;

/// Guesses that the coming requests are like the one for `last`.
pub(super) fn look_ahead(database: &Database, last: &Row, requests: &RequestReader) {
    if !matches!(last.group, "string" | "hash" | "sorted-set")
        || database.footprint().heap_bytes < LARGE_BYTES
    {
        return;
    }
    let mut found = Vec::with_capacity(REQUESTS);
    for [_, key, field] in requests.peek().take(REQUESTS) {
        found.extend(database.guess(key).map(|object| (object, field)));
    }
    for (object, field) in found {
        touch(&object.key);
        match &object.value {
            Value::String(string) => touch(string),
            Value::Hash(hash) => hash.get(field).into_iter().for_each(|value| touch(value)),
            Value::SortedSet(set) => _ = black_box(set.score(field)),
            _ => {}
        }
    }
}

fn touch(bytes: &[u8]) {
    black_box((bytes.first().copied(), bytes.last().copied()));
}
