//! A [`Disk`] that cannot change anything, and so works on a read-only mount or snapshot.
//!
//! A sector that cannot be read ends a process that has it mapped. So a file is read through before
//! it is mapped, and if that fails, its map is a copy.

use std::fs::{self, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::backup::is_half_installed;
use super::sectors;
use crate::log::{Disk, Error, File, FileName, Map, Space};

pub struct ReadOnlyDisk {
    root: PathBuf,
    handle: fs::File,
}

impl ReadOnlyDisk {
    /// Refuses a directory with none of our files, which is most likely the wrong one, and one
    /// that is part old copy and part new.
    pub fn open(root: &Path) -> Result<Self, Error> {
        let opened = fs::File::open(root).and_then(|handle| {
            if is_half_installed(root) {
                return Err(io::Error::other(
                    "a backup has not finished moving its files in. Nothing is lost: run it again, \
                     or run `millrace repair` or a broker on this directory",
                ));
            }
            let disk = Self {
                root: root.into(),
                handle,
            };
            let has_data = disk
                .list()?
                .iter()
                .any(|name| FileName::parse(name).is_some());
            has_data
                .then_some(disk)
                .ok_or_else(|| io::Error::other("it has no Millrace files"))
        });
        opened.map_err(Error::io("open the data directory", root))
    }

    /// Keeps brokers out.
    pub fn lock(&self) -> Result<(), Error> {
        self.handle.try_lock_shared().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(self.root.clone()),
            TryLockError::Error(source) => Error::io("lock the data directory", &self.root)(source),
        })
    }
}

impl Drop for ReadOnlyDisk {
    /// For the same reason as [`crate::log::OsDisk`].
    fn drop(&mut self) {
        let _ = self.handle.unlock();
    }
}

fn refuse<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for ReadOnlyDisk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self) -> io::Result<Vec<String>> {
        crate::log::list_names(&self.root)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(ReadOnlyFile(fs::File::open(
            self.root.join(name),
        )?)))
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn File>> {
        refuse()
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        refuse()
    }

    fn sync(&self) -> io::Result<()> {
        refuse()
    }

    fn space(&self) -> io::Result<Space> {
        refuse()
    }
}

struct ReadOnlyFile(fs::File);

impl File for ReadOnlyFile {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn map(&self, len: usize) -> io::Result<Map> {
        match sectors::is_readable(&self.0, len) {
            true => self.0.map(len),
            false => Map::filled(len, |bytes| sectors::read(&self.0, bytes)),
        }
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        refuse()
    }

    fn allocate(&self, _: u64) -> io::Result<()> {
        refuse()
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        refuse()
    }

    fn sync(&self) -> io::Result<()> {
        refuse()
    }
}
