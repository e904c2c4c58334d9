//! Mapped segments, which payloads are served from.
//!
//! A log segment is *open* until its index is written, and *sealed* from then on. A pack holds
//! entries that compaction copied out of other segments, and is born sealed.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::header::{self, Header};
use super::index::Index;
use super::{Damage, Directory, Error, FileName, Handle, Locator, Map, ShelfStart, frame};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId(u32);

impl SegmentId {
    const PACK: u32 = 1 << 31;
    pub(super) const MAX_NUMBER: u32 = Self::PACK - 1;

    pub const fn log(number: u32) -> Self {
        Self(number)
    }

    pub const fn pack(number: u32) -> Self {
        Self(number | Self::PACK)
    }

    pub fn is_pack(self) -> bool {
        self.0 & Self::PACK != 0
    }

    pub fn number(self) -> u32 {
        self.0 & Self::MAX_NUMBER
    }

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub(super) fn bits(self) -> u32 {
        self.0
    }
}

impl fmt::Display for SegmentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:08}.{}",
            self.number(),
            if self.is_pack() { "pack" } else { "log" }
        )
    }
}

pub struct Segment {
    id: SegmentId,
    pub(super) directory: Directory,
    map: Map,
    sealed: Option<Sealed>,
}

struct Sealed {
    salt: u32,
    index: Index,
    /// What a full scan found, once a page has failed its checksum.
    diagnosis: OnceLock<Diagnosis>,
}

enum Diagnosis {
    /// The index was at fault, and this is its replacement.
    Rebuilt(Index),
    /// These bytes of the segment are lost. The frames around them can still be served.
    Damaged(Vec<Range<usize>>),
}

impl Segment {
    /// Maps a segment that may still grow, at the greatest length that it can reach.
    pub(super) fn growing(
        directory: &Directory,
        id: SegmentId,
        file: &Handle,
    ) -> Result<Arc<Self>, Error> {
        let map = file.map(u32::MAX as usize)?;
        Ok(Arc::new(Self {
            id,
            directory: directory.clone(),
            map,
            sealed: None,
        }))
    }

    /// Indexes a finished segment of `len` bytes, and gives back the space that it did not use.
    pub fn seal(
        directory: &Directory,
        id: SegmentId,
        len: usize,
    ) -> Result<(Arc<Self>, Vec<ShelfStart>), Error> {
        let (file, map, salt) = map_finished(directory, id, len)?;
        let (index, starts) = Index::write(directory, id, map.all(), salt)?;
        file.truncate(len)?;
        Ok((Self::with_index(directory, id, map, salt, index), starts))
    }

    /// Opens a segment that was sealed before, rebuilding its index if that is missing or bad.
    pub fn open_sealed(
        directory: &Directory,
        id: SegmentId,
        len: usize,
    ) -> Result<Arc<Self>, Error> {
        let (_, map, salt) = map_finished(directory, id, len)?;
        let index = Index::open(directory, id, len, salt)
            .or_else(|_| rebuild_index(directory, id, map.all(), salt))?;
        Ok(Self::with_index(directory, id, map, salt, index))
    }

    fn with_index(
        directory: &Directory,
        id: SegmentId,
        map: Map,
        salt: u32,
        index: Index,
    ) -> Arc<Self> {
        let sealed = Some(Sealed {
            salt,
            index,
            diagnosis: OnceLock::new(),
        });
        Arc::new(Self {
            id,
            directory: directory.clone(),
            map,
            sealed,
        })
    }

    pub fn id(&self) -> SegmentId {
        self.id
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed.is_some()
    }

    /// The lengths of a sealed segment and of its index.
    pub fn sealed_lens(&self) -> Option<(usize, usize)> {
        self.sealed
            .as_ref()
            .map(|sealed| (self.map.all().len(), sealed.index.len()))
    }

    pub fn is_known_damaged(&self) -> bool {
        let diagnosis = self
            .sealed
            .as_ref()
            .and_then(|sealed| sealed.diagnosis.get());
        matches!(diagnosis, Some(Diagnosis::Damaged(_)))
    }

    pub fn locators(&self, slots: Range<usize>) -> Result<&[Locator], Damage> {
        let found = self.sealed.as_ref().and_then(|sealed| {
            sealed
                .index
                .locators(slots.clone())
                .or_else(|| match self.diagnose(sealed) {
                    Diagnosis::Rebuilt(index) => index.locators(slots.clone()),
                    Diagnosis::Damaged(_) => None,
                })
        });
        found.ok_or_else(|| self.index_damage(slots.start))
    }

    pub fn index_damage(&self, slot: usize) -> Damage {
        self.directory.damage(
            FileName::Index(self.id),
            header::LEN + slot * size_of::<Locator>(),
        )
    }

    /// An entry's bytes, which must have been written. Those of an open segment were checked by
    /// replay or written by this process.
    #[inline]
    pub fn payload(&self, locator: &Locator) -> Result<&[u8], Damage> {
        let range = locator.payload();
        let found = match &self.sealed {
            None => self.map.get(range.clone()),
            Some(sealed) => (sealed.index.payload(self.map.all(), range.clone()))
                .or_else(|| self.payload_after_mismatch(sealed, range.clone())),
        };
        found.ok_or_else(|| {
            self.directory
                .damage(FileName::Segment(self.id), range.start)
        })
    }

    #[cold]
    fn payload_after_mismatch(&self, sealed: &Sealed, range: Range<usize>) -> Option<&[u8]> {
        match self.diagnose(sealed) {
            Diagnosis::Rebuilt(index) => index.payload(self.map.all(), range),
            Diagnosis::Damaged(gaps) => {
                let next_gap = gaps.get(gaps.partition_point(|gap| gap.end <= range.start));
                let intact = next_gap.is_none_or(|gap| gap.start >= range.end);
                self.map.get(range).filter(|_| intact)
            }
        }
    }

    #[cold]
    fn diagnose<'a>(&self, sealed: &'a Sealed) -> &'a Diagnosis {
        sealed.diagnosis.get_or_init(|| {
            match rebuild_index(&self.directory, self.id, self.map.all(), sealed.salt) {
                Ok(index) => Diagnosis::Rebuilt(index),
                Err(error) => {
                    tracing::error!("reads that meet the damage will fail: {error}");
                    Diagnosis::Damaged(frame::gaps(self.map.all(), sealed.salt))
                }
            }
        })
    }

    pub fn is_resident(&self, bytes: Range<usize>) -> bool {
        self.map.is_resident(bytes)
    }
}

fn map_finished(
    directory: &Directory,
    id: SegmentId,
    len: usize,
) -> Result<(Handle, Map, u32), Error> {
    let file = directory.open(FileName::Segment(id))?;
    let size = file.size()?;
    if size < len {
        return Err(file.cut_short(size));
    }
    let map = file.map(len)?;
    let salt = Header::read(&file, map.all(), FileName::Segment(id))?.salt();
    Ok((file, map, salt))
}

fn rebuild_index(
    directory: &Directory,
    id: SegmentId,
    bytes: &[u8],
    salt: u32,
) -> Result<Index, Error> {
    let (index, _) = Index::write(directory, id, bytes, salt)?;
    tracing::warn!("rebuilt {}", directory.path(FileName::Index(id)).display());
    Ok(index)
}

/// The segments in use. A reader that clones one keeps it readable after it is reclaimed.
#[derive(Clone)]
pub struct Segments {
    directory: Directory,
    by_id: BTreeMap<SegmentId, Arc<Segment>>,
}

impl Segments {
    pub fn new(directory: &Directory) -> Self {
        Self {
            directory: directory.clone(),
            by_id: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn get(&self, id: SegmentId) -> Result<&Arc<Segment>, Damage> {
        self.by_id.get(&id).ok_or_else(|| self.inconsistency())
    }

    /// The error for a live entry that is in no segment, which only a checkpoint can claim.
    pub fn inconsistency(&self) -> Damage {
        self.directory.damage(FileName::Checkpoint, 0)
    }

    /// Only these segments.
    pub fn subset(&self, ids: impl Iterator<Item = SegmentId>) -> Self {
        let by_id = ids
            .filter_map(|id| Some((id, self.by_id.get(&id)?.clone())))
            .collect();
        Self {
            directory: self.directory.clone(),
            by_id,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.by_id.values()
    }

    pub fn insert(&mut self, segment: Arc<Segment>) -> Option<Arc<Segment>> {
        self.by_id.insert(segment.id, segment)
    }

    pub fn remove(&mut self, id: SegmentId) -> Option<Arc<Segment>> {
        self.by_id.remove(&id)
    }
}
