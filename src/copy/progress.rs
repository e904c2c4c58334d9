//! Counts what a run has done, and moves the progress bar.
//!
//! The bar's unit is one key, or one entry written or compared. Its length grows as work is found.

use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

use super::key::Outcome;
use super::{Error, OnFailure};

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Keys found or made equal to their source.
    pub verified: u64,
    /// Keys deleted at the target because the source deleted them.
    pub removed: u64,
    /// Keys that changed at the source under the copy, and need another run.
    pub changed: u64,
    pub failed: u64,
    /// Stream entries written.
    pub entries: u64,
}

pub struct Progress<'a> {
    bar: &'a ProgressBar,
    on_failure: OnFailure<'a>,
    totals: Mutex<Totals>,
}

impl<'a> Progress<'a> {
    pub fn new(bar: &'a ProgressBar, on_failure: OnFailure<'a>) -> Self {
        Self {
            bar,
            on_failure,
            totals: Mutex::default(),
        }
    }

    pub fn totals(&self) -> Totals {
        *self.totals.lock()
    }

    pub fn keys_found(&self, count: usize) {
        self.bar.inc_length(count as u64);
    }

    pub fn key_done(&self, outcome: Outcome) {
        self.count(1, |totals| match outcome {
            Outcome::Verified => totals.verified += 1,
            Outcome::Removed => totals.removed += 1,
            Outcome::Absent => {}
        });
    }

    pub fn key_changed(&self) {
        self.count(1, |totals| totals.changed += 1);
    }

    pub fn key_failed(&self, key: &[u8], error: &Error) {
        self.bar.suspend(|| (self.on_failure)(key, error));
        self.count(1, |totals| totals.failed += 1);
    }

    pub fn entries_written(&self, count: usize) {
        self.count(0, |totals| totals.entries += count as u64);
    }

    /// Lengthens the bar by an estimate.
    pub fn expect(&self, units: u64) -> Share<'a> {
        self.bar.inc_length(units);
        Share {
            bar: self.bar,
            left: units,
        }
    }

    fn count(&self, units: u64, change: impl FnOnce(&mut Totals)) {
        let mut totals = self.totals.lock();
        change(&mut totals);
        let (keys, entries) = (HumanCount(totals.verified), HumanCount(totals.entries));
        self.bar
            .set_message(format!("{keys} keys, {entries} entries"));
        self.bar.inc(units);
    }
}

/// One stream's part of the bar. However wrong the estimate was, it ends exactly full.
pub struct Share<'a> {
    bar: &'a ProgressBar,
    left: u64,
}

impl Share<'_> {
    pub fn advance(&mut self, units: usize) {
        let units = self.left.min(units as u64);
        self.left -= units;
        self.bar.inc(units);
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.bar.inc(self.left);
    }
}
