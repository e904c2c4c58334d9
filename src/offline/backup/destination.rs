//! The directory that a backup goes to, which holds a whole copy at every moment.
//!
//! New files gather in a folder, while the previous copy stands. Renaming the folder commits the
//! new one. Its files then move into place, and if that is interrupted, the next broker, repair or
//! backup moves the rest.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::BackupError;
use crate::log::{Directory, Error, FileName, SegmentId, list_names};
use crate::offline::open_to_write;

const INCOMING: &str = "backup-incoming";
const ARRIVED: &str = "backup-arrived";
/// Holds the source's path, and marks a directory as one that a backup may overwrite.
const MARKER: &str = "backup-of";

pub struct Destination<'a> {
    root: &'a Path,
    pub directory: Directory,
}

impl<'a> Destination<'a> {
    fn lock(root: &'a Path) -> Result<Self, Error> {
        let directory = open_to_write(root)?;
        let destination = Self { root, directory };
        if is_half_installed(root) {
            destination.install()?;
        }
        Ok(destination)
    }

    /// Takes a directory with no data, or an earlier backup of `source`.
    pub fn claim(source: &Path, root: &'a Path) -> Result<Self, BackupError> {
        let destination = Self::lock(root)?;
        let origin = source
            .canonicalize()
            .map_err(Error::io("resolve", source))?;
        let (marker, origin) = (root.join(MARKER), origin.as_os_str().as_bytes());
        if destination.directory.list()?.is_empty() {
            fs::write(&marker, origin)
                .and_then(|()| fs::File::open(&marker)?.sync_all())
                .map_err(Error::io("write", &marker))?;
            destination.directory.sync()?;
        } else if !fs::read(&marker).is_ok_and(|marked| marked == origin) {
            return Err(BackupError::Occupied(root.into(), source.into()));
        }
        Ok(destination)
    }

    /// An empty folder for the new files.
    pub fn begin(&self) -> Result<Directory, Error> {
        self.abandon()?;
        open_to_write(&self.root.join(INCOMING))
    }

    pub fn abandon(&self) -> Result<(), Error> {
        let folder = self.root.join(INCOMING);
        match fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(Error::io("remove", &folder)),
        }
    }

    /// Switches to the new files, which must be synced, and keeps only the `needed` segments.
    pub fn commit(&self, needed: &BTreeSet<SegmentId>) -> Result<(), Error> {
        let incoming = self.root.join(INCOMING);
        fs::rename(&incoming, self.root.join(ARRIVED)).map_err(Error::io("rename", &incoming))?;
        self.install()?;
        for name in self.directory.list()? {
            match name {
                FileName::Segment(id) | FileName::Index(id) if needed.contains(&id) => {}
                FileName::Checkpoint | FileName::Stopped => {}
                _ => self.directory.remove(name)?,
            }
        }
        self.directory.sync()
    }

    fn install(&self) -> Result<(), Error> {
        let folder = self.root.join(ARRIVED);
        // The commit must be durable before any old file is replaced.
        self.directory.sync()?;
        for name in list_names(&folder).map_err(Error::io("list", &folder))? {
            let path = self.root.join(&name);
            fs::rename(folder.join(name), &path).map_err(Error::io("create", &path))?;
        }
        self.directory.sync()?;
        fs::remove_dir(&folder).map_err(Error::io("remove", &folder))
    }
}

/// Whether a backup was interrupted while it moved its files into place.
pub fn is_half_installed(root: &Path) -> bool {
    root.join(ARRIVED).is_dir()
}

/// Readies a directory that a backup may have been interrupted in, and leaves any other alone.
/// One whose first backup never arrived is refused, as a broker would start empty on it.
pub fn finish_backup(root: &Path) -> Result<(), BackupError> {
    let is_destination = [MARKER, INCOMING, ARRIVED].map(|name| root.join(name).exists());
    if is_destination.contains(&true) && Destination::lock(root)?.directory.list()?.is_empty() {
        return Err(BackupError::Unfinished(root.into()));
    }
    Ok(())
}
