//! Which of a shelf's ordinals are live.
//!
//! Adding and trimming only move the ends of one range. Deleting from its middle makes a hole.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bitmap::Bitmap;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LiveSet {
    /// From the first live ordinal to the next ordinal.
    span: Range<u64>,
    /// All within the span.
    holes: Bitmap,
}

impl LiveSet {
    #[inline]
    pub fn len(&self) -> u64 {
        self.span.end - self.span.start - self.holes.len()
    }

    /// Nothing else may be asked of a set that was read from a file until this holds.
    pub fn is_plausible(&self) -> bool {
        self.span.start <= self.span.end
            && self.holes.rank(self.span.start) == 0
            && self.holes.rank(self.span.end) == self.holes.len()
    }

    pub fn end(&self) -> u64 {
        self.span.end
    }

    #[inline]
    pub fn contains(&self, ordinal: u64) -> bool {
        self.probe().contains(ordinal)
    }

    /// For asking about many neighbouring ordinals.
    #[inline]
    pub fn probe(&self) -> Probe<'_> {
        Probe {
            set: self,
            last_word: None,
        }
    }

    /// How many live ordinals are below this one.
    #[inline]
    pub fn rank(&self, ordinal: u64) -> u64 {
        let ordinal = ordinal.clamp(self.span.start, self.span.end);
        ordinal - self.span.start - self.holes.rank(ordinal)
    }

    /// The live ordinal that has `rank` live ordinals below it.
    #[inline]
    pub fn select(&self, rank: u64) -> Option<u64> {
        (rank < self.len()).then(|| self.holes.select_absent(self.span.start + rank))
    }

    /// Adds an ordinal at or past the end.
    #[inline]
    pub fn push(&mut self, ordinal: u64) {
        let skipped = self.span.end..ordinal;
        self.span.end = ordinal.saturating_add(1);
        if !skipped.is_empty() {
            self.remove(skipped);
        }
    }

    pub fn remove(&mut self, ordinals: Range<u64>) {
        if ordinals.start > self.span.start {
            let end = ordinals.end.min(self.span.end);
            return self.holes.insert(ordinals.start..end);
        }
        let first = self.select(self.rank(ordinals.end)).unwrap_or(self.end());
        self.holes.remove(self.span.start..first);
        self.span.start = first;
    }

    /// Adds every ordinal from the end up to this one.
    pub fn extend_to(&mut self, end: u64) {
        self.span.end = self.span.end.max(end);
    }
}

pub struct Probe<'a> {
    set: &'a LiveSet,
    /// The index of the word of holes that was last looked up, and the word.
    last_word: Option<(u64, u64)>,
}

impl Probe<'_> {
    #[inline]
    pub fn contains(&mut self, ordinal: u64) -> bool {
        let (index, bit) = (ordinal / 64, ordinal % 64);
        self.last_word.take_if(|(last, _)| *last != index);
        let look_up = || (index, self.set.holes.word(ordinal));
        let (_, holes) = self.last_word.get_or_insert_with(look_up);
        *holes >> bit & 1 == 0 && self.set.span.contains(&ordinal)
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
                        set.remove(0..probe / 2);
                        model.retain(|&ordinal| ordinal >= probe / 2);
                    }
                    1..8 if !model.is_empty() => {
                        let ordinal = model.remove(rng.usize(..model.len()));
                        set.remove(ordinal..ordinal + 1);
                    }
                    roll => {
                        model.push(set.end() + u64::from(roll == 19) * 3);
                        set.push(model[model.len() - 1]);
                    }
                }
                assert!(set.is_plausible());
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
