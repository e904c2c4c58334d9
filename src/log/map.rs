//! Read-only memory maps, and a hint to the page cache. The crate's only other `unsafe` is in
//! `command::script::stack`.
//!
//! Slices are sound because bytes are asked for only after they were written, and written bytes
//! are never changed or cut off while mapped. The directory lock keeps other servers out.
#![allow(unsafe_code)]

use std::ops::Range;
use std::{fs, io};

use memmap2::{MmapOptions, MmapRaw};

#[derive(Debug)]
pub struct Map {
    raw: MmapRaw,
    unreadable: Vec<Range<usize>>,
}

impl Map {
    /// Maps `len` bytes, which may reach past the end of a file that is still growing.
    pub fn new(file: &fs::File, len: usize) -> io::Result<Self> {
        Ok(Self {
            raw: MmapOptions::new().len(len).map_raw_read_only(file)?,
            unreadable: Vec::new(),
        })
    }

    /// A copy of `bytes` that no file backs.
    pub fn anonymous(bytes: &[u8]) -> io::Result<Self> {
        Self::filled(bytes.len(), |copy| {
            copy.copy_from_slice(bytes);
            Ok(Vec::new())
        })
    }

    /// The same with what `fill` writes. It returns the stretches that it could not read.
    pub fn filled(
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<Vec<Range<usize>>>,
    ) -> io::Result<Self> {
        let mut map = MmapOptions::new().len(len).map_anon()?;
        Ok(Self {
            unreadable: fill(&mut map)?,
            raw: map.into(),
        })
    }

    pub fn unreadable(&self) -> &[Range<usize>] {
        &self.unreadable
    }

    pub fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        (range.start <= range.end && range.end <= self.raw.len()).then(|| {
            // SAFETY: the range is inside the mapping, and its bytes are stable (see above).
            unsafe { std::slice::from_raw_parts(self.raw.as_ptr().add(range.start), range.len()) }
        })
    }

    /// The whole of a file that was mapped at its own length.
    pub fn all(&self) -> &[u8] {
        self.get(0..self.raw.len()).unwrap_or_default()
    }

    /// Whether the range can be read without waiting for the disk.
    pub fn is_resident(&self, range: Range<usize>) -> bool {
        const PAGES_PER_CALL: usize = 256;
        let page = rustix::param::page_size();
        let end = range.end.min(self.raw.len());
        (range.start / page * page..end)
            .step_by(PAGES_PER_CALL * page)
            .all(|start| {
                let len = (end - start).min(PAGES_PER_CALL * page);
                let mut pages = [0u8; PAGES_PER_CALL];
                // SAFETY: the range is page-aligned and inside the mapping, and `pages` has a byte
                // for each of its pages.
                let status = unsafe {
                    libc::mincore(
                        self.raw.as_mut_ptr().add(start).cast(),
                        len,
                        pages.as_mut_ptr().cast(),
                    )
                };
                status == 0
                    && pages[..len.div_ceil(page)]
                        .iter()
                        .all(|flags| flags & 1 == 1)
            })
    }
}

#[cfg(target_os = "linux")]
pub(super) fn start_write_back(file: &fs::File, bytes: Range<usize>) {
    use std::os::fd::AsRawFd;
    let (offset, len) = (bytes.start as _, bytes.len() as _);
    // SAFETY: the call takes no pointer. It waits for nothing, so it leaves any failure of the
    // disk for the next sync to report.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, len, libc::SYNC_FILE_RANGE_WRITE) };
}
