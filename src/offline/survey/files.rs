//! Reads the checkpoint and the segments: notes their faults, and replays what is intact.
//!
//! The line between a torn write and damage is the one that start-up draws.

use std::ops::Range;

use super::{Source, Survey};
use crate::log::frame::{self, Frame};
use crate::log::{self, Directory, Error, FileName, ReplayStart, SegmentId};
use crate::offline::checkpoint::Remains;
use crate::offline::findings::{Finding, Key, Loss};
use crate::offline::replay::Replay;
use crate::offline::scan::{Scan, is_ended};
use crate::state::{Change, Record, read_records};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The checkpoint covers its records. It is replayed only for want of that.
    Covered {
        is_replayed: bool,
    },
    Tail,
    /// The last of the tail, unless it proves to be ended.
    Open,
}

pub(super) fn read_checkpoint(
    directory: &Directory,
    findings: &mut Vec<Finding>,
) -> Result<Remains, Error> {
    let name = FileName::Checkpoint;
    let Some(scan) = Scan::open(directory, name)? else {
        findings.push(Finding::Missing(name));
        return Ok(Remains::default());
    };
    findings.extend(scan.unreadable(name));
    let frames: Vec<_> = scan.frames().collect();
    findings.extend(
        scan.gaps(&frames)
            .into_iter()
            .map(|gap| Finding::Damaged(name, gap)),
    );
    findings.extend(unended(name, &scan, &frames));
    let remains = Remains::read(&frames);
    if findings.is_empty() && !remains.is_whole() {
        findings.push(Finding::Damaged(name, 0..scan.bytes().len()));
    }
    Ok(remains)
}

/// The fault at the end of a file that should be finished.
fn unended(name: FileName, scan: &Scan, frames: &[Frame]) -> Option<Finding> {
    let rest = scan.end_of(frames)..scan.bytes().len();
    match rest.len() {
        _ if is_ended(frames) => None,
        0..frame::HEAD_LEN => Some(Finding::CutShort(name, rest.end)),
        _ => Some(Finding::Damaged(name, rest)),
    }
}

/// The last log segment that was written to. Spares follow it, and so does the segment that an
/// interrupted repair had made.
pub(super) fn open_segment(directory: &Directory, logs: &[SegmentId]) -> Result<SegmentId, Error> {
    for &id in logs.iter().rev() {
        let scan = Scan::open(directory, FileName::Segment(id))?;
        if scan.is_some_and(|scan| !scan.is_blank_from(log::header::LEN)) {
            return Ok(id);
        }
    }
    let first = logs.first().copied();
    Ok(first.unwrap_or(ReplayStart::ORIGIN.segment))
}

impl Survey {
    pub(super) fn read_tail(
        &mut self,
        first: SegmentId,
        open: SegmentId,
        read: &mut impl FnMut(&mut Self, SegmentId, Role) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let earlier = self.findings.len();
        for number in first.number()..open.number() {
            read(self, SegmentId::log(number), Role::Tail)?;
        }
        let mut last = open;
        while read(self, last, Role::Open)? {
            last = last.next();
        }
        self.next.segment = self.next.segment.max(last.next());
        if self.findings[earlier..].iter().any(Finding::is_damage) {
            self.losses.push(Loss::Changes);
        }
        Ok(())
    }

    /// Notes a segment's faults and replays it. Returns whether it is ended.
    pub(super) fn read_segment(
        &mut self,
        directory: &Directory,
        id: SegmentId,
        role: Role,
    ) -> Result<bool, Error> {
        let name = FileName::Segment(id);
        let is_tail = !matches!(role, Role::Covered { .. });
        let Some(scan) = Scan::open(directory, name)? else {
            self.findings.push(Finding::Missing(name));
            self.expected_sequence.take_if(|_| is_tail);
            return Ok(false);
        };
        let earlier = self.findings.len();
        self.findings.extend(scan.unreadable(name));
        let mut frames: Vec<_> = scan.record_frames(usize::MAX).collect();
        if role == Role::Open {
            frames.truncate(self.untorn_len(&frames));
        }
        let (len, is_ended) = (scan.end_of(&frames), is_ended(&frames));
        let mut gaps = scan.gaps(&frames);
        self.findings
            .extend(gaps.iter().map(|gap| Finding::Damaged(name, gap.clone())));

        let bytes = scan.bytes();
        let next = frames.last().map(|last| last.sequence.saturating_add(1));
        let lacks_frames =
            (next.or(self.expected_sequence)).is_some_and(|next| next <= self.stopped);
        if role != Role::Open || is_ended || (scan.header.is_none() && frames.is_empty()) {
            self.findings.extend(unended(name, &scan, &frames));
            gaps.extend((!is_ended).then_some(len..bytes.len()));
        } else if scan
            .header
            .is_some_and(|header| bytes.len() < header.extent())
        {
            self.findings.push(Finding::CutShort(name, bytes.len()));
        } else if lacks_frames {
            self.findings.extend(unended(name, &scan, &frames));
            gaps.push(len..bytes.len());
        } else if !scan.is_blank_from(len) {
            self.findings.push(Finding::Torn(name, len));
        }
        if is_tail {
            let first = frames
                .first()
                .filter(|first| first.offset == log::header::LEN);
            if first
                .zip(self.expected_sequence)
                .is_some_and(|(first, next)| first.sequence != next)
            {
                self.findings
                    .push(Finding::OutOfSequence(name, log::header::LEN));
            }
            self.expected_sequence = next.filter(|_| is_ended);
            self.next.sequence = self.next.sequence.max(next.unwrap_or(0));
            gaps.into_iter().for_each(|gap| self.suspect(bytes, gap));
        }
        let is_whole = is_ended && self.findings.len() == earlier;
        self.sources.insert(
            id,
            Source {
                len,
                is_whole,
                is_indexed: false,
            },
        );

        if role != (Role::Covered { is_replayed: false }) {
            let replay = if id.is_pack() {
                Replay::pack_record
            } else {
                Replay::log_record
            };
            for frame in frames {
                read_records(frame.body, 0, |record, _| replay(&mut self.replay, record));
            }
        }
        Ok(is_ended)
    }

    /// How many of the open segment's frames come before the first lost one that no other marks
    /// as synced. From there on, nothing was acknowledged.
    fn untorn_len(&self, frames: &[Frame]) -> usize {
        let synced = frames
            .iter()
            .map(|frame| frame.synced_through)
            .fold(self.stopped, u64::max);
        let (mut offset, mut sequence) = (log::header::LEN, self.expected_sequence.unwrap_or(0));
        let is_untorn = |frame: &&Frame| {
            let is_torn = frame.offset != offset && sequence > synced;
            (offset, sequence) = (frame.end(), frame.sequence.saturating_add(1));
            !is_torn
        };
        frames.iter().take_while(is_untorn).count()
    }

    /// Notes the keys that a damaged frame still seems to name.
    fn suspect(&mut self, bytes: &[u8], gap: Range<usize>) {
        let body = bytes
            .get(gap.start + frame::HEAD_LEN..gap.end)
            .unwrap_or_default();
        read_records(
            body,
            0,
            |&Record {
                 db,
                 key,
                 ref change,
             },
             _| {
                let ids = self
                    .suspects
                    .entry(Key {
                        db,
                        name: key.into(),
                    })
                    .or_default();
                if let Change::Added { id, .. } = *change {
                    *ids = Some((ids.map_or(id, |(first, _)| first), id));
                }
            },
        );
    }
}
