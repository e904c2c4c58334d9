//! The checkpoint: all of the state but payloads and locators, as of the start of a segment.
//!
//! It is a manifest, one item for each key, and the manifest again in the last frame, so that
//! `repair` can use the keys wherever the damage is. It replaces the previous one by a rename.

use std::io;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::de::read::{BorrowReader, Reader};
use bincode::de::{BorrowDecode, DecoderImpl};
use bincode::error::DecodeError;
use bincode::serde::BorrowCompat;
use serde::{Deserialize, Serialize};

use crate::log::header::Header;
use crate::log::{
    Directory, Error, FileName, ReplayStart, SegmentId, SequentialReader, SequentialWriter,
};
use crate::state::stream::{Shelf, Stream};
use crate::state::{Object, Snapshot, State};

const FORMAT: Configuration<LittleEndian, Varint, Limit<{ 1 << 40 }>> =
    bincode::config::standard().with_limit();

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub start: ReplayStart,
    pub next_shelf: Shelf,
    /// The segments before `start` that hold live entries, and the packs, with their lengths.
    pub segments: Vec<(SegmentId, usize)>,
    pub key_count: u64,
}

/// Writes a checkpoint and makes it the durable one. Returns its length.
pub fn write(
    directory: &Directory,
    snapshot: &Snapshot,
    start: ReplayStart,
    segments: Vec<(SegmentId, usize)>,
) -> Result<usize, Error> {
    let key_count = snapshot.objects().count() as u64;
    let mut items = Items {
        file: SequentialWriter::create(directory, FileName::NextCheckpoint)?,
        error: None,
    };
    let manifest = Manifest {
        start,
        next_shelf: snapshot.next_shelf,
        segments,
        key_count,
    };
    items.push(&manifest)?;
    items.file.end_frame()?;
    snapshot.objects().try_for_each(|item| items.push(&item))?;
    items.file.end_frame()?;
    items.encode(&manifest)?;
    let len = items.file.finish()?;
    directory.rename(FileName::NextCheckpoint, FileName::Checkpoint)?;
    directory.sync()?;
    Ok(len)
}

/// The manifest, the state, and the checkpoint's length.
pub fn read(directory: &Directory) -> Result<(Manifest, State, usize), Error> {
    let file = directory.open(FileName::Checkpoint)?;
    let map = file.map_all()?;
    let header = Header::read(&file, map.all(), FileName::Checkpoint)?;
    let mut frames = SequentialReader::new(map.all(), &header);
    let mut items = ItemReader::new(&mut frames);
    let loaded = items.manifest().and_then(|manifest| {
        let mut state = State::starting_at(manifest.next_shelf);
        for _ in 0..manifest.key_count {
            let (db, object) = items.object()?;
            state.restore(db, object);
        }
        items.manifest()?;
        let is_whole = items.rest().is_empty();
        is_whole.then_some((manifest, state, map.all().len()))
    });
    let loaded = loaded.filter(|_| frames.is_finished());
    loaded.ok_or_else(|| file.damage(frames.offset()))
}

/// Reads items from the bodies of frames.
///
/// A string of bytes is one write, so it lies within a frame and is borrowed from there. Nothing
/// is allocated for a length that is only claimed.
pub struct ItemReader<'a, Bodies> {
    body: &'a [u8],
    bodies: Bodies,
}

impl<'a, Bodies: Iterator<Item = &'a [u8]>> ItemReader<'a, Bodies> {
    pub fn new(bodies: Bodies) -> Self {
        Self { body: &[], bodies }
    }

    pub fn manifest(&mut self) -> Option<Manifest> {
        self.item().filter(|Manifest { start, .. }| {
            !start.segment.is_pack() && start.sequence <= u64::MAX / 2
        })
    }

    /// A key, with its database.
    pub fn object(&mut self) -> Option<(u8, Object)> {
        self.item().filter(|(_, object): &(u8, Object)| {
            object.value.as_stream().is_none_or(Stream::is_plausible)
        })
    }

    fn item<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let item = BorrowCompat::borrow_decode(&mut DecoderImpl::new(self, FORMAT, ()));
        item.ok().map(|BorrowCompat(item)| item)
    }

    /// What is left of this frame, or else of the next that is not empty.
    #[inline]
    fn rest(&mut self) -> &mut &'a [u8] {
        if self.body.is_empty() {
            self.body = self.bodies.find(|it| !it.is_empty()).unwrap_or_default();
        }
        &mut self.body
    }
}

impl<'a, Bodies: Iterator<Item = &'a [u8]>> Reader for ItemReader<'a, Bodies> {
    #[inline]
    fn read(&mut self, bytes: &mut [u8]) -> Result<(), DecodeError> {
        bytes.copy_from_slice((&mut *self).take_bytes(bytes.len())?);
        Ok(())
    }
}

impl<'a, Bodies: Iterator<Item = &'a [u8]>> BorrowReader<'a> for &mut ItemReader<'a, Bodies> {
    #[inline]
    fn take_bytes(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let taken = self.rest().split_off(..len);
        taken.ok_or(DecodeError::UnexpectedEnd { additional: len })
    }
}

struct Items {
    file: SequentialWriter,
    /// The file's own error, which the encoder has no way to carry.
    error: Option<Error>,
}

impl Items {
    fn push(&mut self, item: &impl Serialize) -> Result<(), Error> {
        self.encode(item)?;
        self.file.end_item()
    }

    fn encode(&mut self, item: &impl Serialize) -> Result<(), Error> {
        if let Err(error) = bincode::serde::encode_into_std_write(item, self, FORMAT) {
            let failed = || Error::Io {
                action: "encode",
                path: "the checkpoint".into(),
                source: io::Error::other(error),
            };
            return Err(self.error.take().unwrap_or_else(failed));
        }
        Ok(())
    }
}

/// Never splits a write between frames: [`ItemReader`] depends on that.
impl io::Write for Items {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.error = self.file.continue_item().err();
        if self.error.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        self.file.buffer().extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
