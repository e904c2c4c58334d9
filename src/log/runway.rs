//! Makes ready the stretch of the open segment that lies just ahead of the writer.
//!
//! A sync into blocks that were written before need not record that they are now in use, which
//! halves its time. So zeros are written ahead, after a sync, and reach the disk while clients are
//! answered. That doubles the bytes written, and pays only for batches that are small for their
//! disk. Further ahead, another thread *warms* the pages: on a virtual machine, first touching
//! memory can take ten times as long as writing it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{Error, Handle};

const STEP_BYTES: usize = 1 << 20;
static ZEROS: [u8; STEP_BYTES] = [0; STEP_BYTES];
const WARM_LEAD_BYTES: usize = 3 * STEP_BYTES;
const SMALL_BATCH_BYTES: usize = 24 << 10;
const SMALL_BATCH_BYTES_IF_FAST: usize = 192 << 10;
/// A disk is fast while it takes no longer than this for a batch of up to this size.
const FAST_TIME: Duration = Duration::from_micros(600);
const FAST_BATCH_BYTES: usize = 256 << 10;

/// The size and the time of recent batches.
#[derive(Default)]
pub(super) struct Pace {
    mean_bytes: usize,
    mean_time: Duration,
}

impl Pace {
    pub fn note_size(&mut self, bytes: usize) {
        self.mean_bytes = (self.mean_bytes * 7 + bytes) / 8;
    }

    pub fn note_time(&mut self, bytes: usize, time: Duration) {
        if bytes <= FAST_BATCH_BYTES {
            // One slow sync is an accident; a few in a row are a slow disk.
            self.mean_time = (self.mean_time * 7 + time.min(FAST_TIME * 3)) / 8;
        }
    }

    pub fn is_disk_slow(&self) -> bool {
        self.mean_time > FAST_TIME
    }

    pub fn is_quick(&self, bytes: usize) -> bool {
        !self.is_disk_slow() && bytes <= FAST_BATCH_BYTES
    }

    pub fn are_batches_small(&self) -> bool {
        self.mean_bytes <= SMALL_BATCH_BYTES
            || (self.mean_bytes <= SMALL_BATCH_BYTES_IF_FAST && self.is_quick(self.mean_bytes))
    }
}

#[derive(Default)]
pub(super) struct Runway {
    zeroed_to: usize,
    warmed_to: usize,
}

/// What one batch does for those that follow it.
#[derive(Default)]
pub(super) struct Step {
    zeros: Range<usize>,
    warmed: Range<usize>,
}

impl Runway {
    /// The step for a batch that ends at `end`, in a segment of `allocated` bytes.
    pub fn extend(&mut self, end: usize, allocated: usize, pace: &Pace) -> Step {
        if end + 2 * pace.mean_bytes < self.zeroed_to {
            return Step::default();
        }
        let advance = |done: &mut usize, from: usize, lead: usize| {
            let start = from.max(*done);
            *done = ((from + lead + 1)
                .next_multiple_of(STEP_BYTES)
                .min(allocated))
            .max(start);
            start..*done
        };
        let unzeroed = end.max(self.zeroed_to);
        let zeros = advance(&mut self.zeroed_to, unzeroed, 0);
        let warmed = advance(&mut self.warmed_to, zeros.end, WARM_LEAD_BYTES - 1);
        Step { zeros, warmed }
    }
}

impl Step {
    /// Must be done before the next batch is written.
    pub fn zero(&self, file: &Handle) -> Result<(), Error> {
        if self.zeros.is_empty() {
            return Ok(());
        }
        match file.write_at(&ZEROS[..self.zeros.len()], self.zeros.start) {
            Ok(()) => file.start_write_back(self.zeros.clone()),
            // Where space cannot be promised ahead, zeros need room. The log can do without them.
            Err(error) if error.is_out_of_space() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

pub struct Warming {
    file: Arc<Handle>,
    bytes: Range<usize>,
}

impl Warming {
    pub(super) fn of(file: &Arc<Handle>, step: &Step) -> Option<Self> {
        (!step.warmed.is_empty()).then(|| Self {
            file: file.clone(),
            bytes: step.warmed.clone(),
        })
    }

    pub fn run(self) {
        self.file.warm(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_never_touch_what_was_written_or_grow_the_file() {
        let (mut rng, allocated) = (fastrand::Rng::with_seed(1), 9_000_000);
        let (mut runway, mut pace) = (Runway::default(), Pace::default());
        let (mut end, mut zeroed_bytes) = (0, 0);
        while end < allocated + STEP_BYTES {
            let bytes = 1 << rng.u8(..18);
            pace.note_size(bytes);
            end += bytes;
            let Step { zeros, .. } = runway.extend(end, allocated, &pace);
            assert!(zeros.is_empty() || (zeros.start >= end && zeros.end <= allocated));
            assert!(zeros.len() <= STEP_BYTES);
            zeroed_bytes += zeros.len();
        }
        assert!((allocated / 2..=allocated).contains(&zeroed_bytes));
    }
}
