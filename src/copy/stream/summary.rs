//! Everything about a stream but its entries and pending lists, as XINFO gives it.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;

use crate::copy::Error;
use crate::copy::key::Existing;
use crate::copy::ledger::{Fingerprint, State};
use crate::copy::server::{Server, text};
use crate::remote::{self, Reply};
use crate::state::EntryId;

#[derive(PartialEq, Eq)]
pub struct Summary {
    pub length: u64,
    pub first_id: Option<EntryId>,
    pub last_id: EntryId,
    /// The first and the last entry.
    edges: Fingerprint,
    /// None on Redis 6.2.
    pub counters: Option<Counters>,
    /// None on servers without idempotent XADD.
    pub idempotency: Option<Idempotency>,
    pub groups: BTreeMap<Bytes, Group>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counters {
    pub entries_added: u64,
    pub max_deleted_id: EntryId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Idempotency {
    pub duration_s: u64,
    pub max_size: u64,
}

impl Idempotency {
    pub const DEFAULT: Self = Self {
        duration_s: 100,
        max_size: 100,
    };
}

#[derive(PartialEq, Eq)]
pub struct Group {
    pub last_delivered_id: EntryId,
    pub entries_read: Option<u64>,
    pub lag: Option<u64>,
    pub pending: u64,
    /// How many entries each has pending.
    pub consumers: BTreeMap<Bytes, u64>,
}

impl Summary {
    pub fn read(server: &mut Server, key: &[u8]) -> Result<Self, Error> {
        Ok(Self::read_with_tracked_ids(server, key)?.0)
    }

    /// Also gives how many idempotent IDs the stream remembers, a count that falls by itself.
    pub fn read_with_tracked_ids(server: &mut Server, key: &[u8]) -> Result<(Self, u64), Error> {
        server.ask(&[&[b"XINFO", b"STREAM", key], &[b"XINFO", b"GROUPS", key]])?;
        let (mut summary, tracked) = server.answer(parse_stream)?;
        for (name, mut group) in server.answer(|reply| reply.each(parse_group))? {
            let command = [b"XINFO", &b"CONSUMERS"[..], key, &name];
            group
                .consumers
                .extend(server.call(&command, |reply| reply.each(parse_consumer))?);
            // Redis will not set it any higher.
            let added = summary
                .counters
                .map_or(u64::MAX, |counters| counters.entries_added);
            group.entries_read = group.entries_read.map(|read| read.min(added));
            summary.groups.insert(name, group);
        }
        Ok((summary, tracked))
    }

    pub fn has_pending(&self) -> bool {
        self.groups.values().any(|group| group.pending > 0)
    }

    /// Whether this stream at the target is what the ledger says we left there.
    pub fn is_ours(&self, existing: &Existing) -> bool {
        existing
            .record
            .as_ref()
            .is_some_and(|record| match record.state {
                State::Open { through, .. } => self.last_id <= through,
                State::Sealed(content) => content == self.fingerprint(),
            })
    }

    /// Changes when a client adds, deletes, reads in a group or acknowledges.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut content = Fingerprint::default();
        content.add(&[
            text(self.length),
            text(self.last_id),
            self.edges.to_bytes().into(),
        ]);
        for (name, group) in &self.groups {
            content.add(&[
                name,
                &*text(group.last_delivered_id),
                &*text(group.pending),
                b"group",
            ]);
            for (consumer, pending) in &group.consumers {
                content.add(&[name, consumer, &*text(pending), b"consumer"]);
            }
        }
        content
    }

    /// Names the first way in which `other` differs, among what both servers keep.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let counters = self.counters.zip(other.counters);
        let idempotency = self.idempotency.zip(other.idempotency);
        let groups_agree = self.groups.len() == other.groups.len() && self.has_groups_of(other);
        [
            (
                self.length == other.length && self.edges == other.edges,
                "entries",
            ),
            (self.last_id == other.last_id, "last ID"),
            (counters.is_none_or(|(a, b)| a == b), "counters"),
            (
                idempotency.is_none_or(|(a, b)| a == b),
                "idempotency settings",
            ),
            (groups_agree, "groups"),
        ]
        .into_iter()
        .find_map(|(agrees, part)| (!agrees).then_some(part))
    }

    /// Whether each group of `other` is here too, in the same state.
    pub fn has_groups_of(&self, other: &Self) -> bool {
        let both_count = self.counters.is_some() && other.counters.is_some();
        other.groups.iter().all(|(name, theirs)| {
            self.groups.get(name).is_some_and(|ours| {
                (ours.last_delivered_id, ours.pending, &ours.consumers)
                    == (theirs.last_delivered_id, theirs.pending, &theirs.consumers)
                    && (!both_count || ours.entries_read == theirs.entries_read)
            })
        })
    }
}

/// A reply of names and values. A field that is nil counts as missing.
struct Fields(HashMap<Bytes, Reply>);

impl Fields {
    fn new(reply: Reply) -> Result<Self, remote::Error> {
        let mut fields = HashMap::new();
        let mut items = reply.items()?.into_iter();
        while let (Some(name), Some(value)) = (items.next(), items.next()) {
            if !value.is_nil() {
                fields.insert(name.bytes()?, value);
            }
        }
        Ok(Self(fields))
    }

    fn optional(&mut self, name: &str) -> Option<Reply> {
        self.0.remove(name.as_bytes())
    }

    fn required(&mut self, name: &'static str) -> Result<Reply, remote::Error> {
        self.optional(name).ok_or(remote::Error::Unexpected(name))
    }
}

fn parse_stream(reply: Reply) -> Result<(Summary, u64), remote::Error> {
    let mut fields = Fields::new(reply)?;
    let mut edges = Fingerprint::default();
    let mut first_id = None;
    for entry in ["first-entry", "last-entry"]
        .into_iter()
        .filter_map(|name| fields.optional(name))
    {
        let [id, values] = entry.tuple()?;
        let id: EntryId = id.parse()?;
        first_id.get_or_insert(id);
        edges.add(&[vec![text(id).into()], values.each(Reply::bytes)?].concat());
    }
    let counters = match fields.optional("entries-added") {
        Some(added) => Some(Counters {
            entries_added: added.integer()?,
            max_deleted_id: fields.required("max-deleted-entry-id")?.parse()?,
        }),
        None => None,
    };
    let idempotency = match fields.optional("idmp-duration") {
        Some(duration) => Some(Idempotency {
            duration_s: duration.integer()?,
            max_size: fields.required("idmp-maxsize")?.integer()?,
        }),
        None => None,
    };
    let summary = Summary {
        length: fields.required("length")?.integer()?,
        first_id,
        last_id: fields.required("last-generated-id")?.parse()?,
        edges,
        counters,
        idempotency,
        groups: BTreeMap::new(),
    };
    Ok((
        summary,
        fields
            .optional("iids-tracked")
            .map_or(Ok(0), Reply::integer)?,
    ))
}

fn parse_group(reply: Reply) -> Result<(Bytes, Group), remote::Error> {
    let mut fields = Fields::new(reply)?;
    let group = Group {
        last_delivered_id: fields.required("last-delivered-id")?.parse()?,
        entries_read: fields
            .optional("entries-read")
            .map(Reply::integer)
            .transpose()?,
        lag: fields.optional("lag").and_then(|lag| lag.integer().ok()),
        pending: fields.required("pending")?.integer()?,
        consumers: BTreeMap::new(),
    };
    Ok((fields.required("name")?.bytes()?, group))
}

fn parse_consumer(reply: Reply) -> Result<(Bytes, u64), remote::Error> {
    let mut fields = Fields::new(reply)?;
    Ok((
        fields.required("name")?.bytes()?,
        fields.required("pending")?.integer()?,
    ))
}
