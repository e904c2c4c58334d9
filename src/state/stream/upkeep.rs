//! A stream's notes for its timer. None of it is stored: after a restart the timer looks afresh.

use std::collections::BTreeSet;

use crate::state::EntryId;

/// Retention waits this long between passes, so that each removes many entries with one record.
const TIDY_INTERVAL_MS: u64 = 100;

#[derive(Clone)]
pub struct Upkeep {
    /// The timer has nothing to do before this time.
    pub due_ms: u64,
    pub tidied_ms: u64,
    /// Every live entry below this ID was found to be needed by some group ...
    pub needed_below: EntryId,
    /// ... and these of them have been acknowledged by one since.
    pub settled_since: BTreeSet<EntryId>,
    /// Entries that a policy removed before every group had read them.
    pub dropped_unread: u64,
    /// Entries that a policy refused to add.
    pub refused: u64,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            due_ms: u64::MAX,
            tidied_ms: 0,
            needed_below: EntryId::MIN,
            settled_since: BTreeSet::new(),
            dropped_unread: 0,
            refused: 0,
        }
    }
}

impl Upkeep {
    #[inline]
    pub fn due_by(&mut self, due_ms: u64) {
        self.due_ms = self.due_ms.min(due_ms);
    }

    /// The first time, not before `at_ms`, at which retention may make a pass.
    pub fn tidy_time(&self, at_ms: u64) -> u64 {
        at_ms.max(self.tidied_ms + TIDY_INTERVAL_MS)
    }

    /// Notes that every candidate up to this ID was removed, or found to be needed.
    pub fn looked_through(&mut self, last: EntryId) {
        while self.settled_since.first().is_some_and(|&id| id <= last) {
            self.settled_since.pop_first();
        }
        self.needed_below = self.needed_below.max(last.next().unwrap_or(last));
    }

    pub(super) fn note_settled(&mut self, ids: &[EntryId]) {
        self.settled_since
            .extend(ids.iter().take_while(|&&id| id < self.needed_below));
    }

    pub(super) fn forget_what_is_needed(&mut self) {
        self.needed_below = EntryId::MIN;
        self.settled_since.clear();
    }
}
