//! A stream: its entries, its groups and its policies.

mod bitmap;
mod entries;
mod group;
mod idempotence;
mod lanes;
mod live;
mod pending;
mod policy;
mod run;
mod schedule;
mod tree;
mod upkeep;
mod walk;

pub use entries::{Entries, Move, Shelf};
pub use group::{Consumer, Group, GroupCounters};
pub use idempotence::{Idempotence, IdempotenceLimits};
pub use lanes::{Held, Lane, Lanes};
pub use pending::{Owner, Pending, PendingList};
pub use policy::{GroupPolicy, StreamPolicy};
pub use run::Run;
pub use schedule::Schedule;
pub use upkeep::Upkeep;
pub use walk::{Direction, Located, Walk};

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Change, EntryId, Footprint, GroupChange, Name, Place, StreamChange, Trash};

/// More bytes or things than a stream can hold at once, and more than can ever pass through it.
const MAX_SIZE: u64 = 1 << 50;
pub(super) const MAX_TOTAL: u64 = 1 << 63;
/// What an entry of a pending list takes, with its share of the tree.
const PENDING_HEAP_BYTES: u64 = 42;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub entries: Entries,
    pub last_id: EntryId,
    pub max_deleted_id: EntryId,
    pub entries_added: u64,
    pub idempotence: Idempotence,
    pub policy: StreamPolicy,
    pub schedule: Option<Box<Schedule>>,
    groups: BTreeMap<Name, Arc<Group>>,
    group_heap_bytes: u64,
    /// `~` trims remove whole blocks of entries. Blocks follow each other at a fixed size from
    /// ordinal 0, and start afresh at these ordinals, where the block before had died unfilled.
    block_restarts: VecDeque<u64>,
    #[serde(skip)]
    pub upkeep: Upkeep,
}

impl Stream {
    pub(super) fn new(shelf: Shelf, idempotence: IdempotenceLimits) -> Self {
        Self {
            entries: Entries::new(shelf),
            last_id: EntryId::MIN,
            max_deleted_id: EntryId::MIN,
            entries_added: 0,
            idempotence: Idempotence::new(idempotence),
            policy: StreamPolicy::default(),
            schedule: None,
            groups: BTreeMap::new(),
            group_heap_bytes: 0,
            block_restarts: VecDeque::new(),
            upkeep: Upkeep::default(),
        }
    }

    pub fn group(&self, name: &[u8]) -> Option<&Arc<Group>> {
        self.groups.get(name)
    }

    /// In order of name.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&Name, &Arc<Group>)> {
        self.groups.iter()
    }

    /// Whether some group still has to read or acknowledge this entry.
    pub fn is_needed(&self, id: EntryId) -> bool {
        self.groups.values().any(|group| group.needs(id))
    }

    /// The highest ID that every group has moved past.
    pub fn read_by_all(&self) -> Option<EntryId> {
        self.groups.values().map(|group| group.last_delivered).min()
    }

    /// The block of `size` ordinals that this one is in.
    pub fn block_of(&self, ordinal: u64, size: u64) -> Range<u64> {
        let after = self
            .block_restarts
            .partition_point(|&restart| restart <= ordinal);
        let origin = after.checked_sub(1).map_or(0, |at| self.block_restarts[at]);
        let start = ordinal - (ordinal - origin) % size;
        let restart = self.block_restarts.get(after).copied();
        start..start.saturating_add(size).min(restart.unwrap_or(u64::MAX))
    }

    pub(super) fn shelves(&self) -> impl Iterator<Item = &Entries> {
        [&self.entries]
            .into_iter()
            .chain(self.schedule.iter().map(|schedule| &schedule.messages))
    }

    pub(super) fn shelf_mut(&mut self, shelf: Shelf) -> Option<&mut Entries> {
        let scheduled = self
            .schedule
            .iter_mut()
            .map(|schedule| &mut schedule.messages);
        [&mut self.entries]
            .into_iter()
            .chain(scheduled)
            .find(|entries| entries.shelf() == shelf)
    }

    #[inline]
    pub(super) fn footprint(&self, key_len: usize) -> Footprint {
        let heap_bytes =
            size_of::<Self>() as u64 + self.group_heap_bytes + self.idempotence.heap_bytes();
        let own = Footprint {
            heap_bytes,
            disk_bytes: 0,
        } + self.entries.footprint(key_len);
        self.schedule.as_ref().map_or(own, |schedule| {
            let queue = Footprint {
                heap_bytes: schedule.messages.len() * PENDING_HEAP_BYTES,
                disk_bytes: 0,
            };
            own + queue + schedule.messages.footprint(key_len)
        })
    }

    /// Whether any history could have led to these counts. A checkpoint with others is refused,
    /// so that sums of them cannot overflow, and no loop runs for entries that are nowhere.
    pub fn is_plausible(&self) -> bool {
        self.group_heap_bytes <= MAX_SIZE
            && self.idempotence.is_plausible()
            && self.shelves().all(Entries::is_plausible)
            && self.groups.values().all(|group| group.is_plausible())
    }

    /// Restores what a checkpoint leaves out.
    pub(super) fn revive(&mut self) {
        let mut has_timers = self.policy != StreamPolicy::default();
        for group in self.groups.values_mut().map(Arc::make_mut) {
            group.revive();
            has_timers |= group.policy != GroupPolicy::default();
        }
        if has_timers || self.schedule.is_some() || self.idempotence.tracked > 0 {
            self.upkeep.due_by(0);
        }
    }

    /// Moves the seen-time of a consumer, which an empty poll does without a record.
    pub fn see(&mut self, group: &[u8], consumer: &[u8], now_ms: u64) {
        if let Some(group) = self
            .groups
            .get_mut(group)
            .filter(|group| group.owner(consumer).is_some())
        {
            Arc::make_mut(group).see(consumer, now_ms, None);
        }
    }

    pub fn counters_mut(&mut self, group: &[u8]) -> Option<&mut GroupCounters> {
        Some(&mut Arc::make_mut(self.groups.get_mut(group)?).counters)
    }

    /// See [`Group::next_burial_ms`].
    pub fn put_off_burials(&mut self, group: &[u8], until_ms: u64) {
        if let Some(group) = self.groups.get_mut(group) {
            Arc::make_mut(group).stuck_until_ms = until_ms;
        }
    }

    /// Frees a slice of what deleted consumers left behind. True if there is more.
    pub fn sweep_orphans(&mut self) -> bool {
        let unswept = self
            .groups
            .values_mut()
            .find(|group| group.pending.has_orphans());
        unswept
            .map(|group| Arc::make_mut(group).pending.sweep())
            .is_some()
    }

    #[inline]
    pub(super) fn apply(&mut self, change: &Change, place: Place, trash: &mut Trash) {
        match *change {
            Change::Added {
                shelf,
                ordinal,
                id,
                payload_len,
            } if shelf == self.entries.shelf() => {
                self.entries.add(ordinal, id, payload_len, place);
                self.last_id = id;
                self.entries_added = self.entries_added.wrapping_add(1);
                if let Some(max_age_ms) = self.policy.max_age_ms {
                    self.upkeep
                        .due_by(self.upkeep.tidy_time(id.ms.saturating_add(max_age_ms)));
                }
            }
            Change::Added {
                shelf,
                ordinal,
                id,
                payload_len,
            } => {
                let schedule = self
                    .schedule
                    .get_or_insert_with(|| Box::new(Schedule::new(shelf)));
                schedule.messages.add(ordinal, id, payload_len, place);
            }
            Change::Stream(ref change) => self.apply_to_stream(change),
            Change::Group { name, ref change } => self.apply_to_group(name, change, trash),
            _ => {}
        }
    }

    fn apply_to_stream(&mut self, change: &StreamChange) {
        match *change {
            StreamChange::Trimmed {
                before,
                payload_bytes,
            } => self.entries.trim(before, payload_bytes),
            StreamChange::Removed {
                ref entries,
                max_deleted_id,
            } => {
                entries
                    .iter()
                    .for_each(|&(ordinal, len)| self.entries.remove(ordinal, len));
                self.max_deleted_id = max_deleted_id;
            }
            StreamChange::BlocksRestarted => self.restart_blocks(),
            StreamChange::CountersSet {
                last_id,
                entries_added,
                max_deleted_id,
            } => {
                (self.last_id, self.entries_added) = (last_id, entries_added);
                self.max_deleted_id = max_deleted_id;
                self.upkeep.forget_what_is_needed();
            }
            StreamChange::IdempotenceSet(limits) => self.idempotence.set_limits(limits),
            StreamChange::Remembered {
                producer,
                message,
                id,
            } => {
                self.idempotence.remember(producer, message, id);
                self.upkeep.due_by(self.idempotence.expiry_ms(id));
            }
            StreamChange::DuplicateSeen => self.idempotence.duplicates += 1,
            StreamChange::Forgotten { through_ms } => self.idempotence.forget_through(through_ms),
            StreamChange::PolicySet(policy) => {
                self.policy = policy;
                self.upkeep.forget_what_is_needed();
                self.upkeep.due_by(0);
            }
            StreamChange::Scheduled { token, due_ms } => {
                self.schedule
                    .iter_mut()
                    .for_each(|schedule| schedule.enqueue(token, due_ms));
                self.upkeep.due_by(due_ms);
            }
            StreamChange::Unscheduled {
                token,
                ordinal,
                payload_len,
            } => {
                self.schedule
                    .iter_mut()
                    .for_each(|schedule| schedule.remove(token, ordinal, payload_len));
            }
        }
    }

    fn restart_blocks(&mut self) {
        let (entries, restarts) = (&self.entries, &mut self.block_restarts);
        let end = entries.next_ordinal();
        while restarts
            .pop_back_if(|restart| entries.count(&(*restart..end)) == 0)
            .is_some()
        {}
        restarts.push_back(end);
        while restarts
            .get(1)
            .is_some_and(|&second| second <= entries.nth(0))
        {
            restarts.pop_front();
        }
    }

    fn apply_to_group(&mut self, name: &[u8], change: &GroupChange, trash: &mut Trash) {
        if matches!(change, GroupChange::Positioned { .. }) && !self.groups.contains_key(name) {
            self.group_heap_bytes += Group::default().heap_bytes() + name.len() as u64;
            self.groups.insert(name.into(), Arc::default());
        }
        let Some(group) = self.groups.get_mut(name) else {
            return;
        };
        let heap_bytes = group.heap_bytes();
        self.group_heap_bytes = self.group_heap_bytes.saturating_sub(heap_bytes);
        if let GroupChange::Destroyed = change {
            self.group_heap_bytes = self.group_heap_bytes.saturating_sub(name.len() as u64);
            let group = self.groups.remove(name);
            if (Footprint {
                heap_bytes,
                disk_bytes: 0,
            })
            .is_slow_to_free()
            {
                trash.push(Box::new(group));
            }
        } else {
            let group = Arc::make_mut(group);
            group.apply(change);
            self.group_heap_bytes += group.heap_bytes();
            self.upkeep.due_by(due_after(group, change));
        }
        match change {
            GroupChange::Settled { ids } => self.upkeep.note_settled(ids),
            GroupChange::Positioned { .. }
            | GroupChange::Destroyed
            | GroupChange::ConsumerDeleted { .. } => {
                self.upkeep.forget_what_is_needed();
            }
            _ => {}
        }
        if self.policy.retain_unacked {
            self.upkeep.due_by(self.upkeep.tidy_time(0));
        }
    }
}

/// When a group that has just changed may need the timer.
fn due_after(group: &Group, change: &GroupChange) -> u64 {
    let idle_ms = match *change {
        _ if group.pending.has_orphans() => return 0,
        GroupChange::PolicySet(_) => return 0,
        GroupChange::ConsumerSeen { at_ms, .. }
        | GroupChange::Delivered { at_ms, .. }
        | GroupChange::Claimed {
            active_ms: Some(at_ms),
            ..
        } => at_ms.saturating_add(group.policy.consumer_ttl_ms.unwrap_or(u64::MAX)),
        _ => u64::MAX,
    };
    idle_ms
        .min(group.pending.next_retry_ms())
        .min(group.next_burial_ms())
}
