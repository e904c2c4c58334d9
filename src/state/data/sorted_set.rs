//! A sorted set: members ranked by score, and then by their bytes. No score is NaN.

use std::ops::{Bound, Range, RangeBounds};

use serde::{Deserialize, Serialize, Serializer};

use super::Blob;
use super::map::Map;
use super::sequence::Sequence;

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<(f64, Blob)>")]
pub struct SortedSet {
    scores: Map<f64>,
    ranked: Sequence<(f64, Blob)>,
    blob_bytes: usize,
}

impl SortedSet {
    pub fn count(&self) -> usize {
        self.ranked.len()
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.scores.get(member).copied()
    }

    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = &(f64, Blob)> {
        self.ranked.range(ranks)
    }

    /// The ranks of the members whose scores lie between two bounds.
    pub fn ranks_between(&self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let (from_min, up_to_max) = ((min, Bound::Unbounded), (Bound::Unbounded, max));
        let start = (self.ranked).partition_point(&|(score, _)| !from_min.contains(score));
        let end = (self.ranked).partition_point(&|(score, _)| up_to_max.contains(score));
        start..end.max(start)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.scores.heap_bytes() + self.ranked.heap_bytes() + self.blob_bytes
    }

    fn rank(&self, score: f64, member: &[u8]) -> usize {
        self.ranked
            .partition_point(&|(other_score, other)| (*other_score, &**other) < (score, member))
    }

    pub(super) fn set(&mut self, member: &[u8], score: f64) {
        // Adding zero turns -0 into 0. Only a forged file can hold a NaN, which has no rank.
        let score = if score.is_nan() { 0.0 } else { score + 0.0 };
        let old_score = (self.scores.get_mut(member)).map(|old| std::mem::replace(old, score));
        let moved = old_score.and_then(|old| self.ranked.remove(self.rank(old, member)));
        let member = moved.map(|(_, member)| member).unwrap_or_else(|| {
            let member = Blob::new(member);
            self.blob_bytes += member.heap_bytes();
            self.scores.add(member.clone(), score);
            member
        });
        self.ranked
            .insert(self.rank(score, &member), (score, member));
    }

    pub(super) fn remove(&mut self, member: &[u8]) {
        if let Some((member, score)) = self.scores.remove(member) {
            self.ranked.remove(self.rank(score, &member));
            self.blob_bytes -= member.heap_bytes();
        }
    }

    pub(super) fn remove_ranks(&mut self, ranks: &Range<usize>) {
        for (_, member) in (ranks.clone()).map_while(|_| self.ranked.remove(ranks.start)) {
            self.scores.remove(&member);
            self.blob_bytes -= member.heap_bytes();
        }
    }
}

impl From<Vec<(f64, Blob)>> for SortedSet {
    fn from(members: Vec<(f64, Blob)>) -> Self {
        let mut set = Self::default();
        for (score, member) in members {
            set.set(&member, score);
        }
        set
    }
}

impl Serialize for SortedSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.ranked.serialize(serializer)
    }
}
