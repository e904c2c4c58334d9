//! The checkpoint: all of the state but payloads and locators, as of the start of a segment.
//!
//! It is a manifest, one item for each key, and the manifest again in the last frame, so that
//! `repair` can use the keys wherever the damage is. It replaces the previous one by a rename.

use std::io::{self, BufReader};

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::header::Header;
use crate::log::{
    Directory, Error, FileName, ReplayStart, SegmentId, SequentialReader, SequentialWriter,
};
use crate::state::stream::Shelf;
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
    let mut reader = BufReader::new(SequentialReader::new(map.all(), &header));
    let loaded = read_item(&mut reader).and_then(|manifest: Manifest| {
        let mut state = State::starting_at(manifest.next_shelf);
        for _ in 0..manifest.key_count {
            let (db, object): (u8, Object) = read_item(&mut reader)?;
            state.restore(db, object);
        }
        read_item::<Manifest>(&mut reader)?;
        let is_whole = reader.buffer().is_empty() && reader.get_mut().is_finished();
        is_whole.then_some((manifest, state, map.all().len()))
    });
    loaded.ok_or_else(|| file.damage(reader.get_ref().offset()))
}

pub fn read_item<T: DeserializeOwned>(reader: &mut impl io::Read) -> Option<T> {
    bincode::serde::decode_from_std_read(reader, FORMAT).ok()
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
