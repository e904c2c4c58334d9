//! Makes an index from its segment.
//!
//! Fresh memory is slow to touch, so locators are gathered in blocks that are never copied, and
//! written out through a small buffer.

use foldhash::HashMap;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::frame::{Frame, Kind, checksum};
use super::header::{self, Header};
use super::index::PAGE;
use super::{Directory, Error, FileName, Locator, Map, SegmentId, ShelfStart};

const BLOCK_LOCATORS: usize = 2048;
const WRITE_BYTES: usize = 64 * PAGE;

pub(super) struct Contents {
    salt: u32,
    /// Blocks of locators with their shelves, in the order of the index. None is empty.
    blocks: Vec<(u64, Vec<Locator>)>,
    segment_crcs: Vec<U32>,
}

impl Contents {
    /// Checks every frame of `segment` on the way.
    pub fn scan(
        directory: &Directory,
        id: SegmentId,
        segment: &[u8],
        salt: u32,
    ) -> Result<Self, Error> {
        let mut filling: HashMap<u64, Vec<Locator>> = HashMap::default();
        let (mut blocks, mut segment_crcs) = (Vec::new(), Vec::new());
        let mut add = |shelf, locator| {
            let block = filling.entry(shelf).or_default();
            if block.len() == BLOCK_LOCATORS {
                let empty = Vec::with_capacity(BLOCK_LOCATORS);
                blocks.push((shelf, std::mem::replace(block, empty)));
            }
            block.push(locator);
        };
        let (mut offset, mut has_ended) = (header::LEN, false);
        while !has_ended {
            let damage = || directory.damage(FileName::Segment(id), offset);
            let frame = Frame::read(segment, salt, offset).ok_or_else(damage)?;
            (directory.scan)(frame.body, frame.body_offset(), &mut add).ok_or_else(damage)?;
            (offset, has_ended) = (frame.end(), frame.kind == Kind::End);
            // Page by page behind the frames, while the bytes are still in the cache.
            let summed = match has_ended {
                true => segment.len(),
                false => offset / PAGE * PAGE,
            };
            segment_crcs.extend(page_crcs(&segment[segment_crcs.len() * PAGE..summed], salt));
        }
        blocks.extend(filling);
        blocks.sort_by_key(|(shelf, _)| *shelf);
        Ok(Self {
            salt,
            blocks,
            segment_crcs,
        })
    }

    pub fn locator_count(&self) -> usize {
        self.blocks.iter().map(|(_, block)| block.len()).sum()
    }

    pub fn shelf_starts(&self) -> Vec<ShelfStart> {
        let (mut starts, mut slot) = (Vec::new(), 0);
        for (shelf, block) in &self.blocks {
            starts.push(ShelfStart {
                shelf: *shelf,
                ordinal: block[0].ordinal(),
                slot,
            });
            slot += block.len() as u32;
        }
        starts.dedup_by_key(|start| start.shelf);
        starts
    }

    /// An index that cannot be written is kept in memory: on a full disk, starting, reading and
    /// reclaiming all need one.
    pub fn store(&self, directory: &Directory, id: SegmentId) -> Result<Map, Error> {
        let name = FileName::Index(id);
        let stored = directory.create(name).and_then(|file| {
            let len = self.encode(name, |piece, offset| file.write_at(piece, offset))?;
            file.map(len)
        });
        stored.or_else(|error| {
            tracing::warn!("keeping an index in memory: {error}");
            // What is left of the file is only wasted space, and the next start replaces it.
            let _ = directory.remove(name);
            let mut bytes = Vec::new();
            self.encode(name, |piece, _| {
                bytes.extend_from_slice(piece);
                Ok(())
            })?;
            Map::anonymous(&bytes).map_err(|_| error)
        })
    }

    /// Passes each piece of the file to `write`, with its offset, and returns the file's length.
    fn encode(
        &self,
        name: FileName,
        mut write: impl FnMut(&[u8], usize) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let header = Header::new(name, self.salt, self.locator_count() as u32);
        let (mut piece, mut offset, mut crcs) = (header.as_bytes().to_vec(), 0, Vec::new());
        for (_, block) in &self.blocks {
            piece.extend_from_slice(block.as_bytes());
            if let Some(whole) = piece.get(..WRITE_BYTES) {
                crcs.extend(page_crcs(whole, self.salt));
                write(whole, offset)?;
                piece.drain(..WRITE_BYTES);
                offset += WRITE_BYTES;
            }
        }
        crcs.extend(page_crcs(&piece, self.salt));
        piece.extend_from_slice(crcs.as_bytes());
        piece.extend_from_slice(self.segment_crcs.as_bytes());
        write(&piece, offset)?;
        Ok(offset + piece.len())
    }
}

fn page_crcs(bytes: &[u8], salt: u32) -> impl Iterator<Item = U32> {
    bytes
        .chunks(PAGE)
        .map(move |page| checksum(salt, page).into())
}
