//! Keeps a reserve of disk space, so that a full disk can always be emptied again.
//!
//! Reading, acknowledging and deleting all write to the log, and space comes back only after a
//! checkpoint. So adding data stops while there is still room for those. Once space is scarce the
//! reserve is held as a file, where other programs cannot take it.

use crate::log::{Directory, Error, FileName};

#[derive(Clone, Copy, Debug, Default)]
pub struct DiskSpace {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// While this is set, nothing may add data.
    pub is_full: bool,
}

pub(super) struct SpaceKeeper {
    directory: Directory,
    segment_bytes: u64,
    reserved_bytes: u64,
    pub space: DiskSpace,
}

impl SpaceKeeper {
    pub fn new(directory: &Directory, segment_bytes: u64) -> Result<Self, Error> {
        let measured = directory.space()?;
        // On a small disk, full-sized segments would make the reserve most of it.
        let segment_bytes = segment_bytes.min((measured.total_bytes / 64).max(64 << 10));
        let reserved_bytes = directory
            .open(FileName::Reserve)
            .and_then(|file| file.size())
            .unwrap_or(0) as u64;
        let space = DiskSpace {
            free_bytes: measured.free_bytes,
            total_bytes: measured.total_bytes,
            is_full: measured.free_bytes < 2 * segment_bytes,
        };
        Ok(Self {
            directory: directory.clone(),
            segment_bytes,
            reserved_bytes,
            space,
        })
    }

    pub fn segment_bytes(&self) -> u64 {
        self.segment_bytes
    }

    /// How large to make the next segment, which must leave room for a checkpoint.
    pub fn spare_bytes(&self) -> u32 {
        self.segment_bytes
            .min(self.space.free_bytes / 4)
            .max(4 << 10) as u32
    }

    /// Measures the disk, and takes or gives up the reserve.
    pub fn tend(&mut self, checkpoint_bytes: u64) -> Result<(), Error> {
        self.space.free_bytes = self.directory.space()?.free_bytes;
        let wanted = 3 * self.segment_bytes + 2 * checkpoint_bytes;
        let available = self.space.free_bytes + self.reserved_bytes;
        // The extra segment keeps the answer from flapping.
        let margin = (2 + u64::from(self.space.is_full)) * self.segment_bytes;
        if available < wanted + margin {
            return self.declare_full();
        }
        if available > 32 * wanted {
            self.release()?;
        } else if self.reserved_bytes < wanted {
            self.directory.create(FileName::Reserve)?.allocate(wanted)?;
            self.space.free_bytes = available - wanted;
            self.reserved_bytes = wanted;
        }
        if std::mem::take(&mut self.space.is_full) {
            tracing::info!("the disk has room again");
        }
        Ok(())
    }

    pub fn declare_full(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.space.is_full, true) {
            tracing::warn!(
                "the disk is full: commands that add data are refused until there is room"
            );
        }
        self.release()
    }

    fn release(&mut self) -> Result<(), Error> {
        if self.reserved_bytes > 0 {
            self.directory.remove(FileName::Reserve)?;
            self.space.free_bytes += std::mem::take(&mut self.reserved_bytes);
        }
        Ok(())
    }
}
