//! Joins the state and the log.
//!
//! [`Engine::commit`] is the one way to change anything: it appends a record to the log, applies
//! it to the state, and tells those who wait on or watch the key. The engine does no I/O. Its
//! owner writes its batches, and runs its [`Maintenance`] on another thread.

pub mod checkpoint;
mod compaction;
mod maintenance;
mod space;
mod startup;
mod waiters;
mod watches;

pub use maintenance::{EngineOwner, Maintenance, Progress};
pub use space::DiskSpace;
pub use startup::open;
pub use waiters::{Line, Ticket, Waiters};
pub use watches::{Watch, Watches};

use std::sync::Arc;

use crate::log::{Batch, Damage, Log, Position, ReplayStart, SegmentId, Segments};
use crate::state::stream::{Located, Stream};
use crate::state::{Place, Record, Snapshot, State};

/// The most that one transaction or script may add. It keeps offsets within 32 bits.
const MAX_SEGMENT_BYTES: usize = 3 << 30;

pub struct Engine {
    state: State,
    log: Log,
    segments: Segments,
    pub waiters: Waiters,
    pub watches: Watches,
    pub progress: Progress,
    space: DiskSpace,
    /// Segments that wait to be sealed, with their lengths.
    ended: Vec<(SegmentId, usize)>,
    cut: Option<Cut>,
    logged_since_cut: u64,
}

/// The state as it was when a segment began: the makings of a checkpoint.
struct Cut {
    snapshot: Snapshot,
    start: ReplayStart,
    /// The last request for a checkpoint that this one satisfies.
    request: u64,
    freed_disk_bytes: u64,
}

/// Why a write is refused.
#[derive(Debug, thiserror::Error)]
pub enum NoRoom {
    #[error("The disk is full: trim or delete streams, or make it larger.")]
    Disk,
    #[error("The transaction is too large.")]
    Transaction,
}

impl Engine {
    #[inline]
    pub fn state(&self) -> &State {
        &self.state
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.log
    }

    #[inline]
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    pub fn space(&self) -> DiskSpace {
        self.space
    }

    /// Logs and applies a record, followed by its payload in parts. Returns what must be
    /// committed before the change may be shown.
    #[inline]
    pub fn commit(&mut self, record: &Record, payload: &[&[u8]]) -> Position {
        let buffer = self.log.buffer();
        record.encode(buffer);
        payload
            .iter()
            .for_each(|part| buffer.extend_from_slice(part));
        let payload_offset = self.log.offset() - record.payload_len();
        let place = Place {
            segment: self.log.segment(),
            payload_offset,
            end: self.log.head(),
        };
        self.watches.notice(record, &self.state);
        self.waiters.notice(record);
        self.state.apply(record, place);
        place.end
    }

    /// See [`State::annotate`].
    pub fn annotate<T>(
        &mut self,
        db: u8,
        key: &[u8],
        f: impl FnOnce(&mut Stream) -> T,
    ) -> Option<T> {
        self.state.annotate(db, key, f)
    }

    /// Ends a unit of records that a crash leaves whole or absent: a command, a transaction or a
    /// script.
    #[inline]
    pub fn end_unit(&mut self) {
        self.log.end_unit();
        if self.log.is_nearly_full() {
            self.roll();
        }
    }

    /// Whether a command that adds `bytes` of data may run.
    #[inline]
    pub fn admit_growth(&self, bytes: usize) -> Result<(), NoRoom> {
        self.admit(self.space.admits_growth(&self.log, bytes), bytes)
    }

    /// Whether the log can take `bytes` more in a unit that has `written` some already.
    pub fn admit_more(&self, written: usize, bytes: usize) -> Result<(), NoRoom> {
        let fits =
            bytes <= self.log.room() || (written + bytes) as u64 <= self.space.free_bytes / 2;
        self.admit(fits, bytes)
    }

    /// Whether a command that changes data may run. On a full disk these draw on the reserve.
    pub fn admit_change(&self, bytes: usize) -> Result<(), NoRoom> {
        self.admit(self.space.admits_change(&self.log, bytes), bytes)
    }

    /// Whether a command that only removes data may run. These get the last of the reserve.
    pub fn admit_removal(&self, bytes: usize) -> Result<(), NoRoom> {
        self.admit(self.space.admits_removal(&self.log, bytes), bytes)
    }

    #[inline]
    fn admit(&self, has_space: bool, bytes: usize) -> Result<(), NoRoom> {
        if !has_space {
            Err(NoRoom::Disk)
        } else if self.log.offset() + bytes > MAX_SEGMENT_BYTES {
            Err(NoRoom::Transaction)
        } else {
            Ok(())
        }
    }

    /// An entry's bytes, wherever they are now. May wait for the disk.
    #[inline]
    pub fn payload<'a>(&'a self, entry: Located<'a>) -> Result<&'a [u8], Damage> {
        if entry.added_at() > self.log.committed()
            && let Some(staged) = self.log.staged(entry.segment.id(), entry.locator)
        {
            return Ok(staged);
        }
        entry.segment.payload(entry.locator)
    }

    /// See [`Log::take_batch`].
    pub fn take_batch(&mut self, sync: bool) -> Option<Arc<Batch>> {
        self.log.take_batch(sync)
    }

    pub fn finish_batch(&mut self, batch: Arc<Batch>) {
        // Maintenance may not measure again until adding has used up the reserve.
        self.space.is_full |= batch.took_reserve();
        self.log.finish(batch);
        self.waiters.wake_on_progress();
    }

    pub fn finish_sync(&mut self, sequence: u64) {
        self.log.synced(sequence);
        self.waiters.wake_on_progress();
    }

    /// See [`Log::needs_mark`].
    pub fn mark_synced(&mut self) {
        self.log.mark_synced();
    }

    /// Asks for a checkpoint of all that has happened. It is on disk once
    /// [`Progress::satisfied_request`] reaches the number returned.
    pub fn request_checkpoint(&mut self) -> u64 {
        self.progress.last_request += 1;
        self.progress.last_request
    }

    /// Whether maintenance has something to do right now.
    #[inline]
    pub fn has_chores(&self) -> bool {
        self.state.has_trash()
            || self.progress.last_request > self.progress.started_request
            || ((self.cut.is_some() || !self.ended.is_empty()) && self.has_committed_roll())
    }

    fn has_committed_roll(&self) -> bool {
        self.log.committed() >= Position::new(self.log.segment(), 0)
    }

    fn roll(&mut self) {
        let ending = self.log.segment();
        let Some((len, next)) = self.log.roll() else {
            return;
        };
        self.segments.insert(next);
        self.ended.push((ending, len));
        self.logged_since_cut += len as u64;
        // A checkpoint's cost grows with its size, and so does the interval.
        if self.logged_since_cut >= 2 * self.progress.checkpoint_bytes {
            self.cut_if_at_start();
        }
    }

    /// Makes a cut now, unless the next segment is not ready.
    fn force_cut(&mut self) {
        if self.log.replay_start().is_none() {
            self.roll();
        }
        self.cut_if_at_start();
    }

    fn cut_if_at_start(&mut self) {
        let Some(start) = self.log.replay_start() else {
            return;
        };
        self.logged_since_cut = 0;
        self.progress.started_request = self.progress.last_request;
        self.cut = Some(Cut {
            snapshot: self.state.snapshot(),
            start,
            request: self.progress.last_request,
            freed_disk_bytes: self.state.freed_disk_bytes(),
        });
    }
}
