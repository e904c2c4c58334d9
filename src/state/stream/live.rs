//! Which of a shelf's ordinals are live.
//!
//! Adding and trimming only move the ends of one range. Deleting from the middle moves what lies
//! before the hole into a compressed bitmap.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LiveSet {
    /// Live ordinals below `dense`.
    scattered: Option<Arc<RoaringTreemap>>,
    scattered_len: u64,
    /// All live. Its end is the next ordinal.
    dense: Range<u64>,
}

impl LiveSet {
    #[inline]
    pub fn len(&self) -> u64 {
        self.scattered_len
            .saturating_add(self.dense.end.saturating_sub(self.dense.start))
    }

    pub fn is_plausible(&self) -> bool {
        let scattered = self.scattered.as_deref();
        self.dense.start <= self.dense.end
            && self.scattered_len == scattered.map_or(0, RoaringTreemap::len)
            && scattered.and_then(RoaringTreemap::max) < Some(self.dense.start)
    }

    pub fn end(&self) -> u64 {
        self.dense.end
    }

    #[inline]
    pub fn contains(&self, ordinal: u64) -> bool {
        self.dense.contains(&ordinal)
            || self
                .scattered
                .as_ref()
                .is_some_and(|set| set.contains(ordinal))
    }

    /// How many live ordinals are below this one.
    pub fn rank(&self, ordinal: u64) -> u64 {
        match &self.scattered {
            Some(set) if ordinal < self.dense.start => set.range_cardinality(..ordinal),
            _ => self.scattered_len + ordinal.min(self.dense.end).saturating_sub(self.dense.start),
        }
    }

    /// The live ordinal that has `rank` live ordinals below it.
    pub fn select(&self, rank: u64) -> Option<u64> {
        match rank.checked_sub(self.scattered_len) {
            Some(rest) => self
                .dense
                .start
                .checked_add(rest)
                .filter(|&found| found < self.dense.end),
            None => self.scattered.as_ref()?.select(rank),
        }
    }

    /// Adds an ordinal at or past the end.
    #[inline]
    pub fn push(&mut self, ordinal: u64) {
        if ordinal != self.dense.end {
            self.scatter_before(self.dense.end);
            self.dense.start = ordinal;
        }
        self.dense.end = ordinal.saturating_add(1);
    }

    /// Removes a live ordinal.
    pub fn remove(&mut self, ordinal: u64) {
        if self.dense.contains(&ordinal) {
            self.scatter_before(ordinal);
            self.dense.start += 1;
        } else {
            self.remove_scattered(|set| set.remove(ordinal).into());
        }
    }

    pub fn remove_before(&mut self, ordinal: u64) {
        self.remove_scattered(|set| set.remove_range(..ordinal));
        self.dense.start = self.dense.start.max(ordinal.min(self.dense.end));
    }

    pub fn remove_range(&mut self, ordinals: Range<u64>) {
        if ordinals.end > self.dense.start {
            self.scatter_before(ordinals.start.min(self.dense.end));
            self.dense.start = ordinals.end.min(self.dense.end);
        }
        self.remove_scattered(|set| set.remove_range(ordinals));
    }

    /// Adds every ordinal from the end up to this one.
    pub fn extend_to(&mut self, end: u64) {
        self.dense.end = self.dense.end.max(end);
    }

    fn scatter_before(&mut self, ordinal: u64) {
        if self.dense.start < ordinal {
            let set = Arc::make_mut(self.scattered.get_or_insert_default());
            self.scattered_len += set.insert_range(self.dense.start..ordinal);
            self.dense.start = ordinal;
        }
    }

    fn remove_scattered(&mut self, remove: impl FnOnce(&mut RoaringTreemap) -> u64) {
        if let Some(set) = &mut self.scattered {
            self.scattered_len = self
                .scattered_len
                .saturating_sub(remove(Arc::make_mut(set)));
            self.scattered.take_if(|_| self.scattered_len == 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_sorted_list() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (LiveSet::default(), Vec::<u64>::new());
            for _ in 0..300 {
                let probe = rng.u64(..set.end() + 2);
                match rng.u8(..20) {
                    0 => {
                        set.remove_before(probe / 2);
                        model.retain(|&ordinal| ordinal >= probe / 2);
                    }
                    1..8 if !model.is_empty() => set.remove(model.remove(rng.usize(..model.len()))),
                    roll => {
                        model.push(set.end() + u64::from(roll == 19) * 3);
                        set.push(model[model.len() - 1]);
                    }
                }
                assert_eq!(set.len(), model.len() as u64);
                assert_eq!(set.contains(probe), model.contains(&probe));
                assert_eq!(
                    set.rank(probe),
                    model.partition_point(|&o| o < probe) as u64
                );
                assert_eq!(set.select(probe), model.get(probe as usize).copied());
            }
        }
    }
}
