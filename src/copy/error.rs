//! Why a key, or the whole run, failed. The texts are for the person running the copy.

use std::fmt;

use crate::remote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{side}: {}", .cause.to_string().replace(char::is_control, " "))]
    Server { side: Side, cause: remote::Error },
    #[error("the source and the target are the same database of the same server")]
    SameDatabase,
    #[error("it changed at the source while it was being copied")]
    Changed,
    #[error("the target has a different key of this name; delete it there to have it copied")]
    Foreign,
    #[error("it was changed at the target after it was copied; delete it there to start over")]
    ChangedAtTarget,
    #[error(
        "the source has restarted and no longer has what was copied, so the copy was kept; \
         delete it at the target if it is not wanted"
    )]
    LostAtSource,
    #[error("the copy differs from the source in its {0}")]
    Differs(&'static str),
    #[error("keys of type {0} are not supported")]
    Unsupported(String),
    #[error("copied without {0}")]
    Without(String),
}

impl Error {
    /// Whether a connection is beyond use.
    pub(super) fn ends_the_run(&self) -> bool {
        matches!(self, Self::Server { cause, .. } if !matches!(cause, remote::Error::Refused(_)))
    }
}

impl Side {
    pub(super) fn blame(self, cause: remote::Error) -> Error {
        const GONE: [&str; 3] = ["ERR no such key", "NOGROUP", "WRONGTYPE"];
        match &cause {
            remote::Error::Refused(text)
                if self == Self::Source && GONE.iter().any(|start| text.starts_with(start)) =>
            {
                Error::Changed
            }
            _ => Error::Server { side: self, cause },
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Target => "target",
        })
    }
}
