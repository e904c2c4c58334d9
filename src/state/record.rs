//! Records: what the log holds. Each says exactly what changed, never what was asked for.
//!
//! The order of variants and fields is the disk format. Add variants only at the end.

use std::borrow::Cow;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::{Deserialize, Serialize};

use super::data::{Addition, Removal};
use super::stream::{GroupPolicy, IdempotenceLimits, Lane, MAX_TOTAL, Shelf, StreamPolicy};
use super::{EntryId, added};
use crate::log::{Locator, Position, SegmentId};

const FORMAT: Configuration<LittleEndian, Varint, Limit<{ u32::MAX as usize }>> =
    bincode::config::standard().with_limit();

#[derive(Debug, Serialize, Deserialize)]
pub struct Record<'a> {
    pub db: u8,
    /// Empty for a change to a whole database.
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub change: Change<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change<'a> {
    Flushed,
    Swapped {
        with: u8,
    },
    Deleted,
    /// Replaces whatever `to` held.
    Renamed {
        #[serde(with = "serde_bytes")]
        to: &'a [u8],
    },
    Expires {
        at_ms: Option<u64>,
    },
    /// Replaces whatever the key held, which can only be something that has expired.
    StreamCreated {
        shelf: Shelf,
        idempotence: IdempotenceLimits,
    },
    /// An entry, or a scheduled message. Its payload follows the record, raw.
    Added {
        shelf: Shelf,
        ordinal: u64,
        id: EntryId,
        payload_len: u32,
    },
    Stream(#[serde(borrow)] StreamChange<'a>),
    Group {
        #[serde(with = "serde_bytes")]
        name: &'a [u8],
        change: GroupChange<'a>,
    },
    /// Replaces whatever the key held, and its expiry.
    StringSet {
        #[serde(with = "serde_bytes")]
        value: &'a [u8],
        expires_at_ms: Option<u64>,
    },
    /// Replaces whatever the key held, which can only be something that has expired.
    CollectionCreated(#[serde(borrow)] Addition<'a>),
    CollectionGrew(#[serde(borrow)] Addition<'a>),
    CollectionShrank(#[serde(borrow)] Removal<'a>),
}

/// Entries are named by ordinal and come with their sizes, so that replay needs no index.
#[derive(Debug, Serialize, Deserialize)]
pub enum StreamChange<'a> {
    /// Every entry before this ordinal is gone.
    Trimmed {
        before: u64,
        payload_bytes: u64,
    },
    /// These ordinals, with these payload lengths, are gone.
    Removed {
        entries: Vec<(u64, u32)>,
        max_deleted_id: EntryId,
    },
    /// The next entry begins a block, in the sense of `~` trims.
    BlocksRestarted,
    CountersSet {
        last_id: EntryId,
        entries_added: u64,
        max_deleted_id: EntryId,
    },
    IdempotenceSet(IdempotenceLimits),
    Remembered {
        #[serde(with = "serde_bytes")]
        producer: &'a [u8],
        #[serde(with = "serde_bytes")]
        message: &'a [u8],
        id: EntryId,
    },
    DuplicateSeen,
    /// Producers forget the messages whose entry IDs are this old.
    Forgotten {
        through_ms: u64,
    },
    PolicySet(StreamPolicy),
    Scheduled {
        token: EntryId,
        due_ms: u64,
    },
    Unscheduled {
        token: EntryId,
        ordinal: u64,
        payload_len: u32,
    },
}

/// Lists of IDs ascend. Naming a consumer creates it.
#[derive(Debug, Serialize, Deserialize)]
pub enum GroupChange<'a> {
    /// Creates the group, or sets its position.
    Positioned {
        last_delivered: EntryId,
        entries_read: Option<u64>,
    },
    Destroyed,
    ConsumerSeen {
        #[serde(with = "serde_bytes")]
        consumer: &'a [u8],
        at_ms: u64,
    },
    ConsumerDeleted {
        #[serde(with = "serde_bytes")]
        consumer: &'a [u8],
    },
    /// The group moved on, and these entries became pending with one delivery.
    Delivered {
        #[serde(with = "serde_bytes")]
        consumer: &'a [u8],
        at_ms: u64,
        ids: Cow<'a, [EntryId]>,
        last_delivered: EntryId,
        entries_read: Option<u64>,
    },
    /// These entries are pending with this consumer and these delivery counts.
    Claimed {
        #[serde(with = "serde_bytes")]
        consumer: &'a [u8],
        delivered_ms: u64,
        /// When the consumer was active, unless it only read its history.
        active_ms: Option<u64>,
        entries: Cow<'a, [(EntryId, u64)]>,
    },
    /// These entries are pending with no consumer, and with these delivery counts.
    Released {
        entries: Cow<'a, [(EntryId, u64)]>,
    },
    /// These entries are no longer pending or held.
    Settled {
        ids: Cow<'a, [EntryId]>,
    },
    PolicySet(Box<GroupPolicy>),
    /// Under ORDER-BY, these pending entries keep their lanes busy, and these others, with their
    /// ordinals, are held back.
    Laned {
        pending: Vec<(EntryId, Lane)>,
        held: Vec<(EntryId, u64, Lane)>,
    },
}

/// Where in the log a record lies.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub segment: SegmentId,
    pub payload_offset: usize,
    /// What must be committed before the change may be shown. Zero in replay.
    pub end: Position,
}

impl Record<'_> {
    #[inline]
    pub fn encode(&self, buffer: &mut Vec<u8>) {
        if !added::encode(self, buffer) {
            bincode::serde::encode_into_std_write(self, buffer, FORMAT)
                .expect("records encode into memory without fail");
        }
    }

    pub fn payload_len(&self) -> usize {
        match self.change {
            Change::Added { payload_len, .. } => payload_len as usize,
            _ => 0,
        }
    }
}

/// Visits each record of a frame's body, which begins at `offset` of its segment, with the offset
/// of its payload. `None` if the body makes no sense.
pub fn read_records<'a>(
    mut body: &'a [u8],
    offset: usize,
    mut visit: impl FnMut(&Record<'a>, usize),
) -> Option<()> {
    let end = offset + body.len();
    while !body.is_empty() {
        let (record, len) = match added::decode(body) {
            Some(added) => added,
            None => bincode::serde::borrow_decode_from_slice(body, FORMAT).ok()?,
        };
        if matches!(record.change, Change::Added { ordinal, .. } if ordinal >= MAX_TOTAL) {
            return None;
        }
        let payload_offset = end - body.len() + len;
        body = body.get(len + record.payload_len()..)?;
        visit(&record, payload_offset);
    }
    Some(())
}

/// The [`crate::log::EntryScanner`] for these records.
pub fn scan_entries(body: &[u8], offset: usize, found: &mut dyn FnMut(u64, Locator)) -> Option<()> {
    read_records(body, offset, |record, start| {
        if let Change::Added {
            shelf,
            ordinal,
            id,
            payload_len,
        } = record.change
        {
            found(
                shelf.0,
                Locator::new(
                    [id.ms, id.seq],
                    ordinal,
                    start..start + payload_len as usize,
                ),
            );
        }
    })
}
