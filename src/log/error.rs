//! What can go wrong with a data directory, in words for the operator.

use std::io;
use std::path::{Path, PathBuf};

use super::header::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("{} is in use by another Millrace process", .0.display())]
    InUse(PathBuf),
    #[error("{} is missing.{}", .0.display(), advice(.0))]
    Missing(PathBuf),
    #[error("{} is cut short at byte {len}.{}", path.display(), advice(path))]
    CutShort { path: PathBuf, len: u64 },
    #[error("{}, in data that was acknowledged.{}", .0, advice(&.0.path))]
    Damaged(#[from] Damage),
    #[error(
        "{} has format version {found}, and this Millrace reads version {FORMAT_VERSION}. \
         Run a newer Millrace.",
        path.display()
    )]
    Version { path: PathBuf, found: u32 },
}

impl Error {
    /// For `map_err`.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }

    pub fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }

    pub fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Io { source, .. } if matches!(source.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
    }
}

/// Bytes that fail their checksum or make no sense.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{} is damaged at byte {offset}", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub offset: u64,
}

fn advice(file: &Path) -> String {
    let directory = file.parent().unwrap_or(file).display();
    format!(
        "\n       Nothing was changed. Run `millrace check {directory}` to see what is affected."
    )
}
