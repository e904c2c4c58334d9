//! Strings, hashes, sorted sets and lists: the values that live wholly on the heap.
//!
//! A collection is never empty: the command that would empty it deletes its key instead. Each is
//! cheap to clone, for checkpoints, and keeps a running estimate of its size.

mod blob;
mod hash;
mod list;
mod map;
mod sequence;
mod sorted_set;

pub use blob::Blob;
pub use hash::Hash;
pub use list::{End, List};
pub use sorted_set::SortedSet;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::Value;

/// What a record puts into a collection. The order of variants is the disk format.
#[derive(Debug, Serialize, Deserialize)]
pub enum Addition<'a> {
    Fields(#[serde(borrow)] Vec<(&'a Bytes, &'a Bytes)>),
    Scores(#[serde(borrow)] Vec<(&'a Bytes, f64)>),
    /// Pushed one after another.
    Elements(End, #[serde(borrow)] Vec<&'a Bytes>),
}

/// What a record takes out of a collection. The order of variants is the disk format.
#[derive(Debug, Serialize, Deserialize)]
pub enum Removal<'a> {
    /// A hash's fields or a sorted set's members.
    Names(#[serde(borrow)] Vec<&'a Bytes>),
    /// Stretches of a list or a sorted set, removed one after another.
    Ranks(Vec<Range<usize>>),
}

impl Addition<'_> {
    /// A new collection that holds only this.
    pub(super) fn to_value(&self) -> Value {
        let mut value = match self {
            Self::Fields(_) => Value::Hash(Box::default()),
            Self::Scores(_) => Value::SortedSet(Box::default()),
            Self::Elements(..) => Value::List(Box::default()),
        };
        self.apply(&mut value);
        value
    }

    pub(super) fn apply(&self, value: &mut Value) {
        match (self, value) {
            (Self::Fields(fields), Value::Hash(hash)) => {
                for (field, value) in fields {
                    hash.set(field, Blob::new(value));
                }
            }
            (Self::Scores(scores), Value::SortedSet(set)) => {
                for (member, score) in scores {
                    set.set(member, *score);
                }
            }
            (Self::Elements(end, elements), Value::List(list)) => {
                for element in elements {
                    list.push(*end, Blob::new(element));
                }
            }
            _ => {}
        }
    }
}

impl Removal<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Names(names) => names.len(),
            Self::Ranks(stretches) => stretches.iter().map(Range::len).sum(),
        }
    }

    pub(super) fn apply(&self, value: &mut Value) {
        match (self, value) {
            (Self::Names(fields), Value::Hash(hash)) => {
                fields.iter().for_each(|field| hash.remove(field));
            }
            (Self::Names(members), Value::SortedSet(set)) => {
                members.iter().for_each(|member| set.remove(member));
            }
            (Self::Ranks(stretches), Value::SortedSet(set)) => {
                stretches.iter().for_each(|ranks| set.remove_ranks(ranks));
            }
            (Self::Ranks(stretches), Value::List(list)) => {
                stretches.iter().for_each(|ranks| list.remove_ranks(ranks));
            }
            _ => {}
        }
    }
}
