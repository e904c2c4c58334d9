//! A key with its value.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::data::{Blob, Hash, List, SortedSet};
use super::stream::{Entries, Shelf, Stream};
use super::{Change, Name, Place, Trash};
use crate::log::Position;

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub key: Name,
    pub expires_at_ms: Option<u64>,
    pub value: Value,
    /// What must be committed before the object may be shown.
    #[serde(skip)]
    pub changed_at: Position,
    /// The same, leaving out new entries and groups.
    #[serde(skip)]
    pub reshaped_at: Position,
}

/// The order of variants is the disk format.
#[derive(Clone, Serialize, Deserialize)]
pub enum Value {
    Stream(Box<Stream>),
    String(Blob),
    Hash(Box<Hash>),
    SortedSet(Box<SortedSet>),
    List(Box<List>),
}

impl Object {
    pub(super) fn new(key: &[u8], value: Value, at: Position) -> Self {
        Self {
            key: key.into(),
            expires_at_ms: None,
            value,
            changed_at: at,
            reshaped_at: at,
        }
    }

    pub fn is_expired(&self, now_ms: u64) -> bool {
        self.expires_at_ms.is_some_and(|at_ms| at_ms < now_ms)
    }

    /// When the object next needs attention from a timer.
    #[inline]
    pub fn due_ms(&self) -> Option<u64> {
        let expiry = self
            .expires_at_ms
            .map_or(u64::MAX, |at_ms| at_ms.saturating_add(1));
        let upkeep = self
            .value
            .as_stream()
            .map_or(u64::MAX, |stream| stream.upkeep.due_ms);
        Some(expiry.min(upkeep)).filter(|&due_ms| due_ms != u64::MAX)
    }

    /// Takes constant time: it is measured around every change.
    #[inline]
    pub fn footprint(&self) -> Footprint {
        let own = Footprint::on_heap(size_of::<Self>() + self.key.len() + 48);
        own + match &self.value {
            Value::Stream(stream) => stream.footprint(self.key.len()),
            Value::String(string) => Footprint::on_heap(string.heap_bytes()),
            Value::Hash(hash) => Footprint::on_heap(hash.heap_bytes()),
            Value::SortedSet(set) => Footprint::on_heap(set.heap_bytes()),
            Value::List(list) => Footprint::on_heap(list.heap_bytes()),
        }
    }

    #[inline]
    pub(super) fn apply(&mut self, change: &Change, place: Place, trash: &mut Trash) {
        self.changed_at = place.end;
        if !matches!(change, Change::Added { .. } | Change::Group { .. }) {
            self.reshaped_at = place.end;
        }
        match (change, &mut self.value) {
            (Change::Expires { at_ms }, _) => self.expires_at_ms = *at_ms,
            (change, Value::Stream(stream)) => stream.apply(change, place, trash),
            (Change::CollectionGrew(addition), value) => addition.apply(value),
            (Change::CollectionShrank(removal), value) => removal.apply(value),
            _ => {}
        }
    }
}

impl Value {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Stream(_) => "stream",
            Self::String(_) => "string",
            Self::Hash(_) => "hash",
            Self::SortedSet(_) => "zset",
            Self::List(_) => "list",
        }
    }

    #[inline]
    pub fn as_stream(&self) -> Option<&Stream> {
        match self {
            Self::Stream(stream) => Some(stream),
            _ => None,
        }
    }

    pub(super) fn as_stream_mut(&mut self) -> Option<&mut Stream> {
        match self {
            Self::Stream(stream) => Some(stream),
            _ => None,
        }
    }

    pub fn shelves(&self) -> impl Iterator<Item = &Entries> {
        self.as_stream().into_iter().flat_map(Stream::shelves)
    }

    pub(super) fn shelf_mut(&mut self, shelf: Shelf) -> Option<&mut Entries> {
        self.as_stream_mut()?.shelf_mut(shelf)
    }
}

/// An estimate of the room that live data takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub heap_bytes: u64,
    /// In segments and their indexes.
    pub disk_bytes: u64,
}

impl Footprint {
    fn on_heap(bytes: usize) -> Self {
        Self {
            heap_bytes: bytes as u64,
            disk_bytes: 0,
        }
    }

    /// Whether freeing this much under the lock would hold up other clients.
    pub(super) fn is_slow_to_free(self) -> bool {
        self.heap_bytes > 64 << 10
    }
}

impl Add for Footprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            heap_bytes: self.heap_bytes.wrapping_add(other.heap_bytes),
            disk_bytes: self.disk_bytes.wrapping_add(other.disk_bytes),
        }
    }
}

impl Sub for Footprint {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            heap_bytes: self.heap_bytes.wrapping_sub(other.heap_bytes),
            disk_bytes: self.disk_bytes.wrapping_sub(other.disk_bytes),
        }
    }
}
