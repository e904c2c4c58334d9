//! Files that are written once, from start to end: checkpoints and packs.

use std::time::{Duration, Instant};

use zerocopy::IntoBytes;

use super::frame::{Builder, Frame, Kind, TARGET_LEN};
use super::header::{self, Header};
use super::{Directory, Error, FileName, Handle};

const WRITE_BYTES: usize = 64 << 10;
/// Syncing in steps keeps the log's own syncs from queueing behind one long write-back.
/// A step is one write for each of these that the disk's quickest sync has taken, so that a slow
/// disk does not spend all its time on syncs.
const SYNC_TIME_PER_WRITE: Duration = Duration::from_micros(500);
const MAX_WRITES_PER_SYNC: u128 = 64;

pub struct SequentialWriter {
    file: Handle,
    frames: Builder,
    synced_bytes: usize,
    quickest_sync: Option<Duration>,
}

impl SequentialWriter {
    /// No frame that ends inside an item is shorter.
    pub const PARTIAL_FRAME_LEN: usize = 64 << 10;

    pub fn create(directory: &Directory, name: FileName) -> Result<Self, Error> {
        let salt = fastrand::u32(..);
        let mut frames = Builder::new(salt, 0, 1);
        frames
            .bytes
            .extend_from_slice(Header::new(name, salt, 0).as_bytes());
        Ok(Self {
            file: directory.create(name)?,
            frames,
            synced_bytes: 0,
            quickest_sync: None,
        })
    }

    /// The buffer that the current item is appended to.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.frames.body()
    }

    pub fn end_item(&mut self) -> Result<(), Error> {
        self.close_frame_over(TARGET_LEN, Kind::Whole)
    }

    /// Makes the next item begin a frame.
    pub fn end_frame(&mut self) -> Result<(), Error> {
        self.close_frame_over(1, Kind::Whole)
    }

    /// Lets the current item run on into another frame, so that a huge one needs no huge buffer.
    pub fn continue_item(&mut self) -> Result<(), Error> {
        self.close_frame_over(Self::PARTIAL_FRAME_LEN, Kind::Partial)
    }

    /// Ends and syncs the file, and returns its length.
    #[track_caller]
    pub fn finish(mut self) -> Result<usize, Error> {
        self.frames.close(Kind::End, 0);
        self.write()?;
        self.file.sync()?;
        Ok(self.frames.end())
    }

    fn close_frame_over(&mut self, len: usize, kind: Kind) -> Result<(), Error> {
        if self.frames.open_len() < len {
            return Ok(());
        }
        self.frames.close(kind, 0);
        if self.frames.bytes.len() >= WRITE_BYTES {
            self.write()?;
        }
        let writes =
            self.quickest_sync.unwrap_or_default().as_micros() / SYNC_TIME_PER_WRITE.as_micros();
        if self.frames.offset - self.synced_bytes
            >= writes.clamp(1, MAX_WRITES_PER_SYNC) as usize * WRITE_BYTES
        {
            let began = Instant::now();
            self.file.sync()?;
            self.quickest_sync = Some(
                began
                    .elapsed()
                    .min(self.quickest_sync.unwrap_or(Duration::MAX)),
            );
            self.synced_bytes = self.frames.offset;
        }
        Ok(())
    }

    fn write(&mut self) -> Result<(), Error> {
        self.file.write_at(&self.frames.bytes, self.frames.offset)?;
        self.frames.offset = self.frames.end();
        self.frames.bytes.clear();
        Ok(())
    }
}

/// Gives the bodies of a file's frames, up to the last or to one that is not intact.
pub struct SequentialReader<'a> {
    file: &'a [u8],
    salt: u32,
    frame_offset: usize,
    next_offset: Option<usize>,
}

impl<'a> SequentialReader<'a> {
    pub fn new(file: &'a [u8], header: &Header) -> Self {
        let start = header::LEN;
        Self {
            file,
            salt: header.salt(),
            frame_offset: start,
            next_offset: Some(start),
        }
    }

    /// Where the frame that was last read, or last failed, begins.
    pub fn offset(&self) -> usize {
        self.frame_offset
    }

    /// Whether the file's last frame has been read.
    pub fn is_finished(&self) -> bool {
        self.next_offset.is_none()
    }
}

impl<'a> Iterator for SequentialReader<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.frame_offset = self.next_offset?;
        let frame = Frame::read(self.file, self.salt, self.frame_offset)?;
        self.next_offset = (frame.kind != Kind::End).then_some(frame.end());
        Some(frame.body)
    }
}
