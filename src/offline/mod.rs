//! Work on a data directory from outside the broker: checking, repairing and backing up.
//!
//! A [`Survey`] reads everything, changes nothing, and holds the state that can be saved. `check`
//! prints it and `repair` writes it, so the two cannot disagree about what is lost.

mod backup;
mod checkpoint;
mod findings;
mod read_only;
mod repair;
mod replay;
mod scan;
mod sectors;
mod shelving;
mod survey;

pub use backup::{BackupError, Copied, backup, finish_backup};
pub use findings::{Finding, Loss};
pub use repair::repair;
pub use survey::{Survey, survey};

use std::path::Path;
use std::sync::Arc;

use crate::log::{Directory, Error, OsDisk};
use crate::state::scan_entries;
use read_only::ReadOnlyDisk;

/// Opens a data directory so that nothing can be written, and keeps brokers out of it.
pub fn open_to_read(root: &Path) -> Result<Directory, Error> {
    let disk = ReadOnlyDisk::open(root)?;
    disk.lock()?;
    Ok(Directory::new(Arc::new(disk), scan_entries))
}

fn open_unlocked(root: &Path) -> Result<Directory, Error> {
    Ok(Directory::new(
        Arc::new(ReadOnlyDisk::open(root)?),
        scan_entries,
    ))
}

fn open_to_write(root: &Path) -> Result<Directory, Error> {
    Ok(Directory::new(Arc::new(OsDisk::lock(root)?), scan_entries))
}
