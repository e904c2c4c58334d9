//! Copies a data directory while a broker works in it.
//!
//! A checkpoint, the segments that it names and a prefix of the log after it are a consistent
//! state. An open file stays readable after the broker deletes it, so each round opens all that it
//! needs first, and starts again if the broker was quicker. The source is read and never mapped,
//! because sealing shortens a segment.

mod destination;
mod original;

pub use destination::{finish_backup, is_half_installed};

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::open_unlocked;
use crate::log::header::{self, Header};
use crate::log::{Directory, Error, FileName, Segment, SegmentId, stop};
use destination::Destination;
use original::{Checkpoint, Original, Prefix};

/// Sealed segments held open in one round, which keeps well within any limit on descriptors.
const FILES_PER_ROUND: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Data(#[from] Error),
    #[error("{} holds Millrace data that is not a backup of {}. Choose an empty directory.", .0.display(), .1.display())]
    Occupied(PathBuf, PathBuf),
    #[error("{} is further on than {}, and would lose data. Choose an empty directory.", .0.display(), .1.display())]
    Ahead(PathBuf, PathBuf),
    #[error("{} is a backup of data that {} no longer holds. Choose an empty directory.", .0.display(), .1.display())]
    Diverged(PathBuf, PathBuf),
    #[error("{} holds no data yet: its first backup did not finish. Run `millrace backup` again.", .0.display())]
    Unfinished(PathBuf),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    pub bytes: u64,
    /// Bytes that an earlier run had copied.
    pub reused_bytes: u64,
}

/// Makes `to` a copy with all that was acknowledged when the call began. `bar` counts segments.
pub fn backup(from: &Path, to: &Path, bar: &ProgressBar) -> Result<Copied, BackupError> {
    let source = open_unlocked(from)?;
    let destination = Destination::claim(from, to)?;
    if has_diverged(&source, &destination.directory)? {
        return Err(BackupError::Diverged(to.into(), from.into()));
    }
    let mut backup = Backup {
        staging: destination.begin()?,
        target: &destination.directory,
        source,
        sealed: BTreeSet::new(),
        last_sequence: 0,
        copied: Copied::default(),
        bar,
    };
    let staged = backup
        .stage()
        .map_err(BackupError::from)
        .and_then(
            |needed| match stop::read(backup.target)? > backup.last_sequence {
                true => Err(BackupError::Ahead(to.into(), from.into())),
                false => Ok(needed),
            },
        );
    destination.commit(&staged.inspect_err(|_| _ = destination.abandon())?)?;
    Ok(backup.copied)
}

/// Whether both have written to a log segment of one number, and not to the same one. That is what
/// a source looks like after it was emptied, or restored from an older copy.
fn has_diverged(source: &Directory, copy: &Directory) -> Result<bool, Error> {
    let salt = |directory, name| {
        let file = Original::open(directory, name).ok()?;
        let header = Header::read(&file.handle, &file.sample(0)?, name).ok()?;
        file.has_begun().then(|| header.salt())
    };
    Ok(copy.list()?.into_iter().any(|name| {
        matches!(name, FileName::Segment(id) if !id.is_pack())
            && (salt(source, name).zip(salt(copy, name))).is_some_and(|(one, other)| one != other)
    }))
}

struct Backup<'a> {
    source: Directory,
    target: &'a Directory,
    staging: Directory,
    /// Sealed segments that the target or the staging folder has.
    sealed: BTreeSet<SegmentId>,
    /// The last frame of the log that the copy has.
    last_sequence: u64,
    copied: Copied,
    bar: &'a ProgressBar,
}

impl Backup<'_> {
    /// Stages what the target lacks, and returns the segments of the copy.
    fn stage(&mut self) -> Result<BTreeSet<SegmentId>, Error> {
        loop {
            let checkpoint = Checkpoint::read(&self.source)?;
            match self.round(&checkpoint) {
                Ok(Some(needed)) => return Ok(needed),
                Ok(None) => {}
                Err(Error::Missing(_))
                    if Checkpoint::read(&self.source)?.bytes != checkpoint.bytes => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` if there was more to copy than one round takes.
    fn round(&mut self, checkpoint: &Checkpoint) -> Result<Option<BTreeSet<SegmentId>>, Error> {
        let (start, segments) = (checkpoint.manifest.start, &checkpoint.manifest.segments);
        let lacking: Vec<_> = segments
            .iter()
            .filter(|(id, _)| !self.sealed.contains(id))
            .collect();
        self.bar
            .set_length(self.bar.position() + lacking.len() as u64);
        let open = |id| Original::open(&self.source, FileName::Segment(id));
        let sealed = lacking
            .iter()
            .take(FILES_PER_ROUND)
            .map(|&&(id, len)| Ok((id, len, open(id)?)));
        let sealed = sealed.collect::<Result<Vec<_>, Error>>()?;
        // Read first, so that the tail must reach it.
        let stopped = stop::read(&self.source)?;
        let mut tail = BTreeMap::new();
        for name in self.source.list()? {
            if let FileName::Segment(id) = name
                && !id.is_pack()
                && id >= start.segment
            {
                tail.insert(id, open(id)?);
            }
        }

        for (id, len, original) in sealed {
            self.copy_sealed(id, len, &original)?;
            self.sealed.insert(id);
            self.bar.inc(1);
        }
        if lacking.len() > FILES_PER_ROUND {
            return Ok(None);
        }
        self.last_sequence = start.sequence.saturating_sub(1);
        let mut needed = self.copy_tail(start.segment, &tail, stopped)?;
        needed.extend(segments.iter().map(|&(id, _)| id));
        self.write(FileName::Checkpoint, &checkpoint.bytes, 0)?;
        stop::write(&self.staging, self.last_sequence)?;
        Ok(Some(needed))
    }

    fn copy_sealed(&mut self, id: SegmentId, len: usize, original: &Original) -> Result<(), Error> {
        let name = FileName::Segment(id);
        if self.reuse(name, original, len) && self.is_sealed_in_target(id, len) {
            // An earlier round may have staged it while it was still open.
            return self.staging.remove(name);
        }
        let copy = self.staging.create(name)?;
        original.copy_to(&copy, len)?;
        self.copied.bytes += len as u64;
        // Sealing checks every frame.
        match Segment::seal(&self.staging, id, len) {
            Err(Error::Damaged(damage)) => Err(original.handle.damage(damage.offset as usize)),
            sealed => sealed.and_then(|_| copy.sync()),
        }
    }

    /// Rebuilds the index if need be. Nothing is mapped that has not just been read.
    fn is_sealed_in_target(&self, id: SegmentId, len: usize) -> bool {
        let open = |name| Original::open(self.target, name);
        let has_index = open(FileName::Index(id)).is_ok_and(|index| index.sample(0).is_some());
        let can_rebuild = || {
            open(FileName::Segment(id)).is_ok_and(|copy| copy.read().is_ok())
                && self.target.remove(FileName::Index(id)).is_ok()
        };
        (has_index || can_rebuild()) && Segment::open_sealed(self.target, id, len).is_ok()
    }

    fn copy_tail(
        &mut self,
        mut id: SegmentId,
        tail: &BTreeMap<SegmentId, Original>,
        stopped: u64,
    ) -> Result<BTreeSet<SegmentId>, Error> {
        let mut needed = BTreeSet::new();
        loop {
            let name = FileName::Segment(id);
            needed.insert(id);
            let Some(original) = tail.get(&id) else {
                // It is newer than this round, so the copy can end where it begins.
                let late = Original::open(&self.source, name)?;
                let bytes = late.read()?;
                let header = Header::read(&late.handle, &bytes, name)?;
                self.write(name, &bytes[..header::LEN], header.extent())?;
                return Ok(needed);
            };
            let mut bytes = original.read()?;
            let mut intact = Prefix::of(original, &bytes, name)?;
            // A write in progress can look like damage, but not twice in the same place.
            let has_successor = tail.get(&id.next()).is_some_and(Original::has_begun);
            if !intact.is_ended && (intact.is_overtaken(&bytes) || has_successor) {
                let earlier_len = intact.len;
                bytes = original.read()?;
                intact = Prefix::of(original, &bytes, name)?;
                if intact.len == earlier_len {
                    return Err(original.handle.damage(intact.len));
                }
            }
            self.last_sequence = intact.last_sequence.unwrap_or(self.last_sequence);
            if !intact.is_ended && self.last_sequence < stopped {
                return Err(original.handle.damage(intact.len));
            } else if !intact.is_ended {
                self.write(name, &bytes[..intact.len], intact.header.extent())?;
                return Ok(needed);
            } else if self.reuse(name, original, intact.len) {
                self.staging.remove(name)?;
            } else {
                self.write(name, &bytes[..intact.len], 0)?;
            }
            id = id.next();
        }
    }

    /// Whether the target has this finished segment. The header's salt tells segments apart.
    fn reuse(&mut self, name: FileName, original: &Original, len: usize) -> bool {
        let is_same = Original::open(self.target, name).is_ok_and(|copy| {
            copy.handle.size().is_ok_and(|size| size == len)
                && [0, len.saturating_sub(header::LEN)]
                    .into_iter()
                    .all(|offset| {
                        copy.sample(offset)
                            .is_some_and(|sample| Some(sample) == original.sample(offset))
                    })
        });
        self.copied.reused_bytes += if is_same { len as u64 } else { 0 };
        is_same
    }

    fn write(&mut self, name: FileName, bytes: &[u8], allocated_len: usize) -> Result<(), Error> {
        let file = self.staging.create(name)?;
        if allocated_len > 0 {
            file.allocate(allocated_len as u64)?;
        }
        file.write_at(bytes, 0)?;
        self.copied.bytes += bytes.len() as u64;
        file.sync()
    }
}
