//! What one commit writes and syncs, with no lock held.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::runway::{self, Warming};
use super::{Directory, Error, FileName, Handle, Position, SegmentId};

/// Bytes and their place in a segment.
pub(super) struct Extent {
    pub segment: SegmentId,
    pub file: Arc<Handle>,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

pub struct Batch {
    pub(super) directory: Directory,
    /// The last bytes of segments that have ended.
    pub(super) endings: Vec<Extent>,
    pub(super) last: Extent,
    pub(super) runway: runway::Step,
    pub(super) sync: bool,
    pub(super) is_quick: bool,
    pub(super) is_disk_slow: bool,
    pub(super) time: OnceLock<Duration>,
    pub(super) took_reserve: AtomicBool,
    pub(super) end: Position,
    pub(super) last_sequence: u64,
}

impl Batch {
    pub(super) fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.endings.iter().chain([&self.last])
    }

    pub fn len_bytes(&self) -> usize {
        self.extents().map(|extent| extent.bytes.len()).sum()
    }

    pub fn syncs(&self) -> bool {
        self.sync && !self.last.bytes.is_empty()
    }

    /// Whether writing it should take well under a millisecond.
    pub fn is_quick(&self) -> bool {
        self.is_quick
    }

    pub fn is_disk_slow(&self) -> bool {
        self.is_disk_slow
    }

    /// How long writing it took.
    pub fn time(&self) -> Duration {
        self.time.get().copied().unwrap_or_default()
    }

    /// Whether it found the disk full.
    pub fn took_reserve(&self) -> bool {
        self.took_reserve.load(Relaxed)
    }

    /// Work for another thread, which nothing waits for.
    pub fn warming(&self) -> Option<Warming> {
        Warming::of(&self.last.file, &self.runway)
    }

    /// May be tried again if it ran out of space. After any other error the process must end.
    pub fn write(&self) -> Result<(), Error> {
        let began = Instant::now();
        for ending in &self.endings {
            self.write_extent(ending)?;
            ending.file.sync()?;
        }
        if !self.last.bytes.is_empty() {
            self.write_extent(&self.last)?;
        }
        if self.syncs() {
            self.last.file.sync()?;
        }
        self.time.get_or_init(|| began.elapsed());
        self.runway.zero(&self.last.file)
    }

    /// Bytes whose space was not allocated ahead can run out of it, and then get the reserve.
    /// Unlike a sync, a write is safe to repeat.
    fn write_extent(&self, extent: &Extent) -> Result<(), Error> {
        let write = || extent.file.write_at(&extent.bytes, extent.offset);
        match write() {
            Err(error) if error.is_out_of_space() => {
                self.took_reserve.store(true, Relaxed);
                self.directory.remove(FileName::Reserve)?;
                write()
            }
            outcome => outcome,
        }
    }
}
