//! Start-up: replays the log from a checkpoint and decides what its end means.
//!
//! | Found where a frame should be | Meaning | Action |
//! | --- | --- | --- |
//! | Zeros | The end of the log | Start |
//! | Other bytes that nothing later marks as synced | A torn write | Set aside, erase, start |
//! | Anything that a later frame or segment, or the `stopped` file, covers | Damage | Refuse |
//! | The end of a file shorter than was allocated | Cut short | Refuse |
//!
//! Nothing is written until all of that is decided.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::frame::{self, Frame, Kind};
use super::header::{self, Header};
use super::stop;
use super::{Directory, Error, FileName, Handle, Log, ReplayStart, Segment, SegmentId, Writable};

pub struct Recovered {
    pub log: Log,
    /// Every replayed segment. The last is the open one.
    pub segments: Vec<Arc<Segment>>,
    /// The others, with their lengths.
    pub ended: Vec<(SegmentId, usize)>,
}

/// Passes each frame from `start` on to `replay`, which gives `None` if it makes no sense.
pub fn recover(
    directory: &Directory,
    start: ReplayStart,
    mut replay: impl FnMut(SegmentId, Frame) -> Option<()>,
) -> Result<Recovered, Error> {
    let (mut segments, mut ended) = (Vec::new(), Vec::new());
    let ReplayStart {
        segment: mut id,
        mut sequence,
    } = start;
    let mut previous: Option<(Handle, Unsynced)> = None;
    'segments: loop {
        let file = directory.open(FileName::Segment(id))?;
        let map = file.map_all()?;
        let bytes = map.all();
        let header = Header::read(&file, bytes, FileName::Segment(id))?;
        let segment = Segment::growing(directory, id, &file)?;
        segments.push(segment.clone());

        let mut offset = header::LEN;
        let mut unsynced = Unsynced::default();
        while let Some(frame) = Frame::read(bytes, header.salt(), offset) {
            let replayed = (frame.sequence == sequence)
                .then(|| replay(id, frame))
                .flatten();
            sequence = replayed
                .and(sequence.checked_add(1))
                .ok_or_else(|| file.damage(offset))?;
            offset = frame.end();
            unsynced.note(&frame);
            if frame.kind == Kind::End {
                ended.push((id, offset));
                previous = Some((file, unsynced));
                id = id.next();
                continue 'segments;
            }
        }

        if bytes.len() < header.extent() {
            return Err(file.cut_short(bytes.len()));
        }
        let rest = &bytes[offset..];
        let torn = &rest[..written_len(rest)];
        let marked = |frame: Frame| frame.synced_through >= sequence;
        let covered = !torn.is_empty() && frame::intact(bytes, header.salt(), offset).any(marked);
        if covered || stop::read(directory)? >= sequence || log_goes_on_after(directory, id)? {
            return Err(file.damage(offset));
        }

        if let Some((file, unsynced)) = previous.filter(|_| offset == header::LEN) {
            unsynced.make_durable(&file)?;
        }
        if !torn.is_empty() {
            set_aside(directory, id, offset, torn);
        }
        for stretch in erasures(offset, torn.len()) {
            if !stretch.is_empty() {
                file.write_at(&vec![0; stretch.len()], stretch.start)?;
            }
            unsynced.make_durable(&file)?;
        }
        let open = Writable {
            segment,
            file: Arc::new(file),
            header,
        };
        return Ok(Recovered {
            log: Log::resume(open, offset, sequence),
            segments,
            ended,
        });
    }
}

/// The frames of a segment that no later frame marks as synced: their numbers and offsets.
#[derive(Default)]
struct Unsynced {
    frames: VecDeque<(u64, usize)>,
    end: usize,
}

impl Unsynced {
    fn note(&mut self, frame: &Frame) {
        while self
            .frames
            .pop_front_if(|(sequence, _)| *sequence <= frame.synced_through)
            .is_some()
        {}
        self.frames.push_back((frame.sequence, frame.offset));
        self.end = frame.end();
    }

    /// After a kill these frames may be only in the page cache. After a failed sync they may be
    /// there and count as clean, so they are written again and not merely synced.
    #[track_caller]
    fn make_durable(&self, file: &Handle) -> Result<(), Error> {
        if let Some(&(_, start)) = self.frames.front() {
            let copy = file.map(self.end)?.all()[start..].to_vec();
            file.write_at(&copy, start)?;
        }
        file.sync()
    }
}

/// The length of `bytes` without the zeros at their end.
pub fn written_len(bytes: &[u8]) -> usize {
    const BLANK: [u8; 4096] = [0; 4096];
    let blank = bytes
        .rchunks_exact(BLANK.len())
        .take_while(|chunk| *chunk == BLANK)
        .count();
    let rest = &bytes[..bytes.len() - blank * BLANK.len()];
    rest.iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)
}

/// Segments with no frames may follow the open one, the last perhaps half made: each is prepared
/// as soon as the one before it is begun in memory.
fn log_goes_on_after(directory: &Directory, open: SegmentId) -> Result<bool, Error> {
    for name in directory.list()? {
        if let FileName::Segment(id) = name
            && id > open
            && !id.is_pack()
            && has_frames(directory, id)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether anything, intact or not, stands where a segment's first frame goes.
pub fn has_frames(directory: &Directory, id: SegmentId) -> Result<bool, Error> {
    let map = directory.open(FileName::Segment(id))?.map_all()?;
    let head = map
        .all()
        .get(header::LEN..)
        .and_then(|rest| rest.first_chunk());
    Ok(head.is_some_and(|head| *head != [0; frame::HEAD_LEN]))
}

/// A torn write is erased, so that a piece of it cannot line up with later frames and come back.
/// Each of these steps is synced. The last byte goes last: after a failed sync the rest may only
/// seem to be erased, and that byte tells the next start to do it again.
fn erasures(offset: usize, len: usize) -> impl Iterator<Item = Range<usize>> {
    let last = offset + len.saturating_sub(1);
    let rest = (last > offset).then_some(offset..last);
    rest.into_iter().chain(std::iter::once(last..offset + len))
}

fn set_aside(directory: &Directory, id: SegmentId, offset: usize, torn: &[u8]) {
    // The copy is a courtesy: a full disk must not prevent the start.
    let kept = directory
        .create(FileName::Torn(id))
        .and_then(|copy| copy.write_at(torn, 0));
    tracing::warn!(
        "{} ends in a write that was never acknowledged: dropped {} bytes at byte {offset} ({})",
        directory.path(FileName::Segment(id)).display(),
        torn.len(),
        kept.map_or_else(
            |error| error.to_string(),
            |()| format!("kept as {}", FileName::Torn(id))
        ),
    );
}
