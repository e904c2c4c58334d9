//! Frames: the checksummed units of segments and checkpoints.
//!
//! The head has a checksum of its own, so that looking for a frame among damaged bytes takes
//! linear time.

use std::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::header;

pub const HEAD_LEN: usize = size_of::<Head>();
/// A frame is closed at the first chance once it is this long. Damage costs a whole frame, and
/// a disk loses this much at a time anyway.
pub(super) const TARGET_LEN: usize = 4096;
const MARKER: [u8; 3] = *b"\xF7MR";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Ends where a record or a checkpoint item ends.
    Whole = 1,
    /// Ends inside a checkpoint item.
    Partial = 2,
    /// The last frame of its file.
    End = 3,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Head {
    marker: [u8; 3],
    kind: u8,
    body_len: U32,
    sequence: U64,
    synced_through: U64,
    body_crc: U32,
    head_crc: U32,
}

impl Head {
    /// Covers the offset too, so that a frame is valid only where it was written.
    fn checksum(&self, salt: u32, offset: usize) -> u32 {
        checksum(salt ^ offset as u32, &self.as_bytes()[..HEAD_LEN - 4])
    }
}

pub(super) fn checksum(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// Bytes on their way to one place in a file, being cut into frames.
pub(super) struct Builder {
    pub bytes: Vec<u8>,
    /// Where `bytes` begin in the file.
    pub offset: usize,
    pub next_sequence: u64,
    salt: u32,
    open_at: Option<usize>,
}

impl Builder {
    pub fn new(salt: u32, offset: usize, next_sequence: u64) -> Self {
        Self {
            bytes: Vec::new(),
            offset,
            next_sequence,
            salt,
            open_at: None,
        }
    }

    pub fn end(&self) -> usize {
        self.offset + self.bytes.len()
    }

    pub fn open_len(&self) -> usize {
        self.open_at.map_or(0, |start| self.bytes.len() - start)
    }

    /// The buffer, ready for more of a frame's body.
    pub fn body(&mut self) -> &mut Vec<u8> {
        if self.open_at.is_none() {
            self.open_at = Some(self.bytes.len());
            self.bytes.extend_from_slice(&[0; HEAD_LEN]);
        }
        &mut self.bytes
    }

    /// Closes the open frame, or writes an empty one.
    pub fn close(&mut self, kind: Kind, synced_through: u64) {
        self.body();
        let start = self.open_at.take().unwrap_or_default();
        let (slot, body) = self.bytes[start..].split_at_mut(HEAD_LEN);
        let mut head = Head {
            marker: MARKER,
            kind: kind as u8,
            body_len: (body.len() as u32).into(),
            sequence: self.next_sequence.into(),
            synced_through: synced_through.into(),
            body_crc: checksum(self.salt, body).into(),
            head_crc: 0.into(),
        };
        head.head_crc = head.checksum(self.salt, self.offset + start).into();
        slot.copy_from_slice(head.as_bytes());
        self.next_sequence += 1;
    }

    /// Hands over the closed frames, with their offset, and carries on in `empty`.
    pub fn take(&mut self, empty: Vec<u8>) -> (usize, Vec<u8>) {
        let offset = self.offset;
        self.offset = self.end();
        (offset, std::mem::replace(&mut self.bytes, empty))
    }
}

/// A frame whose checksums hold.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub kind: Kind,
    pub sequence: u64,
    /// Every frame up to this number was on disk before this one was written.
    pub synced_through: u64,
    pub body: &'a [u8],
    pub offset: usize,
}

impl<'a> Frame<'a> {
    pub fn read(file: &'a [u8], salt: u32, offset: usize) -> Option<Self> {
        let (head, rest) = Head::ref_from_prefix(file.get(offset..)?).ok()?;
        if head.marker != MARKER || head.head_crc != head.checksum(salt, offset) {
            return None;
        }
        let kinds = [Kind::Whole, Kind::Partial, Kind::End];
        let body = rest.get(..head.body_len.get() as usize)?;
        (head.body_crc == checksum(salt, body)).then_some(Self {
            kind: kinds.into_iter().find(|&kind| kind as u8 == head.kind)?,
            sequence: head.sequence.get(),
            synced_through: head.synced_through.get(),
            body,
            offset,
        })
    }

    pub fn body_offset(&self) -> usize {
        self.offset + HEAD_LEN
    }

    pub fn end(&self) -> usize {
        self.body_offset() + self.body.len()
    }
}

/// Every intact frame at or after `offset`, stepping over whatever lies between them.
pub fn intact(file: &[u8], salt: u32, mut offset: usize) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let frame = Frame::read(file, salt, offset).or_else(|| {
            memchr::memmem::find_iter(file.get(offset..)?, &MARKER)
                .find_map(|skipped| Frame::read(file, salt, offset + skipped))
        })?;
        offset = frame.end();
        Some(frame)
    })
}

/// The salts under which something in `file` is an intact frame, for when its header is lost.
/// A CRC can be run backwards, from a head's checksum to its seed.
pub fn salts(file: &[u8]) -> impl Iterator<Item = u32> {
    const POLYNOMIAL: u32 = 0xEDB8_8320;
    let unshift = |state: u32, _| match state >> 31 {
        0 => state << 1,
        _ => (state ^ POLYNOMIAL) << 1 | 1,
    };
    memchr::memmem::find_iter(file, &MARKER).filter_map(move |offset| {
        let (head, _) = Head::ref_from_prefix(&file[offset..]).ok()?;
        let covered = head.as_bytes()[..HEAD_LEN - 4].iter();
        let seed = !covered.rfold(!head.head_crc.get(), |state, &byte| {
            (0..8).fold(state, unshift) ^ u32::from(byte)
        });
        let salt = seed ^ offset as u32;
        Frame::read(file, salt, offset).map(|_| salt)
    })
}

/// The stretches of a finished file that no intact frame accounts for.
pub fn gaps(file: &[u8], salt: u32) -> Vec<Range<usize>> {
    let mut gaps = Vec::new();
    let mut expected = header::LEN;
    for frame in intact(file, salt, header::LEN) {
        gaps.push(expected..frame.offset);
        gaps.pop_if(|gap| gap.start == gap.end);
        expected = frame.end();
    }
    gaps.extend((expected < file.len()).then_some(expected..file.len()));
    gaps
}
