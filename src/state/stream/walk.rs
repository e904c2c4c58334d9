//! Iteration over a shelf's live entries.

use std::ops::Range;
use std::sync::Arc;

use super::Entries;
use super::live::Probe;
use crate::log::{Damage, Locator, Position, Segment, Segments};
use crate::state::EntryId;

/// Locators are fetched, and so checked, about an index page at a time.
const STEP: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// A live entry and where its payload is.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub segment: &'a Arc<Segment>,
    pub locator: &'a Locator,
}

impl Located<'_> {
    #[inline]
    pub fn id(&self) -> EntryId {
        EntryId::of(self.locator)
    }

    pub fn ordinal(&self) -> u64 {
        self.locator.ordinal()
    }

    pub fn payload_len(&self) -> u32 {
        self.locator.payload().len() as u32
    }

    /// What must be committed before the entry may be shown.
    pub fn added_at(&self) -> Position {
        if self.segment.is_sealed() {
            return Position::default();
        }
        Position::new(self.segment.id(), self.locator.payload().end as u32)
    }
}

pub struct Walk<'a> {
    entries: &'a Entries,
    live: Probe<'a>,
    segments: &'a Segments,
    direction: Direction,
    /// The ordinals past the current step.
    ahead: Range<u64>,
    step: Option<(&'a Arc<Segment>, std::slice::Iter<'a, Locator>)>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        entries: &'a Entries,
        segments: &'a Segments,
        ahead: Range<u64>,
        direction: Direction,
    ) -> Self {
        Self {
            entries,
            live: entries.live.probe(),
            segments,
            direction,
            ahead,
            step: None,
        }
    }

    /// Fetches the locators from the next live entry on. False at the end.
    fn advance(&mut self) -> Result<bool, Damage> {
        let (live, runs) = (&self.entries.live, &self.entries.runs);
        let next = match self.direction {
            _ if self.ahead.is_empty() => None,
            Direction::Forward if live.contains(self.ahead.start) => Some(self.ahead.start),
            Direction::Forward => live.select(live.rank(self.ahead.start)),
            Direction::Backward => live
                .rank(self.ahead.end)
                .checked_sub(1)
                .and_then(|r| live.select(r)),
        };
        let Some(next) = next.filter(|next| self.ahead.contains(next)) else {
            return Ok(false);
        };
        let run = runs.get(runs.partition_point(|run| run.ordinals.end <= next));
        let run = run.ok_or_else(|| self.segments.inconsistency())?;
        let segment = self.segments.get(run.segment)?;
        let at = run.count_before(segment, next)?;
        let most = (self.ahead.end - self.ahead.start).min(STEP as u64) as usize;
        let within = match self.direction {
            Direction::Forward => at..run.stored().min(at + most),
            Direction::Backward => (at + 1).saturating_sub(most)..run.stored().min(at + 1),
        };
        let mut locators = run.slice(segment, within)?;
        if locators.len() > 1 {
            let start = locators.partition_point(|locator| locator.ordinal() < self.ahead.start);
            let end = locators.partition_point(|locator| locator.ordinal() < self.ahead.end);
            locators = locators.get(start..end).unwrap_or_default();
        }
        // A live entry that has no locator must be an error, or the stream would be silently short.
        match (self.direction, locators.first(), locators.last()) {
            (Direction::Forward, Some(first), Some(last)) if first.ordinal() == next => {
                self.ahead.start = last.ordinal().max(next).saturating_add(1);
            }
            (Direction::Backward, Some(first), Some(last)) if last.ordinal() == next => {
                self.ahead.end = first.ordinal().min(next);
            }
            _ => return Err(segment.index_damage(run.slots(at..at).start)),
        }
        self.step = Some((segment, locators.iter()));
        Ok(true)
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Result<Located<'a>, Damage>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((segment, locators)) = &mut self.step {
                let is_live = |locator: &&Locator| self.live.contains(locator.ordinal());
                let found = match self.direction {
                    Direction::Forward => locators.find(is_live),
                    Direction::Backward => locators.rfind(is_live),
                };
                if let Some(locator) = found {
                    return Some(Ok(Located { segment, locator }));
                }
            }
            match self.advance() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(damage) => {
                    self.ahead = 0..0;
                    return Some(Err(damage));
                }
            }
        }
    }
}
