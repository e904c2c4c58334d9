//! The segmented write-ahead log and the other files of a data directory.
//!
//! This layer stores, syncs, checks and maps bytes. It does not know what a record means.
//! docs/storage.md gives the formats byte by byte.

mod appender;
mod batch;
mod directory;
mod disk;
mod error;
pub mod frame;
pub mod header;
mod index;
mod indexing;
mod map;
mod recovery;
mod runway;
mod segment;
mod sequential;
pub mod stop;

pub use appender::{Log, SyncJob, Writable};
pub use batch::Batch;
pub use directory::{Directory, FileName, Handle};
pub use disk::{Disk, File, OsDisk, Space, list_names};
pub use error::{Damage, Error};
pub use index::{EntryScanner, Locator, ShelfStart};
pub use map::Map;
pub use recovery::{Recovered, has_frames, recover, written_len};
pub use runway::Warming;
pub use segment::{Segment, SegmentId, Segments};
pub use sequential::{SequentialReader, SequentialWriter};

use serde::{Deserialize, Serialize};

/// A byte in the log. Later bytes have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    pub fn new(segment: SegmentId, offset: u32) -> Self {
        Self(u64::from(segment.number()) << 32 | u64::from(offset))
    }
}

/// Where replay begins: always at the first frame of a segment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReplayStart {
    pub segment: SegmentId,
    pub sequence: u64,
}

impl ReplayStart {
    pub const ORIGIN: Self = Self {
        segment: SegmentId::log(1),
        sequence: 1,
    };
}
