//! Keeps a reserve of disk space, so that a full disk can always be emptied again.
//!
//! Reading in a group, acknowledging and deleting all write to the log, and space comes back only
//! after a checkpoint. So adding data stops while there is still room for those. The reserve is
//! held as a file, where other programs cannot take it, and is let go only while it is being used.

use crate::log::{Directory, Error, FileName, Log};

#[derive(Clone, Copy, Debug, Default)]
pub struct DiskSpace {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// While this is set, nothing may add data.
    pub is_full: bool,
    reserved_bytes: u64,
    segment_bytes: u64,
}

impl DiskSpace {
    fn available_bytes(&self) -> u64 {
        self.free_bytes + self.reserved_bytes
    }

    #[inline]
    pub(super) fn admits_growth(&self, log: &Log, bytes: usize) -> bool {
        !self.is_full && log.overrun(bytes) <= self.free_bytes / 2
    }

    /// The last segment's worth of room is kept for removals.
    #[inline]
    pub(super) fn admits_change(&self, log: &Log, bytes: usize) -> bool {
        let allocated = (log.room() + log.spare_room().unwrap_or(0)) as u64;
        let has_room = allocated + self.available_bytes() >= self.segment_bytes + bytes as u64;
        (has_room || !self.is_full) && log.overrun(bytes) <= self.available_bytes() / 2
    }

    #[inline]
    pub(super) fn admits_removal(&self, log: &Log, bytes: usize) -> bool {
        log.overrun(bytes) <= self.available_bytes() / 4 * 3
    }
}

pub(super) struct SpaceKeeper {
    directory: Directory,
    /// Maintenance last ran out of space. Under a quota, that is the only sign of a full disk.
    pub is_starved: bool,
    pub space: DiskSpace,
}

impl SpaceKeeper {
    pub fn new(directory: &Directory, segment_bytes: u64) -> Result<Self, Error> {
        let total_bytes = directory.space()?.total_bytes;
        Ok(Self {
            directory: directory.clone(),
            is_starved: false,
            space: DiskSpace {
                total_bytes,
                // On a small disk, full-sized segments would make the reserve most of it.
                segment_bytes: segment_bytes.min((total_bytes / 64).max(64 << 10)),
                ..DiskSpace::default()
            },
        })
    }

    pub fn segment_bytes(&self) -> u64 {
        self.space.segment_bytes
    }

    /// How large to make the next segment, which must leave room for a checkpoint.
    pub fn spare_bytes(&self) -> u32 {
        (self.space.free_bytes / 4).clamp(1 << 10, self.segment_bytes()) as u32
    }

    /// Measures the disk, decides whether it is full, and takes as much of the reserve as it can.
    pub fn tend(&mut self, checkpoint_bytes: u64) -> Result<(), Error> {
        self.measure()?;
        let (segment_bytes, available) = (self.segment_bytes(), self.space.available_bytes());
        let needed = 2 * (segment_bytes + checkpoint_bytes);
        // The extra segment keeps the answer from flapping.
        let margin = (2 + u64::from(self.space.is_full)) * segment_bytes;
        self.set_full(self.is_starved || available < needed + margin);
        let wanted = match available > 32 * needed {
            true => segment_bytes / 4 + 2 * checkpoint_bytes,
            false => needed.min(available / 8 * 7),
        };
        if !(wanted..=2 * wanted).contains(&self.space.reserved_bytes) {
            // With some to spare, or each checkpoint of a growing state would resize it.
            match self.reserve(wanted + wanted / 8) {
                Err(error) if error.is_out_of_space() || error.is_out_of_descriptors() => {}
                outcome => outcome?,
            }
            self.measure()?;
        }
        Ok(())
    }

    /// Lets maintenance use the reserve, until the next [`Self::tend`].
    pub fn release_if_full(&mut self) -> Result<(), Error> {
        if self.space.is_full {
            self.directory.remove(FileName::Reserve)?;
            self.measure()?;
        }
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> Result<(), Error> {
        let file = match self.directory.open(FileName::Reserve) {
            Err(Error::Missing(_)) => self.directory.create(FileName::Reserve)?,
            opened => opened?,
        };
        if bytes > self.space.reserved_bytes {
            file.allocate(bytes)
        } else {
            file.truncate(bytes as usize)
        }
    }

    /// Looks at the reserve too, since a write to the log may have taken it.
    fn measure(&mut self) -> Result<(), Error> {
        let reserve = self.directory.open(FileName::Reserve);
        match reserve.and_then(|file| file.size()) {
            Ok(len) => self.space.reserved_bytes = len as u64,
            Err(Error::Missing(_)) => self.space.reserved_bytes = 0,
            Err(error) if error.is_out_of_descriptors() => {}
            Err(error) => return Err(error),
        }
        let measured = self.directory.space()?;
        self.space.free_bytes = measured.free_bytes;
        self.space.total_bytes = measured.total_bytes;
        Ok(())
    }

    fn set_full(&mut self, is_full: bool) {
        match (std::mem::replace(&mut self.space.is_full, is_full), is_full) {
            (false, true) => tracing::warn!(
                "the disk is full: commands that add data are refused until there is room"
            ),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }
}
