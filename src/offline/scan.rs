//! Reads what is intact in one file, stepping over damage.

use std::collections::BTreeMap;
use std::ops::Range;

use super::findings::Finding;
use crate::log::frame::{self, Frame, Kind};
use crate::log::header::{self, Header};
use crate::log::{Directory, Error, FileName, Locator, Map};
use crate::state::scan_entries;
use crate::state::stream::Shelf;

/// How many of the first frames may propose the salt of a file whose header is lost.
const SALT_CANDIDATES: usize = 16;

pub struct Scan {
    map: Map,
    pub header: Option<Header>,
    salt: u32,
}

impl Scan {
    /// `None` if the file is missing. A newer format is an error, never damage.
    pub fn open(directory: &Directory, name: FileName) -> Result<Option<Self>, Error> {
        let file = match directory.open(name) {
            Err(Error::Missing(_)) => return Ok(None),
            opened => opened?,
        };
        let map = file.map_all()?;
        let header = match Header::read(&file, map.all(), name) {
            Err(error @ Error::Version { .. }) => return Err(error),
            read => read.ok(),
        };
        let salt = header.map_or_else(|| likeliest_salt(map.all()), |header| header.salt());
        Ok(Some(Self { map, header, salt }))
    }

    pub fn bytes(&self) -> &[u8] {
        self.map.all()
    }

    /// What the device could not read. Those bytes are zeros here.
    pub fn unreadable(&self, name: FileName) -> impl Iterator<Item = Finding> {
        Finding::unreadable(name, &self.map)
    }

    /// Whether there are only zeros from here on.
    pub fn is_blank_from(&self, offset: usize) -> bool {
        let rest = self.bytes().get(offset..).unwrap_or_default();
        crate::log::written_len(rest) == 0
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        frame::intact(self.bytes(), self.salt, header::LEN)
    }

    /// The intact frames of a segment that begin before `end` and hold nothing but records.
    pub fn record_frames(&self, end: usize) -> impl Iterator<Item = Frame<'_>> {
        self.frames()
            .take_while(move |frame| frame.offset < end)
            .filter(|frame| scan_entries(frame.body, 0, &mut |_, _| {}).is_some())
    }

    /// The entries of those frames in the order of an index, which numbers their slots.
    pub fn locators(&self, end: usize) -> BTreeMap<Shelf, Vec<Locator>> {
        let mut shelves = BTreeMap::<_, Vec<_>>::new();
        for frame in self.record_frames(end) {
            scan_entries(frame.body, frame.body_offset(), &mut |shelf, locator| {
                shelves.entry(Shelf(shelf)).or_default().push(locator);
            });
        }
        shelves
    }

    /// The stretches that neither the header nor `frames` account for, up to the last of them.
    pub fn gaps(&self, frames: &[Frame]) -> Vec<Range<usize>> {
        let mut expected = self.header.map_or(0, |_| header::LEN);
        let before_each = frames
            .iter()
            .map(|frame| std::mem::replace(&mut expected, frame.end())..frame.offset);
        before_each.filter(|gap| !gap.is_empty()).collect()
    }

    /// Where `frames` end.
    pub fn end_of(&self, frames: &[Frame]) -> usize {
        frames
            .last()
            .map_or(self.header.map_or(0, |_| header::LEN), Frame::end)
    }
}

pub fn is_ended(frames: &[Frame]) -> bool {
    frames.last().is_some_and(|frame| frame.kind == Kind::End)
}

/// A payload can look like a frame under some salt, but the file's own accounts for more bytes.
fn likeliest_salt(file: &[u8]) -> u32 {
    let mut salts: Vec<_> = frame::salts(file).take(SALT_CANDIDATES).collect();
    salts.dedup();
    let covered = |&salt: &u32| -> usize {
        let frames = frame::intact(file, salt, header::LEN);
        frames.map(|frame| frame.end() - frame.offset).sum()
    };
    salts.into_iter().max_by_key(covered).unwrap_or_default()
}
