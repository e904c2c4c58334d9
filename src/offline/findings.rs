//! What a survey has to tell, in words for the operator.

use std::fmt;
use std::ops::Range;

use indicatif::HumanCount;

use super::shelving::Hole;
use crate::log::{FileName, Map};
use crate::state::{EntryId, Name};

/// Something about one file.
#[derive(Debug, thiserror::Error)]
pub enum Finding {
    #[error("{0} is missing")]
    Missing(FileName),
    #[error("{0} is cut short at byte {1}")]
    CutShort(FileName, usize),
    #[error("{0} is damaged from byte {start} to byte {end}", start = .1.start, end = .1.end)]
    Damaged(FileName, Range<usize>),
    #[error("{0} cannot be read from byte {start} to byte {end}", start = .1.start, end = .1.end)]
    Unreadable(FileName, Range<usize>),
    #[error("{0} does not follow on from the log before it, at byte {1}")]
    OutOfSequence(FileName, usize),
    #[error("the checkpoint names entries that its segments do not hold")]
    Inconsistent,
    #[error("{0} ends at byte {1} in a write that was never acknowledged; the broker drops it")]
    Torn(FileName, usize),
    #[error("{0} is missing or damaged; the broker rebuilds it")]
    StaleIndex(FileName),
}

impl Finding {
    pub(super) fn unreadable(name: FileName, file: &Map) -> impl Iterator<Item = Self> {
        let stretches = file.unreadable().iter();
        stretches.map(move |stretch| Self::Unreadable(name, stretch.clone()))
    }

    /// Whether it takes `repair` to put right.
    pub fn is_damage(&self) -> bool {
        !matches!(self, Self::Torn(..) | Self::StaleIndex(_))
    }

    pub(super) fn is_damage_to_segment(&self) -> bool {
        matches!(self, Self::Missing(name) | Self::CutShort(name, _) | Self::Damaged(name, _) if *name != FileName::Checkpoint)
    }
}

/// What the damage costs.
#[derive(Debug)]
pub enum Loss {
    Entries {
        key: Key,
        hole: Hole,
        are_scheduled: bool,
    },
    /// Read from damaged bytes, and so only a hint.
    Suspected {
        key: Key,
        ids: Option<(EntryId, EntryId)>,
    },
    Displaced(Key),
    /// Records of the log's tail.
    Changes,
    /// This many keys of the checkpoint, or all of it.
    Checkpoint(Option<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub db: u8,
    pub name: Name,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\" (database {})", self.name.escape_ascii(), self.db)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Entries {
                key,
                hole,
                are_scheduled,
            } => {
                let what = match (are_scheduled, hole.count) {
                    (false, 1) => "entry",
                    (false, _) => "entries",
                    (true, 1) => "scheduled message",
                    (true, _) => "scheduled messages",
                };
                write!(f, "{key} loses {} {what}", HumanCount(hole.count))?;
                match (hole.after, hole.before) {
                    (Some(after), Some(before)) => write!(f, " after {after} and before {before}"),
                    (Some(after), None) => write!(f, " after {after}"),
                    (None, Some(before)) => write!(f, " before {before}"),
                    (None, None) => f.write_str(", all that it has"),
                }
            }
            Self::Suspected { key, ids } => {
                write!(f, "{key} seems to have had changes in the damaged bytes")?;
                ids.map_or(Ok(()), |(first, last)| {
                    write!(f, ", with entries {first} to {last}")
                })
            }
            Self::Displaced(key) => write!(
                f,
                "{key} is the new name of a stream whose renaming or deletion is lost"
            ),
            Self::Changes => f.write_str(
                "Changes in the damaged part of the log are lost, and cannot all be named: a \
                 stream's newest entries may be missing, and deliveries, acknowledgements and \
                 deletions may be undone",
            ),
            Self::Checkpoint(count) => {
                match count {
                    Some(count) => {
                        write!(f, "Keys lost from the checkpoint: {}.", HumanCount(*count))?
                    }
                    None => f.write_str("The checkpoint cannot be used.")?,
                }
                f.write_str(
                    " Streams are rebuilt from the segments with all their messages, and deleted \
                     ones may return. Groups, policies, expiry times and other types of key \
                     survive only as far as the remaining log tells of them",
                )
            }
        }
    }
}
