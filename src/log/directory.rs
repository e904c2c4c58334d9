//! The files of a data directory by name, with errors that say which file failed.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::{Damage, Disk, EntryScanner, Error, File, Map, SegmentId, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileName {
    Segment(SegmentId),
    Index(SegmentId),
    /// Bytes that start-up set aside from the end of a segment.
    Torn(SegmentId),
    Checkpoint,
    /// A checkpoint that is still being written.
    NextCheckpoint,
    /// Space held back for when the disk fills.
    Reserve,
    /// See [`super::stop`].
    Stopped,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let number = name
            .split('.')
            .next()?
            .parse()
            .ok()
            .filter(|&n| n <= SegmentId::MAX_NUMBER);
        let ids = number
            .into_iter()
            .flat_map(|n| [SegmentId::log(n), SegmentId::pack(n)]);
        ids.flat_map(|id| [Self::Segment(id), Self::Index(id), Self::Torn(id)])
            .chain([Self::Checkpoint, Self::NextCheckpoint])
            .chain([Self::Reserve, Self::Stopped])
            .find(|candidate| candidate.to_string() == name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Segment(id) => write!(f, "{id}"),
            Self::Index(id) => write!(f, "{id}.index"),
            Self::Torn(id) => write!(f, "{id}.torn"),
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::NextCheckpoint => f.write_str("checkpoint.next"),
            Self::Reserve => f.write_str("reserve"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

#[derive(Clone)]
pub struct Directory {
    disk: Arc<dyn Disk>,
    pub(super) scan: EntryScanner,
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, scan: EntryScanner) -> Self {
        Self { disk, scan }
    }

    pub fn path(&self, name: FileName) -> PathBuf {
        self.disk.root().join(name.to_string())
    }

    pub fn damage(&self, name: FileName, offset: usize) -> Damage {
        Damage {
            path: self.path(name),
            offset: offset as u64,
        }
    }

    /// Our files, in order. Anything else in the directory is left alone.
    pub fn list(&self) -> Result<Vec<FileName>, Error> {
        let names = self
            .disk
            .list()
            .map_err(Error::io("list", self.disk.root()))?;
        let mut names: Vec<_> = names
            .iter()
            .filter_map(|name| FileName::parse(name))
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    pub fn create(&self, name: FileName) -> Result<Handle, Error> {
        let path = self.path(name);
        let file = self
            .disk
            .create(&name.to_string())
            .map_err(Error::io("create", &path))?;
        Ok(Handle::new(path, file))
    }

    pub fn open(&self, name: FileName) -> Result<Handle, Error> {
        let path = self.path(name);
        match self.disk.open(&name.to_string()) {
            Ok(file) => Ok(Handle::new(path, file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::Missing(path)),
            Err(error) => Err(Error::io("open", &path)(error)),
        }
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<(), Error> {
        let renamed = self.disk.rename(&from.to_string(), &to.to_string());
        renamed.map_err(Error::io("rename", &self.path(from)))
    }

    pub fn remove(&self, name: FileName) -> Result<(), Error> {
        self.disk
            .remove(&name.to_string())
            .map_err(Error::io("remove", &self.path(name)))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<(), Error> {
        self.disk
            .sync()
            .map_err(Error::io("sync", self.disk.root()))
    }

    pub fn space(&self) -> Result<Space, Error> {
        self.disk
            .space()
            .map_err(Error::io("measure the free space of", self.disk.root()))
    }
}

/// An open file that knows its path.
pub struct Handle {
    path: PathBuf,
    file: Box<dyn File>,
    /// The kernel tells only one sync of a failure, so syncs take turns and remember it.
    sync_failure: Mutex<Option<io::ErrorKind>>,
}

impl Handle {
    fn new(path: PathBuf, file: Box<dyn File>) -> Self {
        Self {
            path,
            file,
            sync_failure: Mutex::default(),
        }
    }

    pub fn damage(&self, offset: usize) -> Error {
        Damage {
            path: self.path.clone(),
            offset: offset as u64,
        }
        .into()
    }

    pub fn cut_short(&self, len: usize) -> Error {
        Error::CutShort {
            path: self.path.clone(),
            len: len as u64,
        }
    }

    pub(super) fn newer_version(&self, found: u32) -> Error {
        Error::Version {
            path: self.path.clone(),
            found,
        }
    }

    pub fn write_at(&self, bytes: &[u8], offset: usize) -> Result<(), Error> {
        self.file
            .write_at(bytes, offset as u64)
            .map_err(Error::io("write", &self.path))
    }

    pub fn allocate(&self, len: u64) -> Result<(), Error> {
        self.file
            .allocate(len)
            .map_err(Error::io("allocate", &self.path))
    }

    pub fn truncate(&self, len: usize) -> Result<(), Error> {
        self.file
            .truncate(len as u64)
            .map_err(Error::io("truncate", &self.path))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<(), Error> {
        let mut failure = self.sync_failure.lock();
        let outcome = match *failure {
            Some(kind) => Err(kind.into()),
            None => self.file.sync(),
        };
        *failure = outcome.as_ref().err().map(io::Error::kind);
        outcome.map_err(Error::io("sync", &self.path))
    }

    pub fn size(&self) -> Result<usize, Error> {
        Ok(self.file.size().map_err(Error::io("measure", &self.path))? as usize)
    }

    pub fn map(&self, len: usize) -> Result<Map, Error> {
        self.file.map(len).map_err(Error::io("map", &self.path))
    }

    pub(super) fn warm(&self, bytes: Range<usize>) {
        self.file.warm(bytes);
    }

    pub(super) fn start_write_back(&self, bytes: Range<usize>) {
        self.file.start_write_back(bytes);
    }

    pub fn map_all(&self) -> Result<Map, Error> {
        self.map(self.size()?)
    }
}
