//! Works out where a shelf's live entries are, from the segments alone.
//!
//! It keeps one piece for each stretch of entries, so its memory does not grow with the backlog.
//! A piece begins and ends with a live entry and holds every live entry in between.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::log::{Locator, SegmentId};
use crate::state::EntryId;
use crate::state::stream::{Entries, Run};

#[derive(Clone)]
pub struct Piece {
    pub segment: SegmentId,
    pub slots: Range<u32>,
    ordinals: Range<u64>,
    first_id: EntryId,
    pub last_id: EntryId,
    live_bytes: u64,
}

impl Piece {
    /// The run for this piece, once its segment's entries are in `segment`.
    pub fn run(&self, segment: SegmentId) -> Run {
        Run::indexed(
            segment,
            self.slots.clone(),
            self.ordinals.clone(),
            self.first_id,
            self.live_bytes,
        )
    }
}

/// Live entries that are in no segment, between two that are.
#[derive(Clone, Copy, Debug)]
pub struct Hole {
    pub count: u64,
    pub after: Option<EntryId>,
    pub before: Option<EntryId>,
}

/// The pieces of one shelf, by first ordinal.
#[derive(Default)]
pub struct Shelving(BTreeMap<u64, Piece>);

impl Shelving {
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = &Piece> {
        self.0.values()
    }

    /// Takes those of a segment's entries that are live and not yet found elsewhere.
    pub fn place(
        &mut self,
        entries: &Entries,
        segment: SegmentId,
        first_slot: u32,
        locators: &[Locator],
    ) {
        let mut open: Option<Piece> = None;
        let (mut previous_id, mut highest) = (EntryId::MIN, None);
        for (slot, locator) in (first_slot..).zip(locators) {
            let (ordinal, id) = (locator.ordinal(), EntryId::of(locator));
            // Replay ignores an entry whose ordinal does not ascend.
            let ascends = highest < Some(ordinal);
            highest = highest.max(Some(ordinal));
            let is_wanted = ascends && entries.is_live(ordinal) && !self.has(ordinal);
            let ends_here = |piece: &mut Piece| {
                let skipped = piece.ordinals.end..ordinal;
                !ascends
                    || id <= previous_id
                    || (is_wanted && !skipped.is_empty() && entries.count(&skipped) > 0)
            };
            self.add(open.take_if(ends_here));
            previous_id = id;
            if is_wanted {
                let piece = open.get_or_insert(Piece {
                    segment,
                    slots: slot..slot,
                    ordinals: ordinal..ordinal,
                    first_id: id,
                    last_id: id,
                    live_bytes: 0,
                });
                (piece.slots.end, piece.ordinals.end, piece.last_id) = (slot + 1, ordinal + 1, id);
                piece.live_bytes += locator.payload().len() as u64;
            }
        }
        self.add(open);
    }

    fn add(&mut self, piece: Option<Piece>) {
        self.0
            .extend(piece.map(|piece| (piece.ordinals.start, piece)));
    }

    fn has(&self, ordinal: u64) -> bool {
        let before = self.0.range(..=ordinal).next_back();
        before.is_some_and(|(_, piece)| piece.ordinals.contains(&ordinal))
    }

    /// Takes out the last piece that reaches the first ID of the next, and gives that ID. Only
    /// XSETID lets IDs fall, and only below deleted entries, so a lost record deleted these.
    pub fn take_overlap(&mut self) -> Option<(Piece, EntryId)> {
        let mut pairs = self.0.values().rev().skip(1).zip(self.0.values().rev());
        let (piece, next) = pairs.find(|(piece, next)| piece.last_id >= next.first_id)?;
        let (start, ceiling) = (piece.ordinals.start, next.first_id);
        Some((self.0.remove(&start)?, ceiling))
    }

    pub fn holes(&self, entries: &Entries) -> Vec<Hole> {
        let ends = self
            .pieces()
            .map(|piece| (piece.ordinals.end, Some(piece.last_id)));
        let starts = self
            .pieces()
            .map(|piece| (piece.ordinals.start, Some(piece.first_id)));
        let between = [(0, None)]
            .into_iter()
            .chain(ends)
            .zip(starts.chain([(u64::MAX, None)]));
        between
            .map(|((start, after), (end, before))| Hole {
                count: entries.count(&(start..end)),
                after,
                before,
            })
            .filter(|hole| hole.count > 0)
            .collect()
    }
}
