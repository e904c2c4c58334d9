//! The 32 bytes that open every file. The magic, version and checksum never move, so that any
//! release can tell a newer format from damage.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Error, FileName, Handle};

pub const FORMAT_VERSION: u32 = 1;
pub const LEN: usize = size_of::<Header>();
const MAGIC: [u8; 8] = *b"MILLRACE";

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    magic: [u8; 8],
    version: U32,
    kind: [u8; 4],
    segment: U32,
    salt: U32,
    extent: U32,
    crc: U32,
}

impl Header {
    pub fn new(name: FileName, salt: u32, extent: u32) -> Self {
        let (kind, segment) = identity(name);
        let mut header = Self {
            magic: MAGIC,
            version: FORMAT_VERSION.into(),
            kind,
            segment: segment.into(),
            salt: salt.into(),
            extent: extent.into(),
            crc: 0.into(),
        };
        header.crc = header.checksum().into();
        header
    }

    /// Reads the header of `file`, whose content is `bytes`, and checks that it is file `name`.
    pub fn read(file: &Handle, bytes: &[u8], name: FileName) -> Result<Self, Error> {
        let (header, _) = Self::read_from_prefix(bytes).map_err(|_| file.cut_short(bytes.len()))?;
        if header.magic != MAGIC || header.crc != header.checksum() {
            Err(file.damage(0))
        } else if header.version != FORMAT_VERSION {
            Err(file.newer_version(header.version.get()))
        } else if (header.kind, header.segment.get()) != identity(name) {
            Err(file.damage(0))
        } else {
            Ok(header)
        }
    }

    /// Seeds the file's checksums, so that neither a payload nor another file can pass for a frame.
    pub fn salt(&self) -> u32 {
        self.salt.get()
    }

    /// For a log segment, the bytes allocated; for an index, the number of locators.
    pub fn extent(&self) -> usize {
        self.extent.get() as usize
    }

    fn checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..LEN - 4])
    }
}

fn identity(name: FileName) -> ([u8; 4], u32) {
    match name {
        FileName::Segment(id) => (*b"SEGM", id.bits()),
        FileName::Index(id) => (*b"INDX", id.bits()),
        FileName::Stopped => (*b"STOP", 0),
        _ => (*b"CKPT", 0),
    }
}
