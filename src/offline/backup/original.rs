//! Reads files that a broker may be writing, shortening or deleting.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fs, io};

use crate::engine::checkpoint::{ItemReader, Manifest};
use crate::log::frame::{self, Frame, Kind};
use crate::log::header::{self, Header};
use crate::log::{Directory, Error, FileName, Handle, SequentialReader};
use crate::offline::sectors;

/// A file that is held open, to be read and not mapped.
pub struct Original {
    pub handle: Handle,
    file: fs::File,
    path: PathBuf,
}

impl Original {
    pub fn open(directory: &Directory, name: FileName) -> Result<Self, Error> {
        let path = directory.path(name);
        // In this order, a file that vanishes at any moment is reported as missing.
        let (file, handle) = (fs::File::open(&path), directory.open(name)?);
        Ok(Self {
            file: file.map_err(Error::io("open", &path))?,
            handle,
            path,
        })
    }

    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let size = self
            .file
            .metadata()
            .map_err(Error::io("measure", &self.path))?;
        let mut bytes = vec![0; size.len() as usize];
        let lost = sectors::read(&self.file, &mut bytes).map_err(Error::io("read", &self.path))?;
        match lost.first() {
            Some(lost) => Err(self.handle.damage(lost.start)),
            None => Ok(bytes),
        }
    }

    pub fn copy_to(&self, copy: &Handle, len: usize) -> Result<(), Error> {
        let mut buffer = Vec::new();
        sectors::chunks(len).try_for_each(|chunk| {
            buffer.resize(chunk.len(), 0);
            match self.file.read_exact_at(&mut buffer, chunk.start as u64) {
                Ok(()) => copy.write_at(&buffer, chunk.start),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Err(self.handle.cut_short(self.handle.size()?))
                }
                // The slower read names a lost sector.
                Err(error) => self.read().and(Err(Error::io("read", &self.path)(error))),
            }
        })
    }

    pub fn sample(&self, offset: usize) -> Option<[u8; header::LEN]> {
        let mut sample = [0; _];
        self.file.read_exact_at(&mut sample, offset as u64).ok()?;
        Some(sample)
    }

    /// Whether anything stands where the first frame goes.
    pub fn has_begun(&self) -> bool {
        self.sample(header::LEN).is_some_and(|head| head != [0; _])
    }
}

/// The frames at the start of a file that follow each other with no gap.
pub struct Prefix {
    pub header: Header,
    pub len: usize,
    pub last_sequence: Option<u64>,
    pub is_ended: bool,
}

impl Prefix {
    pub fn of(original: &Original, bytes: &[u8], name: FileName) -> Result<Self, Error> {
        let header = Header::read(&original.handle, bytes, name)?;
        let read = |offset| Frame::read(bytes, header.salt(), offset);
        let last = std::iter::successors(read(header::LEN), |frame| read(frame.end())).last();
        Ok(Self {
            header,
            len: last.map_or(header::LEN, |frame| frame.end()),
            last_sequence: last.map(|frame| frame.sequence),
            is_ended: last.is_some_and(|frame| frame.kind == Kind::End),
        })
    }

    /// Whether the rest of the file shows that the next frame had been written.
    pub fn is_overtaken(&self, bytes: &[u8]) -> bool {
        let mut later = frame::intact(bytes, self.header.salt(), self.len);
        let marks_next = |frame: Frame| match self.last_sequence {
            Some(last) => frame.synced_through > last,
            None => frame.synced_through.saturating_add(1) >= frame.sequence,
        };
        bytes.len() < self.header.extent() || later.any(marks_next)
    }
}

pub struct Checkpoint {
    pub bytes: Vec<u8>,
    pub manifest: Manifest,
}

impl Checkpoint {
    pub fn read(directory: &Directory) -> Result<Self, Error> {
        let original = Original::open(directory, FileName::Checkpoint)?;
        let bytes = original.read()?;
        let intact = Prefix::of(&original, &bytes, FileName::Checkpoint)?;
        let manifest = ItemReader::new(SequentialReader::new(&bytes, &intact.header)).manifest();
        let manifest = manifest.filter(|_| intact.is_ended);
        Ok(Self {
            manifest: manifest.ok_or_else(|| original.handle.damage(intact.len))?,
            bytes,
        })
    }
}
