//! The file system behind a trait, so that tests can cut the power at any step.
//!
//! Syncs track their caller, so that a test can leave out each in turn and see data lost.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Error, Map};

/// One flat directory. Creating, renaming and removing are durable only after `sync`.
pub trait Disk: Send + Sync {
    fn root(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes a new, empty file. An older file of that name is unlinked, never overwritten.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
}

/// An open file. Its bytes and its size are durable only after `sync`.
pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Grows the file with zeros whose space is reserved, so that writes cannot run out of it.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    fn map(&self, len: usize) -> io::Result<Map>;
    /// A hint: brings these bytes into the page cache.
    fn warm(&self, _bytes: Range<usize>) {}
    /// A hint: begins to write these bytes to the disk. The next `sync` reports any failure.
    fn start_write_back(&self, _bytes: Range<usize>) {}
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

/// A directory of the real file system, locked against other processes.
pub struct OsDisk {
    root: PathBuf,
    handle: fs::File,
}

impl OsDisk {
    /// Opens the directory, making it if need be.
    pub fn lock(root: &Path) -> Result<Self, Error> {
        let failed = |action| Error::io(action, root);
        create_durably(root).map_err(failed("create the data directory"))?;
        rustix::fs::access(root, rustix::fs::Access::WRITE_OK)
            .map_err(io::Error::from)
            .map_err(failed("write to the data directory"))?;
        let handle = fs::File::open(root).map_err(failed("open the data directory"))?;
        match handle.try_lock() {
            Ok(()) => Ok(Self {
                root: root.into(),
                handle,
            }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(root.into())),
            Err(TryLockError::Error(source)) => Err(failed("lock the data directory")(source)),
        }
    }
}

impl Drop for OsDisk {
    /// Closing is not enough while a child process that is being started shares the descriptor.
    fn drop(&mut self) {
        let _ = self.handle.unlock();
    }
}

/// A new directory survives a power cut only once its parent is synced.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else {
        return Ok(());
    };
    create_durably(parent)?;
    DirBuilder::new().mode(0o700).create(&path)?;
    fs::File::open(parent)?.sync_all()
}

pub fn list_names(root: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(root)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

impl Disk for OsDisk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self) -> io::Result<Vec<String>> {
        list_names(&self.root)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.remove(name)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(0o600);
        Ok(Box::new(options.open(self.root.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(
            OpenOptions::new()
                .read(true)
                .write(true)
                .open(self.root.join(name))?,
        ))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::remove_file(self.root.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::fstatvfs(&self.handle)?;
        Ok(Space {
            free_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
            total_bytes: stats.f_blocks.saturating_mul(stats.f_frsize),
        })
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, len) {
            // Copy-on-write and network file systems cannot promise space ahead.
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_len(len),
            outcome => Ok(outcome?),
        }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn map(&self, len: usize) -> io::Result<Map> {
        Map::new(self, len)
    }

    /// By reading, since `fadvise` brings in small pages, which are slow to write.
    fn warm(&self, bytes: Range<usize>) {
        let mut scratch = [0; 64 << 10];
        for offset in bytes.step_by(scratch.len()) {
            let _ = self.read_at(&mut scratch, offset as u64);
        }
    }

    #[cfg(target_os = "linux")]
    fn start_write_back(&self, bytes: Range<usize>) {
        super::map::start_write_back(self, bytes);
    }
}
