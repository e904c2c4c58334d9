//! A list: elements in the order they were pushed, ranked from the left.

use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

use super::Blob;
use super::sequence::Sequence;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Left,
    Right,
}

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<Blob>")]
pub struct List {
    elements: Sequence<Blob>,
    blob_bytes: usize,
}

impl List {
    pub fn count(&self) -> usize {
        self.elements.len()
    }

    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = &Blob> {
        self.elements.range(ranks)
    }

    /// The ranks of up to `count` elements at one end.
    pub fn ranks_at(&self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Left => 0..count.min(self.count()),
            End::Right => self.count().saturating_sub(count)..self.count(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.elements.heap_bytes() + self.blob_bytes
    }

    pub(super) fn push(&mut self, end: End, element: Blob) {
        self.blob_bytes += element.heap_bytes();
        self.elements.insert(self.ranks_at(end, 0).start, element);
    }

    pub(super) fn remove_ranks(&mut self, ranks: &Range<usize>) {
        for element in (ranks.clone()).map_while(|_| self.elements.remove(ranks.start)) {
            self.blob_bytes -= element.heap_bytes();
        }
    }
}

impl From<Vec<Blob>> for List {
    fn from(elements: Vec<Blob>) -> Self {
        let mut list = Self::default();
        for element in elements {
            list.push(End::Right, element);
        }
        list
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.elements.serialize(serializer)
    }
}
