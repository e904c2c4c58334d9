//! A run: a stretch of one shelf's entries in one segment, sorted by ordinal and by ID.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use triomphe::Arc;

use crate::log::{Damage, Locator, Segment, SegmentId};
use crate::state::EntryId;

/// Short heap runs grow without long copies, and are cheap to copy on write.
pub(super) const HEAP_RUN_LEN: usize = 2048;

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub segment: SegmentId,
    /// Bounds the run's ordinals. After compaction not all of them are stored.
    pub ordinals: Range<u64>,
    /// No live ID in the run is lower, and every live ID of earlier runs is.
    pub(super) first_id: EntryId,
    /// The payload bytes of its live entries. A run with none is dropped.
    pub live_bytes: u64,
    pub(super) locators: Locators,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Locators {
    Indexed(Range<u32>),
    /// Only while the segment is open, and so never in a checkpoint.
    #[serde(skip)]
    Heap(Arc<Vec<Locator>>),
}

impl Run {
    pub fn indexed(
        segment: SegmentId,
        slots: Range<u32>,
        ordinals: Range<u64>,
        first_id: EntryId,
        live_bytes: u64,
    ) -> Self {
        Self {
            segment,
            ordinals,
            first_id,
            live_bytes,
            locators: Locators::Indexed(slots),
        }
    }

    /// How many locators there are, dead ones included.
    pub fn stored(&self) -> usize {
        match &self.locators {
            Locators::Indexed(slots) => slots.len(),
            Locators::Heap(locators) => locators.len(),
        }
    }

    /// Where the run's locators are in its segment's index, if it has one.
    pub fn slots(&self, within: Range<usize>) -> Range<usize> {
        match &self.locators {
            Locators::Indexed(slots) => {
                slots.start as usize + within.start..slots.start as usize + within.end
            }
            Locators::Heap(_) => 0..0,
        }
    }

    #[inline]
    pub(super) fn slice<'a>(
        &'a self,
        segment: &'a Segment,
        within: Range<usize>,
    ) -> Result<&'a [Locator], Damage> {
        match &self.locators {
            Locators::Indexed(_) => segment.locators(self.slots(within)),
            Locators::Heap(locators) => Ok(locators.get(within).unwrap_or_default()),
        }
    }

    /// How many locators have a lower ordinal.
    pub(super) fn count_before(&self, segment: &Segment, ordinal: u64) -> Result<usize, Damage> {
        if self.ordinals.end.checked_sub(self.ordinals.start) == Some(self.stored() as u64) {
            return Ok((ordinal
                .min(self.ordinals.end)
                .saturating_sub(self.ordinals.start)) as usize);
        }
        let guess = self.interpolate(self.ordinals.clone(), ordinal);
        self.partition_point(segment, guess, |locator| locator.ordinal() < ordinal)
    }

    /// The first ordinal whose ID is not lower, or the run's end.
    pub(super) fn seek(&self, segment: &Segment, id: EntryId) -> Result<u64, Damage> {
        let last = self.get(segment, self.stored().saturating_sub(1))?;
        let last_ms = last.map_or(0, |last| EntryId::of(last).ms);
        let guess = self.interpolate(self.first_id.ms..last_ms, id.ms);
        let at = self.partition_point(segment, guess, |locator| EntryId::of(locator) < id)?;
        Ok((self.get(segment, at)?).map_or(self.ordinals.end, Locator::ordinal))
    }

    #[inline]
    fn get<'a>(&'a self, segment: &'a Segment, at: usize) -> Result<Option<&'a Locator>, Damage> {
        Ok(self.slice(segment, at..self.stored().min(at + 1))?.first())
    }

    /// Where a value would lie, if the run's values were spread evenly over `all`.
    fn interpolate(&self, all: Range<u64>, value: u64) -> usize {
        let share =
            value.saturating_sub(all.start) as f64 / all.end.saturating_sub(all.start) as f64;
        (share.min(1.0) * self.stored().saturating_sub(1) as f64) as usize
    }

    /// Moves out from the guess in growing strides, and then bisects. Only the index pages on the
    /// way are read and checked, and a good guess makes them few.
    fn partition_point(
        &self,
        segment: &Segment,
        mut guess: usize,
        is_before: impl Fn(&Locator) -> bool,
    ) -> Result<usize, Damage> {
        let (mut left, mut stride) = (0..self.stored(), 1usize);
        while !left.is_empty() {
            let at = match left.contains(&guess) {
                true => guess,
                false => left.start.midpoint(left.end),
            };
            if self.get(segment, at)?.is_some_and(&is_before) {
                (left.start, guess) = (at + 1, at.saturating_add(stride));
            } else {
                (left.end, guess) = (at, at.checked_sub(stride).unwrap_or(usize::MAX));
            }
            stride = stride.saturating_mul(16);
        }
        Ok(left.start)
    }

    /// Takes in the next run, if its locators follow on in the same index.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let (Locators::Indexed(slots), Locators::Indexed(more)) =
            (&mut self.locators, &next.locators)
        else {
            return false;
        };
        let follows = self.segment == next.segment && slots.end == more.start;
        if follows {
            slots.end = more.end;
            self.ordinals.end = next.ordinals.end;
            self.live_bytes += next.live_bytes;
        }
        follows
    }
}
