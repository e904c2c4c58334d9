//! Replies on their way to a client.
//!
//! What is small and at hand is copied in at once. Cold entries, and whatever would make the reply
//! long (see `listing`), are only pointed at, by *splices*, and are copied later with no lock held
//! and as the socket drains (see `render`). So a reply takes little memory however long it is, and
//! a cold page never stalls the lock.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use super::listing::Listing;
use super::{Failure, Outcome, Store};
use crate::log::{Damage, Locator, Position, Segment, Segments};
use crate::resp::{Protocol, Writer, write_header};
use crate::state::EntryId;
use crate::state::stream::{Direction, Entries, Located};

/// Payloads are copied under the lock until a reply is this long.
const INLINE_BYTES: usize = 64 << 10;
/// A client's turn ends once its reply holds this much.
pub(super) const TURN_BYTES: usize = 256 << 10;
/// Values and lists are copied until it holds this much, which a short answer reaches only in a
/// transaction.
pub(super) const LONG_BYTES: usize = TURN_BYTES + INLINE_BYTES;
/// The most that a reply may take beside what it points at.
const MAX_OWN_BYTES: usize = 256 << 20;
/// An answer this short is kept past that limit: an error would be no shorter.
const SHORT_ANSWER_BYTES: usize = 128;
/// A longer range of entries becomes one splice.
pub(super) const MAX_LISTED_ENTRIES: u64 = 1024;
const KEPT_BYTES: usize = 64 << 10;
/// As long as the header of an array with up to nine elements.
const HEADER_PLACEHOLDER: &[u8] = b"*0\r\n";

#[derive(Default)]
pub struct Reply {
    out: Writer,
    /// What must be committed before any of it is sent.
    pub after: Position,
    pub(super) splices: VecDeque<Splice>,
    /// The answers to single commands that hold splices, so that damage can fail a whole answer.
    pub(super) answers: VecDeque<Answer>,
    /// How much of the bytes is rendered.
    pub(super) rendered: usize,
    /// What the splices own.
    pub(super) splice_bytes: usize,
    /// What they share with the state or with other replies, and may come to hold alone.
    pub(super) shared_bytes: usize,
}

pub(super) struct Splice {
    /// The offset in the reply's bytes at which it belongs.
    pub at: usize,
    pub source: Source,
}

pub(super) enum Source {
    /// A payload, from the byte at `sent` on.
    Payload {
        segment: Arc<Segment>,
        locator: Locator,
        sent: usize,
    },
    /// Bytes on the heap, likewise.
    Shared {
        bytes: Arc<[u8]>,
        sent: usize,
    },
    Excerpt(Box<Excerpt>),
    Listing(Box<Listing>),
}

/// Entries as they were when the command ran, with the segments that hold them.
pub(super) struct Excerpt {
    pub entries: Entries,
    pub segments: Segments,
    pub ordinals: Range<u64>,
    pub direction: Direction,
}

pub(super) struct Answer {
    pub bytes: Range<usize>,
    pub splices: usize,
}

/// A place in a reply that is being written.
#[derive(Clone, Copy)]
pub struct Mark {
    bytes: usize,
    splices: usize,
    answers: usize,
    splice_bytes: usize,
    shared_bytes: usize,
}

impl Deref for Reply {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.out
    }
}

impl DerefMut for Reply {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.out
    }
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            out: Writer {
                bytes: Vec::new(),
                protocol,
            },
            ..Self::default()
        }
    }

    /// The memory that the reply holds.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.own_bytes() + self.shared_bytes
    }

    #[inline]
    fn own_bytes(&self) -> usize {
        self.bytes.len() + self.splice_bytes
    }

    /// For each step of an answer that can grow faster than its request.
    #[inline]
    pub fn check_size(&self) -> Outcome {
        if self.own_bytes() > MAX_OWN_BYTES {
            return Err(Failure::new(format_args!(
                "the reply needs more than {} MB of memory: ask for less at a time",
                MAX_OWN_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// Drops the answer from `start` on if it is past the limit. For a command that had to run.
    pub(super) fn limit_answer(&mut self, start: Mark) {
        let short = start.bytes + start.splice_bytes + SHORT_ANSWER_BYTES;
        if self.own_bytes() > MAX_OWN_BYTES.max(short) {
            self.truncate(start);
            self.error(format!(
                "ERR the command ran, but the transaction's reply needs more than {} MB of memory",
                MAX_OWN_BYTES >> 20
            ));
        }
    }

    /// An empty reply that uses this one's buffer, unless that is large.
    pub fn recycled(mut self) -> Self {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        Self {
            out: self.out,
            ..Self::default()
        }
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark {
            bytes: self.bytes.len(),
            splices: self.splices.len(),
            answers: self.answers.len(),
            splice_bytes: self.splice_bytes,
            shared_bytes: self.shared_bytes,
        }
    }

    pub fn truncate(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.splices.truncate(mark.splices);
        self.answers.truncate(mark.answers);
        (self.splice_bytes, self.shared_bytes) = (mark.splice_bytes, mark.shared_bytes);
    }

    /// Adds whole answers, none of which is rendered yet.
    pub(super) fn append(&mut self, mut later: Self) {
        let shift = self.bytes.len();
        (later.splices.iter_mut()).for_each(|splice| splice.at += shift);
        for Answer { bytes, .. } in &mut later.answers {
            *bytes = bytes.start + shift..bytes.end + shift;
        }
        self.bytes.append(&mut later.bytes);
        self.splices.append(&mut later.splices);
        self.answers.append(&mut later.answers);
        self.splice_bytes += later.splice_bytes;
        self.shared_bytes += later.shared_bytes;
        self.after = self.after.max(later.after);
    }

    #[inline]
    pub(super) fn splice(&mut self, source: Source) {
        self.splice_bytes += size_of::<Splice>();
        let at = self.bytes.len();
        self.splices.push_back(Splice { at, source });
    }

    /// The error that stands in place of a value that cannot be read.
    pub(super) fn damage(&mut self, damage: Damage) {
        self.error(Failure::from(damage).text());
    }

    /// Ends the answer to one command, which began at `start`.
    #[inline]
    pub(super) fn end_answer(&mut self, start: Mark) {
        if self.splices.len() > start.splices && self.answers.len() == start.answers {
            let (bytes, splices) = (
                start.bytes..self.bytes.len(),
                self.splices.len() - start.splices,
            );
            self.answers.push_back(Answer { bytes, splices });
        }
    }

    /// Leaves room for a header whose length is not known yet. See [`Self::close`].
    pub fn open(&mut self) -> Mark {
        let mark = self.mark();
        self.bytes.extend_from_slice(HEADER_PLACEHOLDER);
        mark
    }

    /// Fills in the header of an array (`*`) or a RESP3 map (`%`).
    pub fn close(&mut self, mark: Mark, kind: u8, len: usize) {
        self.insert(mark, HEADER_PLACEHOLDER.len(), |reply| {
            write_header(&mut reply.bytes, kind, len)
        });
    }

    /// Puts one short value at `mark`, in place of `replaced` bytes.
    pub fn insert(&mut self, mark: Mark, replaced: usize, write: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write(self);
        let (mut value, len) = ([0; 64], self.bytes.len() - end);
        value[..len].copy_from_slice(&self.bytes[end..]);
        let growth = len - replaced;
        if growth > 0 {
            self.bytes.copy_within(mark.bytes..end, mark.bytes + growth);
            self.splices
                .range_mut(mark.splices..)
                .for_each(|splice| splice.at += growth);
        }
        self.bytes.truncate(end + growth);
        self.bytes[mark.bytes..][..len].copy_from_slice(&value[..len]);
    }

    /// Writes a map's key, and leaves the value to the caller.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    #[inline]
    pub fn id(&mut self, id: EntryId) {
        write_id(&mut self.bytes, id);
    }

    /// `[id, fields]`.
    #[inline]
    pub fn entry(&mut self, store: &Store, entry: Located) -> Outcome {
        self.array(2);
        self.id_and_fields(store, entry)
    }

    #[inline]
    pub fn id_and_fields(&mut self, store: &Store, entry: Located) -> Outcome {
        self.id(entry.id());
        if entry.segment.is_sealed()
            || self.bytes.len() + entry.payload_len() as usize > INLINE_BYTES
        {
            self.point_at_payload(entry);
            return self.check_size();
        }
        self.bytes.extend_from_slice(store.engine.payload(entry)?);
        Ok(())
    }

    #[inline]
    pub(super) fn point_at_payload(&mut self, entry: Located) {
        self.splice(Source::Payload {
            segment: entry.segment.clone(),
            locator: *entry.locator,
            sent: 0,
        });
    }

    /// An array of the live entries among `ordinals`.
    pub fn entries(
        &mut self,
        store: &Store,
        entries: &Entries,
        ordinals: Range<u64>,
        direction: Direction,
    ) -> Outcome {
        let count = entries.count(&ordinals);
        self.array(count as usize);
        if count <= MAX_LISTED_ENTRIES {
            return entries
                .walk(store.segments(), ordinals, direction)
                .try_for_each(|entry| self.entry(store, entry?));
        }
        let (entries, segments) = self.keep(store, entries, &ordinals);
        self.splice(Source::Excerpt(Box::new(Excerpt {
            entries,
            segments,
            ordinals,
            direction,
        })));
        self.check_size()
    }

    /// What it takes to read these entries later, as they are now.
    pub(super) fn keep(
        &mut self,
        store: &Store,
        entries: &Entries,
        ordinals: &Range<u64>,
    ) -> (Entries, Segments) {
        let entries = entries.excerpt(ordinals);
        let segments = store
            .segments()
            .subset(entries.runs().iter().map(|run| run.segment));
        // It may come to hold the only copy of a run's locators.
        self.splice_bytes += INLINE_BYTES + entries.runs().len() * 128;
        (entries, segments)
    }
}

#[inline]
pub(super) fn write_id(bytes: &mut Vec<u8>, id: EntryId) {
    let (mut ms, mut seq) = (itoa::Buffer::new(), itoa::Buffer::new());
    let (ms, seq) = (ms.format(id.ms).as_bytes(), seq.format(id.seq).as_bytes());
    write_header(bytes, b'$', ms.len() + 1 + seq.len());
    bytes.extend_from_slice(ms);
    bytes.push(b'-');
    bytes.extend_from_slice(seq);
    bytes.extend_from_slice(b"\r\n");
}
