//! The writing end of the log, with group commit.
//!
//! Records gather in memory. Whoever commits takes all of them as one [`Batch`], writes it with
//! no lock held, and hands it back. One batch is in flight at a time.
//!
//! Two ordering rules let recovery tell a torn write from damage: a segment is ended only once
//! the next one exists durably, and is synced before anything is written to the next.

use std::sync::{Arc, OnceLock};

use zerocopy::IntoBytes;

use super::batch::{Batch, Extent};
use super::frame::{Builder, Kind, TARGET_LEN};
use super::header::{self, Header};
use super::runway::{Pace, Runway, Step};
use super::{
    Directory, Error, FileName, Handle, Locator, Position, ReplayStart, Segment, SegmentId,
};

const KEPT_BUFFER_BYTES: usize = 8 << 20;

/// A log segment that can be appended to.
pub struct Writable {
    pub(super) segment: Arc<Segment>,
    pub(super) file: Arc<Handle>,
    pub(super) header: Header,
}

impl Writable {
    /// Makes an empty segment, durably.
    pub fn create(directory: &Directory, id: SegmentId, len: u32) -> Result<Self, Error> {
        let header = Header::new(FileName::Segment(id), fastrand::u32(..), len);
        let file = directory.create(FileName::Segment(id))?;
        file.allocate(len.into())?;
        file.write_at(header.as_bytes(), 0)?;
        file.sync()?;
        directory.sync()?;
        Ok(Self {
            segment: Segment::growing(directory, id, &file)?,
            file: Arc::new(file),
            header,
        })
    }
}

pub struct Log {
    open: Writable,
    spare: Option<Writable>,
    frames: Builder,
    /// The last bytes of segments that were ended since the previous batch was taken.
    endings: Vec<Extent>,
    in_flight: Option<Arc<Batch>>,
    idle_buffer: Vec<u8>,
    pace: Pace,
    runway: Runway,
    written: Position,
    written_sequence: u64,
    synced_sequence: u64,
    /// The last frame with records in it, unless a later frame already marks it as synced.
    unmarked_sequence: Option<u64>,
}

impl Log {
    /// Continues a log that is synced up to `offset` of `open`.
    pub(super) fn resume(open: Writable, offset: usize, next_sequence: u64) -> Self {
        Self {
            frames: Builder::new(open.header.salt(), offset, next_sequence),
            written: Position::new(open.segment.id(), offset as u32),
            open,
            spare: None,
            endings: Vec::new(),
            in_flight: None,
            idle_buffer: Vec::new(),
            pace: Pace::default(),
            runway: Runway::default(),
            written_sequence: next_sequence - 1,
            synced_sequence: next_sequence - 1,
            unmarked_sequence: next_sequence.checked_sub(1).filter(|&last| last > 0),
        }
    }

    pub fn segment(&self) -> SegmentId {
        self.open.segment.id()
    }

    /// The length of the open segment, with what is not yet written.
    pub fn offset(&self) -> usize {
        self.frames.end()
    }

    pub fn head(&self) -> Position {
        Position::new(self.segment(), self.offset() as u32)
    }

    /// The end of the last finished batch: the one place that says what is safe to acknowledge.
    pub fn committed(&self) -> Position {
        self.written
    }

    /// Allocated bytes left in the open segment. Past them it grows until it can be ended.
    pub fn room(&self) -> usize {
        self.open.header.extent().saturating_sub(self.offset())
    }

    /// How far the open segment would reach past what is allocated, with `bytes` more.
    #[inline]
    pub fn overrun(&self, bytes: usize) -> u64 {
        (self.offset() + bytes).saturating_sub(self.open.header.extent()) as u64
    }

    /// Whether to move on, so that the next unit is likely to fit in what is allocated.
    #[inline]
    pub fn is_nearly_full(&self) -> bool {
        self.room() < self.open.header.extent() / 64
    }

    pub fn spare_room(&self) -> Option<usize> {
        self.spare.as_ref().map(|spare| spare.header.extent())
    }

    pub fn set_spare(&mut self, spare: Writable) {
        self.spare = Some(spare);
    }

    /// The buffer to append a record to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.unmarked_sequence = Some(self.frames.next_sequence);
        self.frames.body()
    }

    /// Ends a unit of records that is recovered whole or not at all. Frames end only here.
    #[inline]
    pub fn end_unit(&mut self) {
        if self.frames.open_len() >= TARGET_LEN {
            self.close_frame();
        }
    }

    fn close_frame(&mut self) {
        if self.frames.open_len() > 0 {
            self.frames.close(Kind::Whole, self.synced_sequence);
        }
    }

    /// Whether an empty frame would tell recovery that all records so far were synced, and so
    /// that a fault in the last of them is damage rather than a torn write.
    pub fn needs_mark(&self) -> bool {
        self.unmarked_sequence
            .is_some_and(|last| last <= self.synced_sequence)
    }

    pub fn mark_synced(&mut self) {
        if self.needs_mark() {
            self.frames.close(Kind::Whole, self.synced_sequence);
            self.unmarked_sequence = None;
        }
    }

    /// Where replay would begin to find what comes next, if the open segment has no frames yet.
    pub fn replay_start(&self) -> Option<ReplayStart> {
        let start = ReplayStart {
            segment: self.segment(),
            sequence: self.frames.next_sequence,
        };
        (self.offset() == header::LEN).then_some(start)
    }

    /// Ends the open segment, between units, if the next is ready. Returns the ended segment's
    /// length and the new segment.
    pub fn roll(&mut self) -> Option<(usize, Arc<Segment>)> {
        let next = self.spare.take()?;
        self.close_frame();
        self.frames.close(Kind::End, self.synced_sequence);
        let len = self.offset();
        let ending = self.take_extent();
        self.endings.push(ending);
        self.frames = Builder::new(next.header.salt(), header::LEN, self.frames.next_sequence);
        self.open = next;
        self.runway = Runway::default();
        Some((len, self.open.segment.clone()))
    }

    /// The bytes of an entry that are not yet known to be in its segment's file.
    pub fn staged(&self, segment: SegmentId, locator: &Locator) -> Option<&[u8]> {
        let in_flight = self.in_flight.iter().flat_map(|batch| batch.extents());
        let extents = in_flight
            .chain(&self.endings)
            .map(|e| (e.segment, e.offset, &e.bytes));
        let range = locator.payload();
        extents
            .chain([(self.segment(), self.frames.offset, &self.frames.bytes)])
            .filter(|(id, offset, _)| *id == segment && *offset <= range.start)
            .find_map(|(_, offset, bytes)| bytes.get(range.start - offset..range.end - offset))
    }

    /// Bytes that wait for a batch.
    pub fn backlog_bytes(&self) -> usize {
        self.frames.bytes.len()
            + self
                .endings
                .iter()
                .map(|ending| ending.bytes.len())
                .sum::<usize>()
    }

    /// Takes all that has gathered, between units. Unless `sync`, the batch is only written.
    pub fn take_batch(&mut self, sync: bool) -> Option<Arc<Batch>> {
        if self.in_flight.is_some() || self.backlog_bytes() == 0 {
            return None;
        }
        self.close_frame();
        self.pace.note_size(self.backlog_bytes());
        let runway = match sync && self.pace.are_batches_small() {
            true => (self.runway).extend(self.offset(), self.open.header.extent(), &self.pace),
            false => Step::default(),
        };
        self.in_flight = Some(Arc::new(Batch {
            is_quick: self.endings.is_empty() && self.pace.is_quick(self.backlog_bytes()),
            is_disk_slow: self.pace.is_disk_slow(),
            time: OnceLock::new(),
            took_reserve: false.into(),
            runway,
            end: self.head(),
            last_sequence: self.frames.next_sequence - 1,
            endings: std::mem::take(&mut self.endings),
            last: self.take_extent(),
            directory: self.open.segment.directory.clone(),
            sync,
        }));
        self.in_flight.clone()
    }

    fn take_extent(&mut self) -> Extent {
        let (offset, bytes) = self.frames.take(std::mem::take(&mut self.idle_buffer));
        Extent {
            segment: self.segment(),
            file: self.open.file.clone(),
            offset,
            bytes,
        }
    }

    /// Takes back a batch that was written without error.
    pub fn finish(&mut self, batch: Arc<Batch>) {
        self.in_flight = None;
        self.written = batch.end;
        self.written_sequence = batch.last_sequence;
        self.pace.note_time(batch.len_bytes(), batch.time());
        if batch.sync {
            self.synced(batch.last_sequence);
        }
        if let Some(Batch {
            last: Extent { mut bytes, .. },
            ..
        }) = Arc::into_inner(batch)
            && bytes.capacity() <= KEPT_BUFFER_BYTES
        {
            bytes.clear();
            self.idle_buffer = bytes;
        }
    }

    /// A sync of what batches have written without one. Earlier segments need none.
    pub fn sync_job(&self) -> Option<SyncJob> {
        let in_flight = self.in_flight.iter().flat_map(|batch| &batch.endings);
        let file = in_flight
            .chain(&self.endings)
            .next()
            .map_or(&self.open.file, |e| &e.file);
        (self.synced_sequence < self.written_sequence).then(|| SyncJob {
            file: file.clone(),
            sequence: self.written_sequence,
        })
    }

    /// Notes the outcome of [`SyncJob::run`].
    pub fn synced(&mut self, sequence: u64) {
        self.synced_sequence = self.synced_sequence.max(sequence);
    }

    /// The numbers of the last frame that was begun and of the last that is synced.
    pub fn sequences(&self) -> (u64, u64) {
        (
            self.frames.next_sequence - u64::from(self.frames.open_len() == 0),
            self.synced_sequence,
        )
    }
}

pub struct SyncJob {
    file: Arc<Handle>,
    sequence: u64,
}

impl SyncJob {
    /// Returns the number of the last frame that is now synced.
    pub fn run(self) -> Result<u64, Error> {
        self.file.sync().map(|()| self.sequence)
    }
}
