//! A shelf: a sequence of entries whose payloads are in the log.
//!
//! Each entry has an *ordinal*, its number on the shelf. Which ordinals are live is logical state
//! that records change. Where they are stored is a list of runs that sealing and compaction
//! change. Neither touches the other, so entries can be deleted while they are being moved.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use triomphe::Arc;

use super::live::LiveSet;
use super::run::{HEAP_RUN_LEN, Locators, Run};
use super::walk::{Direction, Located, Walk};
use super::{MAX_SIZE, MAX_TOTAL};
use crate::log::{Damage, Locator, SegmentId, Segments, ShelfStart};
use crate::state::{EntryId, Footprint, Place};

/// Names a shelf for good, whatever its key is renamed to. A stream owns two: an even one for its
/// entries, and the next for its scheduled messages.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Shelf(pub u64);

impl Shelf {
    pub fn of_stream(self) -> Self {
        Self(self.0 & !1)
    }

    pub fn of_schedule(self) -> Self {
        Self(self.0 | 1)
    }

    pub(in crate::state) fn after_stream(self) -> Self {
        Self(self.of_stream().0.saturating_add(2))
    }
}

/// Compaction copied the live entries among `ordinals` to these slots of a pack.
#[derive(Clone, Debug)]
pub struct Move {
    pub ordinals: Range<u64>,
    pub pack: SegmentId,
    pub slots: Range<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entries {
    shelf: Shelf,
    pub(super) live: LiveSet,
    pub(super) runs: VecDeque<Run>,
    payload_bytes: u64,
}

impl Entries {
    pub(super) fn new(shelf: Shelf) -> Self {
        Self {
            shelf,
            live: LiveSet::default(),
            runs: VecDeque::new(),
            payload_bytes: 0,
        }
    }

    pub fn shelf(&self) -> Shelf {
        self.shelf
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.live.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn payload_bytes(&self) -> u64 {
        self.payload_bytes
    }

    pub fn runs(&self) -> &VecDeque<Run> {
        &self.runs
    }

    pub fn next_ordinal(&self) -> u64 {
        self.live.end()
    }

    /// Every ordinal there has been.
    pub fn all(&self) -> Range<u64> {
        0..self.next_ordinal()
    }

    pub fn is_live(&self, ordinal: u64) -> bool {
        self.live.contains(ordinal)
    }

    pub fn count(&self, ordinals: &Range<u64>) -> u64 {
        self.live
            .rank(ordinals.end)
            .saturating_sub(self.live.rank(ordinals.start))
    }

    /// The ordinal of the live entry that has `rank` others before it, or else the next ordinal.
    pub fn nth(&self, rank: u64) -> u64 {
        self.live.select(rank).unwrap_or(self.next_ordinal())
    }

    /// Narrows `ordinals` to the first `limit` live entries, seen in this direction.
    pub fn limit(&self, ordinals: Range<u64>, limit: u64, direction: Direction) -> Range<u64> {
        let (low, high) = (self.live.rank(ordinals.start), self.live.rank(ordinals.end));
        match direction {
            _ if high.saturating_sub(low) <= limit => ordinals,
            Direction::Forward => ordinals.start..self.nth(low + limit),
            Direction::Backward => self.nth(high - limit)..ordinals.end,
        }
    }

    /// An ordinal that divides the live entries into those below `id` and the rest.
    pub fn seek(&self, segments: &Segments, id: EntryId) -> Result<u64, Damage> {
        let after = self.runs.partition_point(|run| run.first_id <= id);
        match after.checked_sub(1).and_then(|at| self.runs.get(at)) {
            Some(run) => run.seek(segments.get(run.segment)?, id),
            None => Ok(0),
        }
    }

    /// The same, between `id` and the IDs above it.
    pub fn seek_after(&self, segments: &Segments, id: EntryId) -> Result<u64, Damage> {
        id.next()
            .map_or(Ok(self.next_ordinal()), |next| self.seek(segments, next))
    }

    pub fn walk<'a>(
        &'a self,
        segments: &'a Segments,
        ordinals: Range<u64>,
        direction: Direction,
    ) -> Walk<'a> {
        Walk::new(self, segments, ordinals, direction)
    }

    pub fn find<'a>(
        &'a self,
        segments: &'a Segments,
        id: EntryId,
    ) -> Result<Option<Located<'a>>, Damage> {
        let ordinal = self.seek(segments, id)?;
        let found = self.at(segments, ordinal)?;
        Ok(found.filter(|entry| entry.id() == id))
    }

    pub fn at<'a>(
        &'a self,
        segments: &'a Segments,
        ordinal: u64,
    ) -> Result<Option<Located<'a>>, Damage> {
        self.walk(
            segments,
            ordinal..ordinal.saturating_add(1),
            Direction::Forward,
        )
        .next()
        .transpose()
    }

    pub fn first<'a>(&'a self, segments: &'a Segments) -> Result<Option<Located<'a>>, Damage> {
        self.at(segments, self.nth(0))
    }

    pub fn last<'a>(&'a self, segments: &'a Segments) -> Result<Option<Located<'a>>, Damage> {
        self.at(segments, self.nth(self.len().saturating_sub(1)))
    }

    /// The payload bytes of the live entries before this ordinal. Reads one run at most.
    pub fn payload_bytes_before(&self, segments: &Segments, ordinal: u64) -> Result<u64, Damage> {
        let mut bytes = 0;
        for run in &self.runs {
            if run.ordinals.end > ordinal {
                for entry in self.walk(segments, run.ordinals.start..ordinal, Direction::Forward) {
                    bytes += u64::from(entry?.payload_len());
                }
                break;
            }
            bytes += run.live_bytes;
        }
        Ok(bytes)
    }

    pub(super) fn is_plausible(&self) -> bool {
        let stored: u64 = self.runs.iter().map(|run| run.stored() as u64).sum();
        let run_bytes = self.runs.iter().map(|run| run.live_bytes);
        self.live.is_plausible()
            && self.next_ordinal() <= MAX_TOTAL
            && self.len() <= stored
            && run_bytes.fold(self.payload_bytes, u64::saturating_add) <= MAX_SIZE
    }

    /// At least what an entry takes on disk beside its payload: its record and its locator.
    pub fn overhead_bytes(key_len: usize) -> u64 {
        (key_len + 32 + size_of::<Locator>()) as u64
    }

    #[inline]
    pub(super) fn footprint(&self, key_len: usize) -> Footprint {
        let overhead = self.len().wrapping_mul(Self::overhead_bytes(key_len));
        Footprint {
            heap_bytes: (self.runs.len() * size_of::<Run>()) as u64,
            disk_bytes: self.payload_bytes.wrapping_add(overhead),
        }
    }

    /// The part of this shelf that a walk over `ordinals` needs.
    pub fn excerpt(&self, ordinals: &Range<u64>) -> Self {
        let first = self
            .runs
            .partition_point(|run| run.ordinals.end <= ordinals.start);
        let runs = self
            .runs
            .range(first..)
            .take_while(|run| run.ordinals.start < ordinals.end);
        Self {
            runs: runs.cloned().collect(),
            live: self.live.clone(),
            ..*self
        }
    }

    #[inline]
    pub(super) fn add(&mut self, ordinal: u64, id: EntryId, payload_len: u32, place: Place) {
        if ordinal < self.next_ordinal() {
            return;
        }
        let payload = place.payload_offset..place.payload_offset + payload_len as usize;
        let locator = Locator::new([id.ms, id.seq], ordinal, payload);
        self.live.push(ordinal);
        self.payload_bytes += u64::from(payload_len);
        // XSETID can let IDs fall below those of deleted entries. A new run keeps each run sorted.
        if let Some(Run {
            segment,
            ordinals,
            live_bytes,
            locators: Locators::Heap(locators),
            ..
        }) = self.runs.back_mut()
            && (*segment, ordinals.end) == (place.segment, ordinal)
            && locators.len() < HEAP_RUN_LEN
            && locators.last().is_some_and(|last| EntryId::of(last) < id)
        {
            Arc::make_mut(locators).push(locator);
            ordinals.end = self.live.end();
            *live_bytes += u64::from(payload_len);
            return;
        }
        if self.runs.capacity() == 0 {
            self.runs.reserve_exact(1);
        }
        self.runs.push_back(Run {
            segment: place.segment,
            ordinals: ordinal..self.live.end(),
            first_id: id,
            live_bytes: payload_len.into(),
            locators: Locators::Heap(Arc::new(vec![locator])),
        });
    }

    pub(super) fn remove(&mut self, ordinal: u64, payload_len: u32) {
        if !self.live.contains(ordinal) {
            return;
        }
        self.live.remove(ordinal..ordinal + 1);
        let at = self.runs.partition_point(|run| run.ordinals.end <= ordinal);
        self.release(at, payload_len.into());
    }

    pub(super) fn trim(&mut self, before: u64, mut payload_bytes: u64) {
        self.live.remove(0..before);
        while let Some(run) = self.runs.pop_front_if(|run| run.ordinals.end <= before) {
            payload_bytes = payload_bytes.saturating_sub(run.live_bytes);
            self.payload_bytes = self.payload_bytes.saturating_sub(run.live_bytes);
        }
        self.release(0, payload_bytes);
    }

    fn release(&mut self, at: usize, bytes: u64) {
        let Some(run) = self.runs.get_mut(at) else {
            return;
        };
        run.live_bytes = run.live_bytes.saturating_sub(bytes);
        self.payload_bytes = self.payload_bytes.saturating_sub(bytes);
        if run.live_bytes == 0 {
            self.runs.remove(at);
        }
    }

    /// For repair: takes the ordinals before `end` that no record added to be live, and forgets
    /// where entries are stored until [`Self::restock`].
    pub fn presume(&mut self, end: u64) {
        let (start, room) = (self.next_ordinal(), MAX_SIZE.saturating_sub(self.len()));
        self.live.extend_to(end);
        // Only a forged record claims more than a stream can hold.
        self.live.remove(start..end.saturating_sub(room));
        self.runs.clear();
    }

    /// For repair: the entries are in these runs, which ascend, and any others are gone.
    pub fn restock(&mut self, runs: VecDeque<Run>) {
        let mut start = 0;
        for stored in runs
            .iter()
            .map(|run| run.ordinals.clone())
            .chain(std::iter::once(u64::MAX..u64::MAX))
        {
            self.live.remove(start..stored.start);
            start = stored.end;
        }
        self.payload_bytes = runs.iter().map(|run| run.live_bytes).sum();
        self.runs = runs;
    }

    /// Points the heap runs of a segment at the index that it now has.
    pub fn seal(&mut self, segment: SegmentId, start: ShelfStart) {
        let first = self
            .runs
            .partition_point(|run| run.ordinals.end <= start.ordinal);
        let mut last_id = EntryId::MAX;
        for mut run in self.runs.split_off(first) {
            if let Locators::Heap(locators) = &run.locators
                && run.segment == segment
            {
                let ascends = last_id < run.first_id;
                last_id = locators.last().map_or(EntryId::MAX, EntryId::of);
                let slot = start
                    .slot
                    .wrapping_add(run.ordinals.start.wrapping_sub(start.ordinal) as u32);
                run.locators = Locators::Indexed(slot..slot.wrapping_add(locators.len() as u32));
                if ascends && self.runs.back_mut().is_some_and(|last| last.absorb(&run)) {
                    continue;
                }
            }
            self.runs.push_back(run);
        }
    }

    /// Points runs at the copies that compaction made. `moves` ascend, and each covers whole runs.
    pub fn repack(&mut self, moves: &[Move]) {
        let mut moves = moves.iter().peekable();
        for mut run in std::mem::take(&mut self.runs) {
            while moves
                .next_if(|moved| moved.ordinals.end <= run.ordinals.start)
                .is_some()
            {}
            let Some(moved) = moves
                .peek()
                .filter(|moved| moved.ordinals.start < run.ordinals.end)
            else {
                self.runs.push_back(run);
                continue;
            };
            run.segment = moved.pack;
            run.ordinals = moved.ordinals.clone();
            run.locators = Locators::Indexed(moved.slots.clone());
            match self.runs.back_mut() {
                Some(last) if last.ordinals.end == run.ordinals.end => {
                    last.live_bytes += run.live_bytes
                }
                _ => self.runs.push_back(run),
            }
        }
    }
}
