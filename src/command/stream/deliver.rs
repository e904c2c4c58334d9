//! Handing a stream's entries to one consumer of a group.

use crate::command::listing::Picked;
use crate::command::{Context, Outcome, Reply, Store, policy};
use crate::state::stream::{Direction, Group, Located, Pending, Stream};
use crate::state::{EntryId, GroupChange};

/// Delivery counts stop here, as they must fit a RESP integer.
pub const MAX_DELIVERIES: u64 = i64::MAX as u64;

pub fn one_more(deliveries: u64) -> u64 {
    deliveries.saturating_add(1).min(MAX_DELIVERIES)
}

/// What a read of new entries asks for.
#[derive(Clone, Copy)]
pub struct Demand {
    pub count: u64,
    pub is_noack: bool,
    /// As with CLAIM: each entry's idle time and earlier deliveries follow it.
    pub with_counts: bool,
}

impl Demand {
    /// What is left once `taken` entries are delivered.
    pub fn after(self, taken: u64) -> Self {
        let count = self.count - taken;
        Self { count, ..self }
    }

    /// Those of the delivered entries that become pending.
    pub fn pending_among(self, delivered: &[EntryId]) -> &[EntryId] {
        if self.is_noack { &[] } else { delivered }
    }

    /// An entry as XREADGROUP gives it, with what it `was` if it has been delivered before.
    pub fn write(
        self,
        reply: &mut Reply,
        store: &Store,
        entry: Located,
        was: Option<&Pending>,
    ) -> Outcome {
        reply.array(if self.with_counts { 4 } else { 2 });
        reply.id_and_fields(store, entry)?;
        if self.with_counts {
            reply.integer(was.map_or(0, |was| store.now_ms.saturating_sub(was.delivered_ms)));
            reply.integer(was.map_or(0, |was| was.deliveries));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

impl Reader<'_> {
    pub fn find<'s>(&self, store: &'s Store) -> Outcome<(&'s Stream, &'s Group)> {
        let (stream, group) = store.existing_group(self.key, self.group)?;
        Ok((stream, group))
    }

    pub fn commit(&self, store: &mut Store, change: GroupChange) {
        store.commit_group(self.key, self.group, change);
    }

    /// Whether the log can take the records of handing these entries over, in this order.
    pub fn admit(
        &self,
        store: &Store,
        ids: impl ExactSizeIterator<Item = EntryId> + Clone,
    ) -> Outcome {
        super::ids::admit_records(store, &[self.key, self.group, self.consumer], ids)
    }

    /// Notes a call that may have taken nothing. Only a new consumer needs a record.
    pub fn see(&self, store: &mut Store) -> Outcome {
        let (consumer, at_ms) = (self.consumer, store.now_ms);
        if self.find(store)?.1.owner(consumer).is_some() {
            store.annotate(self.key, |stream| stream.see(self.group, consumer, at_ms));
        } else {
            self.commit(store, GroupChange::ConsumerSeen { consumer, at_ms });
        }
        Ok(())
    }

    /// Makes these entries the consumer's, in this order and with these delivery counts.
    pub fn claim(&self, store: &mut Store, entries: &[(EntryId, u64)], delivered_ms: u64) {
        let (consumer, active_ms) = (self.consumer, Some(store.now_ms));
        for entries in entries.chunk_by(|a, b| a.0 < b.0) {
            self.commit(
                store,
                GroupChange::Claimed {
                    consumer,
                    delivered_ms,
                    active_ms,
                    entries: entries.into(),
                },
            );
        }
    }

    pub fn settle(&self, store: &mut Store, ids: &[EntryId]) {
        super::ids::ascending(ids)
            .for_each(|ids| self.commit(store, GroupChange::Settled { ids: ids.into() }));
    }

    /// Answers with the consumer's own pending entries, which counts as delivering them again.
    pub fn read_history(&self, cx: &mut Context, after: EntryId, count: u64) -> Outcome {
        self.see(&mut cx.store)?;
        let (stream, group) = self.find(&cx.store)?;
        let (start, mut len, mut entries) = (cx.reply.open(), 0, Vec::new());
        let owned = group.pending.search(
            after.next().unwrap_or(EntryId::MAX),
            group.owner(self.consumer),
            u64::MAX,
        );
        let (mut picked, mut exhausted) = (Picked::default(), Vec::new());
        for pending in owned {
            if len as u64 == count {
                break;
            } else if group.policy.is_exhausted(pending.deliveries) {
                exhausted.push(pending.id);
                continue;
            }
            len += 1;
            let entry = stream.entries.find(cx.store.segments(), pending.id)?;
            picked.push(cx.reply, &cx.store, pending.id, entry)?;
            entries.extend(entry.map(|_| (pending.id, one_more(pending.deliveries))));
        }
        picked.finish(cx.reply, &cx.store, &stream.entries)?;
        cx.reply.close(start, b'*', len);
        if !entries.is_empty() {
            self.admit(&cx.store, entries.iter().map(|&(id, _)| id))?;
            let (consumer, delivered_ms) = (self.consumer, cx.store.now_ms);
            self.commit(
                &mut cx.store,
                GroupChange::Claimed {
                    consumer,
                    delivered_ms,
                    active_ms: None,
                    entries: entries.into(),
                },
            );
        }
        policy::dead_letter(&mut cx.store, cx.services, self.key, self.group, &exhausted);
        Ok(())
    }

    /// Answers `>` with what is overdue, then what was held back, then what is new, and counts it.
    pub fn read_new(
        &self,
        cx: &mut Context,
        demand: Demand,
        min_idle_ms: Option<u64>,
    ) -> Outcome<u64> {
        let group = self.find(&cx.store)?.1;
        let has_overdue = group.pending.next_retry_ms() <= cx.store.now_ms;
        let len = if min_idle_ms.is_none() && !has_overdue && group.lanes.is_none() {
            self.take_new(cx, demand, true)?
        } else {
            let is_ordered = group.lanes.is_some();
            let (start, mut len) = (cx.reply.open(), 0);
            if let Some(min_idle_ms) = min_idle_ms {
                len += self.take_idle(cx, demand, min_idle_ms)?;
            }
            if has_overdue && len < demand.count {
                len += policy::redeliver(cx, *self, demand.after(len))?;
            }
            len += match is_ordered {
                true => policy::take_in_order(cx, *self, demand.after(len))?,
                false => self.take_new(cx, demand.after(len), false)?,
            };
            cx.reply.close(start, b'*', len as usize);
            len
        };
        if len == 0 {
            self.see(&mut cx.store)?;
        }
        Ok(len)
    }

    /// Delivers the next entries: as a whole array, or else as more of one.
    fn take_new(&self, cx: &mut Context, demand: Demand, is_whole: bool) -> Outcome<u64> {
        let (stream, group) = self.find(&cx.store)?;
        let (entries, segments) = (&stream.entries, cx.store.segments());
        if group.last_delivered >= stream.last_id {
            return Ok(0);
        }
        let ahead = entries.seek_after(segments, group.last_delivered)?..entries.next_ordinal();
        let ordinals = entries.limit(ahead, demand.count, Direction::Forward);
        let mut ids = Vec::with_capacity(entries.count(&ordinals) as usize);
        for entry in entries.walk(segments, ordinals.clone(), Direction::Forward) {
            let entry = entry?;
            ids.push(entry.id());
            if !is_whole {
                demand.write(cx.reply, &cx.store, entry, None)?;
            }
        }
        if is_whole {
            cx.reply
                .entries(&cx.store, entries, ordinals, Direction::Forward)?;
        }
        if !ids.is_empty() {
            self.advance(&mut cx.store, &ids, demand.pending_among(&ids))?;
        }
        Ok(ids.len() as u64)
    }

    /// Moves the group past `passed`, and makes `pending` the consumer's.
    pub fn advance(&self, store: &mut Store, passed: &[EntryId], pending: &[EntryId]) -> Outcome {
        self.admit(store, pending.iter().copied())?;
        let (stream, group) = self.find(store)?;
        let first = stream
            .entries
            .first(store.segments())?
            .map_or(EntryId::MIN, |first| first.id());
        let (mut last_delivered, mut entries_read) = (group.last_delivered, group.entries_read);
        for &id in passed {
            entries_read = count_read(stream, first, last_delivered, entries_read, id);
            last_delivered = id;
        }
        let (consumer, at_ms) = (self.consumer, store.now_ms);
        self.commit(
            store,
            GroupChange::Delivered {
                consumer,
                at_ms,
                ids: pending.into(),
                last_delivered,
                entries_read,
            },
        );
        Ok(())
    }

    /// XREADGROUP's CLAIM: takes over entries that have been idle, the longest first.
    fn take_idle(&self, cx: &mut Context, demand: Demand, min_idle_ms: u64) -> Outcome<u64> {
        let now_ms = cx.store.now_ms;
        let Some(latest_ms) = now_ms.checked_sub(min_idle_ms) else {
            return Ok(0);
        };
        let (stream, group) = self.find(&cx.store)?;
        let (mut claimed, mut exhausted) = (Vec::new(), Vec::new());
        for pending in group.pending.by_age(latest_ms) {
            if (claimed.len() as u64) == demand.count {
                break;
            } else if group.policy.is_exhausted(pending.deliveries) {
                exhausted.push(pending.id);
            } else if let Some(entry) = stream.entries.find(cx.store.segments(), pending.id)? {
                demand.write(cx.reply, &cx.store, entry, Some(pending))?;
                claimed.push((pending.id, one_more(pending.deliveries)));
            }
        }
        self.admit(&cx.store, claimed.iter().map(|&(id, _)| id))?;
        self.claim(&mut cx.store, &claimed, now_ms);
        policy::dead_letter(&mut cx.store, cx.services, self.key, self.group, &exhausted);
        Ok(claimed.len() as u64)
    }

    /// When a pending entry will next have been idle this long.
    pub fn next_claimable_ms(&self, store: &Store, min_idle_ms: u64) -> Outcome<Option<u64>> {
        let times = self
            .find(store)?
            .1
            .pending
            .by_age(u64::MAX)
            .map(|pending| pending.delivered_ms.saturating_add(min_idle_ms));
        Ok(times.into_iter().find(|&at_ms| at_ms > store.now_ms))
    }
}

/// A group's `entries-read` after it moves from `previous` to `id`. As in Redis, it is unknown
/// while deletions leave it in doubt.
#[inline]
fn count_read(
    stream: &Stream,
    first: EntryId,
    previous: EntryId,
    read: Option<u64>,
    id: EntryId,
) -> Option<u64> {
    let is_clear_from =
        |start| stream.max_deleted_id == EntryId::MIN || stream.max_deleted_id < start;
    match read {
        Some(read) if previous >= first && is_clear_from(previous) => Some(read.saturating_add(1)),
        _ if stream.entries_added == 0 => read,
        _ if id == stream.last_id => Some(stream.entries_added),
        _ if id == first && is_clear_from(first) => {
            let removed = stream.entries_added.saturating_sub(stream.entries.len());
            Some(removed.saturating_add(1))
        }
        _ => None,
    }
}
