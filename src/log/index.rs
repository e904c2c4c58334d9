//! Index files: a sealed segment's locators, grouped by shelf, with a checksum for each page of
//! the locators and of the segment.
//!
//! An index is a pure function of its segment, so it is never synced and can always be rebuilt.
//! Pages are checked on first use, which keeps start-up independent of the backlog's size.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::frame::checksum;
use super::header::{self, Header};
use super::indexing::Contents;
use super::{Directory, Error, FileName, Map, SegmentId};

pub(super) const PAGE: usize = 4096;

/// Where one entry's payload lies in a segment.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Locator {
    id: [U64; 2],
    ordinal: U64,
    offset: U32,
    len: U32,
}

impl Locator {
    pub fn new(id: [u64; 2], ordinal: u64, payload: Range<usize>) -> Self {
        Self {
            id: id.map(U64::new),
            ordinal: ordinal.into(),
            offset: (payload.start as u32).into(),
            len: (payload.len() as u32).into(),
        }
    }

    pub fn id(&self) -> [u64; 2] {
        self.id.map(U64::get)
    }

    pub fn ordinal(&self) -> u64 {
        self.ordinal.get()
    }

    pub fn payload(&self) -> Range<usize> {
        let start = self.offset.get() as usize;
        start..start + self.len.get() as usize
    }
}

/// Reports each entry in a frame's body, which begins at the given offset, with the number of
/// its shelf (the sequence of entries that it belongs to). `None` if the body makes no sense.
pub type EntryScanner = fn(&[u8], usize, &mut dyn FnMut(u64, Locator)) -> Option<()>;

/// Where a shelf's locators begin in an index.
#[derive(Clone, Copy, Debug)]
pub struct ShelfStart {
    pub shelf: u64,
    pub ordinal: u64,
    pub slot: u32,
}

pub(super) struct Index {
    map: Map,
    salt: u32,
    locators: Pages,
    segment: Pages,
}

impl Index {
    /// Checks every frame of `segment`, and writes its index.
    pub fn write(
        directory: &Directory,
        id: SegmentId,
        segment: &[u8],
        salt: u32,
    ) -> Result<(Self, Vec<ShelfStart>), Error> {
        let contents = Contents::scan(directory, id, segment, salt)?;
        let map = contents.store(directory, id)?;
        let index = Self::new(map, contents.locator_count(), segment.len(), salt);
        Ok((index, contents.shelf_starts()))
    }

    pub fn open(
        directory: &Directory,
        id: SegmentId,
        segment_len: usize,
        salt: u32,
    ) -> Result<Self, Error> {
        let file = directory.open(FileName::Index(id))?;
        let map = file.map_all()?;
        let header = Header::read(&file, map.all(), FileName::Index(id))?;
        if header.salt() != salt || map.all().len() != Self::file_len(header.extent(), segment_len)
        {
            return Err(file.damage(0));
        }
        Ok(Self::new(map, header.extent(), segment_len, salt))
    }

    fn new(map: Map, count: usize, segment_len: usize, salt: u32) -> Self {
        let locators_end = slot_offset(count);
        Self {
            map,
            salt,
            locators: Pages::new(locators_end, locators_end),
            segment: Pages::new(segment_len, locators_end + crcs_len(locators_end)),
        }
    }

    fn file_len(count: usize, segment_len: usize) -> usize {
        slot_offset(count) + crcs_len(slot_offset(count)) + crcs_len(segment_len)
    }

    pub fn len(&self) -> usize {
        self.map.all().len()
    }

    pub fn locators(&self, slots: Range<usize>) -> Option<&[Locator]> {
        let bytes = self.checked(&self.locators, self.map.all(), slot_range(slots))?;
        <[Locator]>::ref_from_bytes(bytes).ok()
    }

    pub fn payload<'a>(&self, segment: &'a [u8], range: Range<usize>) -> Option<&'a [u8]> {
        self.checked(&self.segment, segment, range)
    }

    #[inline]
    fn checked<'a>(&self, pages: &Pages, file: &'a [u8], range: Range<usize>) -> Option<&'a [u8]> {
        let file = file.get(..pages.len)?;
        let bytes = file.get(range.clone())?;
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let (word, bit) = (&pages.verified[page / 64], 1 << (page % 64));
            if word.load(Relaxed) & bit == 0 {
                let stored = self
                    .map
                    .all()
                    .get(pages.crcs_at + page * 4..)?
                    .first_chunk()?;
                let content = &file[page * PAGE..file.len().min((page + 1) * PAGE)];
                if checksum(self.salt, content) != u32::from_le_bytes(*stored) {
                    return None;
                }
                word.fetch_or(bit, Relaxed);
            }
        }
        Some(bytes)
    }
}

/// A stretch of bytes whose page checksums are in the index file.
struct Pages {
    len: usize,
    crcs_at: usize,
    verified: Box<[AtomicU64]>,
}

impl Pages {
    fn new(len: usize, crcs_at: usize) -> Self {
        let verified = (0..len.div_ceil(PAGE * 64))
            .map(|_| AtomicU64::new(0))
            .collect();
        Self {
            len,
            crcs_at,
            verified,
        }
    }
}

fn crcs_len(len: usize) -> usize {
    len.div_ceil(PAGE) * 4
}

fn slot_offset(slot: usize) -> usize {
    header::LEN + slot * size_of::<Locator>()
}

fn slot_range(slots: Range<usize>) -> Range<usize> {
    slot_offset(slots.start)..slot_offset(slots.end)
}
