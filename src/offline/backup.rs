//! Copies a data directory while a broker works in it.
//!
//! A checkpoint, the segments that it names and a prefix of the log after it are a consistent
//! state. An open file stays readable after the broker deletes it, so each round opens all that it
//! needs first, and starts again if the broker was quicker. The source is read and never mapped,
//! because sealing shortens a segment. New files wait in a folder of their own until all are
//! there, which leaves the previous copy whole if a run fails.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::{failed, open_to_write, open_unlocked, sectors};
use crate::engine::checkpoint::{ItemReader, Manifest};
use crate::log::frame::{self, Frame, Kind};
use crate::log::header::{self, Header};
use crate::log::{Directory, Error, FileName, Handle, Segment, SegmentId, SequentialReader, stop};

const STAGING: &str = "incoming";
/// Holds the source's path, and marks a directory as one that a backup may overwrite.
const MARKER: &str = "backup-of";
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
    let target = open_to_write(to)?;
    claim(from, to, &target)?;
    let newest = |directory| Checkpoint::read(directory).map(|found| found.manifest.start.sequence);
    let reached = newest(&source)?;
    if newest(&target).is_ok_and(|copied| copied > reached) {
        return Err(BackupError::Ahead(to.into(), from.into()));
    }
    let folder = to.join(STAGING);
    let clear = || match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("remove", &folder)),
    };
    clear()?;
    let mut backup = Backup {
        staging: open_to_write(&folder)?,
        source,
        target,
        sealed: BTreeSet::new(),
        last_sequence: 0,
        copied: Copied::default(),
        bar,
    };
    let outcome = backup.stage().and_then(|needed| backup.commit(&needed));
    outcome.and(clear())?;
    Ok(backup.copied)
}

fn claim(from: &Path, to: &Path, target: &Directory) -> Result<(), BackupError> {
    let origin = from.canonicalize().map_err(failed("resolve", from))?;
    let (marker, origin) = (to.join(MARKER), origin.as_os_str().as_bytes());
    if target.list()?.is_empty() {
        let written = fs::write(&marker, origin).and_then(|()| fs::File::open(&marker)?.sync_all());
        written.map_err(failed("write", &marker))?;
        Ok(target.sync()?)
    } else if fs::read(&marker).is_ok_and(|marked| marked == origin) {
        Ok(())
    } else {
        Err(BackupError::Occupied(to.into(), from.into()))
    }
}

struct Backup<'a> {
    source: Directory,
    target: Directory,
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
        let Manifest {
            start, segments, ..
        } = &checkpoint.manifest;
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
        let bytes = original.read()?;
        let intact = Prefix::of(original, &bytes, name)?;
        if !intact.is_ended {
            return Err(original.handle.damage(intact.len));
        }
        self.write(name, &bytes[..intact.len], 0)?;
        Segment::seal(&self.staging, id, len).map(drop)
    }

    /// Rebuilds the index if need be. Nothing is mapped that has not just been read.
    fn is_sealed_in_target(&self, id: SegmentId, len: usize) -> bool {
        let open = |name| Original::open(&self.target, name);
        let has_index = open(FileName::Index(id)).is_ok_and(|index| index.sample(0).is_some());
        let can_rebuild = || {
            open(FileName::Segment(id)).is_ok_and(|copy| copy.read().is_ok())
                && self.target.remove(FileName::Index(id)).is_ok()
        };
        (has_index || can_rebuild()) && Segment::open_sealed(&self.target, id, len).is_ok()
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
            if !intact.is_ended && (intact.is_overtaken(&bytes) || has_begun(tail.get(&id.next())))
            {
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
        let is_same = Original::open(&self.target, name).is_ok_and(|copy| {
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

    /// The segments must be in place before the checkpoint that names them, and the old ones
    /// may go only after it.
    fn commit(&self, needed: &BTreeSet<SegmentId>) -> Result<(), Error> {
        let is_needed = |name| matches!(name, FileName::Segment(id) | FileName::Index(id) if needed.contains(&id));
        let install = |name| {
            let path = self.target.path(name);
            fs::rename(self.staging.path(name), &path).map_err(failed("create", &path))
        };
        self.staging
            .list()?
            .into_iter()
            .filter(|&name| is_needed(name))
            .try_for_each(install)?;
        self.target.sync()?;
        install(FileName::Checkpoint)?;
        self.target.sync()?;
        install(FileName::Stopped)?;
        for name in self.target.list()? {
            if !matches!(name, FileName::Checkpoint | FileName::Stopped) && !is_needed(name) {
                self.target.remove(name)?;
            }
        }
        self.target.sync()
    }
}

fn has_begun(segment: Option<&Original>) -> bool {
    let head = segment.and_then(|segment| segment.sample(header::LEN));
    head.is_some_and(|head| head != [0; _])
}

/// A file that is held open, to be read and not mapped.
struct Original {
    handle: Handle,
    file: fs::File,
    path: PathBuf,
}

impl Original {
    fn open(directory: &Directory, name: FileName) -> Result<Self, Error> {
        let path = directory.path(name);
        // In this order, a file that vanishes at any moment is reported as missing.
        let (file, handle) = (fs::File::open(&path), directory.open(name)?);
        Ok(Self {
            file: file.map_err(failed("open", &path))?,
            handle,
            path,
        })
    }

    fn read(&self) -> Result<Vec<u8>, Error> {
        let size = self
            .file
            .metadata()
            .map_err(failed("measure", &self.path))?;
        let mut bytes = vec![0; size.len() as usize];
        let lost = sectors::read(&self.file, &mut bytes).map_err(failed("read", &self.path))?;
        match lost.first() {
            Some(lost) => Err(self.handle.damage(lost.start)),
            None => Ok(bytes),
        }
    }

    fn sample(&self, offset: usize) -> Option<[u8; header::LEN]> {
        let mut sample = [0; _];
        self.file.read_exact_at(&mut sample, offset as u64).ok()?;
        Some(sample)
    }
}

/// The frames at the start of a file that follow each other with no gap.
struct Prefix {
    header: Header,
    len: usize,
    last_sequence: Option<u64>,
    is_ended: bool,
}

impl Prefix {
    fn of(original: &Original, bytes: &[u8], name: FileName) -> Result<Self, Error> {
        let header = Header::read(&original.handle, bytes, name)?;
        let read = |offset| Frame::read(bytes, header.salt(), offset);
        let last = std::iter::successors(read(header::LEN), |frame| read(frame.end())).last();
        Ok(Self {
            header,
            len: last.map_or(header::LEN, |frame| frame.end()),
            last_sequence: last.map(|frame| frame.sequence),
            is_ended: last.is_some_and(|frame| frame.kind == Kind::End),
        })
    }

    /// Whether the rest of the file shows that the next frame had been written.
    fn is_overtaken(&self, bytes: &[u8]) -> bool {
        let mut later = frame::intact(bytes, self.header.salt(), self.len);
        let marks_next = |frame: Frame| match self.last_sequence {
            Some(last) => frame.synced_through > last,
            None => frame.synced_through.saturating_add(1) >= frame.sequence,
        };
        bytes.len() < self.header.extent() || later.any(marks_next)
    }
}

struct Checkpoint {
    bytes: Vec<u8>,
    manifest: Manifest,
}

impl Checkpoint {
    fn read(directory: &Directory) -> Result<Self, Error> {
        let original = Original::open(directory, FileName::Checkpoint)?;
        let bytes = original.read()?;
        let intact = Prefix::of(&original, &bytes, FileName::Checkpoint)?;
        let manifest = ItemReader::new(SequentialReader::new(&bytes, &intact.header)).manifest();
        let manifest = manifest.filter(|_| intact.is_ended);
        Ok(Self {
            manifest: manifest.ok_or_else(|| original.handle.damage(intact.len))?,
            bytes,
        })
    }
}
