//! A consumer group: its position, its consumers and what is pending with them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tree::Keyed;
use super::{
    Entries, GroupPolicy, Lanes, MAX_SIZE, Owner, PENDING_HEAP_BYTES, Pending, PendingList,
};
use crate::log::{Damage, Segments};
use crate::state::{EntryId, GroupChange, Name};

#[derive(Clone, Serialize, Deserialize)]
pub struct Consumer {
    pub name: Name,
    pub seen_ms: u64,
    pub active_ms: Option<u64>,
    pub pending: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Group {
    pub last_delivered: EntryId,
    pub entries_read: Option<u64>,
    pub pending: PendingList,
    pub policy: GroupPolicy,
    /// Present once the group has had ORDER-BY.
    pub lanes: Option<Arc<Lanes>>,
    /// How many pending entries nobody owns.
    pub released: u64,
    owners: BTreeMap<Name, Owner>,
    consumers: BTreeMap<Owner, Consumer>,
    consumer_name_bytes: usize,
    last_owner: Owner,
    turn: u32,
    #[serde(skip)]
    pub counters: GroupCounters,
    /// A dead letter could not be delivered, and the timer does not try again before this time.
    #[serde(skip)]
    pub(super) stuck_until_ms: u64,
}

/// What the group's policy has done since start-up.
#[derive(Clone, Copy, Default)]
pub struct GroupCounters {
    pub redelivered: u64,
    pub dead_lettered: u64,
}

impl Group {
    pub fn owner(&self, consumer: &[u8]) -> Option<Owner> {
        self.owners.get(consumer).copied()
    }

    pub fn consumer(&self, owner: Owner) -> Option<&Consumer> {
        self.consumers.get(&owner)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = (Owner, &Consumer)> {
        self.consumers_from(&[])
    }

    /// The same, without those whose names are lower.
    pub fn consumers_from<'a>(
        &'a self,
        name: &[u8],
    ) -> impl Iterator<Item = (Owner, &'a Consumer)> + use<'a> {
        self.owners
            .range::<[u8], _>((Bound::Included(name), Bound::Unbounded))
            .filter_map(|(_, &owner)| Some((owner, self.consumer(owner)?)))
    }

    /// Whether the group still has to read or acknowledge this entry.
    pub fn needs(&self, id: EntryId) -> bool {
        id > self.last_delivered
            || self.pending.get(id).is_some()
            || self
                .lanes
                .as_ref()
                .is_some_and(|lanes| lanes.held().contains_key(&id))
    }

    /// When the timer is next to move entries to the dead-letter stream.
    pub fn next_burial_ms(&self) -> u64 {
        self.pending.next_dead_letter_ms().max(self.stuck_until_ms)
    }

    /// The group needs no entry from `from` up to this ID.
    pub fn first_needed(&self, from: EntryId) -> EntryId {
        let pending = self
            .pending
            .iter_from(from)
            .next()
            .map(|pending| pending.id);
        let held = self
            .lanes
            .as_ref()
            .and_then(|lanes| Some(*lanes.held().range(from..).next()?.0));
        [pending, held, self.last_delivered.next()]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(EntryId::MAX)
    }

    /// The ordinals of the live entries that ORDER-BY holds back, in order.
    pub fn held<'a>(&'a self, entries: &'a Entries) -> impl Iterator<Item = u64> {
        let held = self.lanes.iter().flat_map(|lanes| lanes.held().values());
        held.map(|held| held.ordinal)
            .filter(|&ordinal| entries.is_live(ordinal))
    }

    /// Exactly how many entries the group has yet to read.
    pub fn lag(&self, entries: &Entries, segments: &Segments) -> Result<u64, Damage> {
        let ahead = entries.seek_after(segments, self.last_delivered)?..entries.next_ordinal();
        Ok(entries.count(&ahead) + self.held(entries).count() as u64)
    }

    pub(super) fn heap_bytes(&self) -> u64 {
        (self.unshared_bytes() + self.consumer_name_bytes) as u64
            + self.pending.len() * PENDING_HEAP_BYTES
    }

    /// What a change copies while a snapshot holds the group.
    pub fn unshared_bytes(&self) -> usize {
        let lanes = self.lanes.as_ref().map_or(0, |lanes| lanes.heap_bytes());
        size_of::<Self>() + 128 + self.consumers.len() * 160 + lanes
    }

    pub(super) fn is_plausible(&self) -> bool {
        let counts = self.consumers.values().map(|consumer| consumer.pending);
        let mut sizes = counts.chain([self.released, self.consumer_name_bytes as u64]);
        sizes.all(|size| size <= MAX_SIZE) && self.lanes.as_deref().is_none_or(Lanes::is_plausible)
    }

    /// Restores what a checkpoint leaves out.
    pub(super) fn revive(&mut self) {
        self.pending.set_rules(self.policy.redelivery());
    }

    pub(super) fn apply(&mut self, change: &GroupChange) {
        match change {
            GroupChange::Positioned {
                last_delivered,
                entries_read,
            } => {
                (self.last_delivered, self.entries_read) = (*last_delivered, *entries_read);
                self.edit_lanes(Lanes::rewind);
            }
            GroupChange::Destroyed => {}
            GroupChange::ConsumerSeen { consumer, at_ms } => _ = self.see(consumer, *at_ms, None),
            GroupChange::ConsumerDeleted { consumer } => self.delete_consumer(consumer),
            GroupChange::Delivered {
                consumer,
                at_ms,
                ids,
                last_delivered,
                entries_read,
            } => {
                (self.last_delivered, self.entries_read) = (*last_delivered, *entries_read);
                let owner = self.see(consumer, *at_ms, (!ids.is_empty()).then_some(*at_ms));
                self.assign(ids, owner, *at_ms, |_| 1);
            }
            GroupChange::Claimed {
                consumer,
                delivered_ms,
                active_ms,
                entries,
            } => {
                let owner = self.see(consumer, active_ms.unwrap_or(*delivered_ms), *active_ms);
                self.assign(entries, owner, *delivered_ms, |&(_, deliveries)| deliveries);
            }
            GroupChange::Released { entries } => {
                self.assign(entries, Owner::NOBODY, 0, |&(_, n)| n)
            }
            GroupChange::Settled { ids } => {
                self.replace(ids, |_| None);
                self.edit_lanes(|lanes| ids.iter().for_each(|&id| lanes.settle(id)));
            }
            GroupChange::PolicySet(policy) => {
                if policy.order_by != self.policy.order_by {
                    Arc::make_mut(self.lanes.get_or_insert_default()).dissolve();
                }
                self.policy = GroupPolicy::clone(policy);
                self.revive();
            }
            GroupChange::Laned { pending, held } => self.edit_lanes(|lanes| {
                pending
                    .iter()
                    .for_each(|&(id, lane)| lanes.occupy(id, lane));
                held.iter()
                    .for_each(|&(id, ordinal, lane)| lanes.hold(id, ordinal, lane));
            }),
        }
    }

    /// Finds or creates a consumer, and moves its clocks.
    pub(super) fn see(&mut self, name: &[u8], seen_ms: u64, active_ms: Option<u64>) -> Owner {
        let owner = self
            .owner(name)
            .unwrap_or_else(|| self.create_consumer(name.into()));
        if let Some(consumer) = self.consumers.get_mut(&owner) {
            consumer.seen_ms = seen_ms;
            consumer.active_ms = active_ms.or(consumer.active_ms);
        }
        owner
    }

    fn create_consumer(&mut self, name: Name) -> Owner {
        loop {
            self.last_owner = Owner(self.last_owner.0 % (Owner::REMOVED.0 - 1) + 1);
            if !self.consumers.contains_key(&self.last_owner) {
                break;
            }
        }
        self.consumer_name_bytes += name.len();
        self.owners.insert(name.clone(), self.last_owner);
        self.consumers.insert(
            self.last_owner,
            Consumer {
                name,
                seen_ms: 0,
                active_ms: None,
                pending: 0,
            },
        );
        self.last_owner
    }

    fn delete_consumer(&mut self, name: &[u8]) {
        let Some(owner) = self.owners.remove(name) else {
            return;
        };
        self.consumer_name_bytes = self.consumer_name_bytes.saturating_sub(name.len());
        let count = self.consumers.remove(&owner).map_or(0, |gone| gone.pending);
        if let Some(lanes) = self.lanes.as_mut().map(Arc::make_mut) {
            let owned = self.pending.search(EntryId::MIN, Some(owner), u64::MAX);
            (owned.take(count as usize)).for_each(|pending| lanes.settle(pending.id));
        }
        self.pending.orphan(owner, count);
    }

    fn assign<T: Keyed>(
        &mut self,
        items: &[T],
        owner: Owner,
        delivered_ms: u64,
        deliveries: impl Fn(&T) -> u64,
    ) {
        self.turn = self.turn.wrapping_add(1);
        let turn = self.turn;
        self.replace(items, |item| {
            Some(Pending {
                id: item.id(),
                delivered_ms,
                deliveries: deliveries(item),
                owner,
                turn,
            })
        });
        *self.count_of(owner) += items.len() as u64;
        self.edit_lanes(|lanes| items.iter().for_each(|item| lanes.deliver(item.id())));
    }

    /// Replaces entries, and takes the old ones off their owners' counts.
    fn replace<T: Keyed>(&mut self, items: &[T], new: impl Fn(&T) -> Option<Pending>) {
        let Self {
            pending,
            consumers,
            released,
            ..
        } = self;
        pending.edit(items, |item, old| {
            if let Some(old) = old {
                let count = consumers
                    .get_mut(&old.owner)
                    .map_or(&mut *released, |c| &mut c.pending);
                *count = count.saturating_sub(1);
            }
            new(item)
        });
    }

    fn count_of(&mut self, owner: Owner) -> &mut u64 {
        self.consumers
            .get_mut(&owner)
            .map_or(&mut self.released, |consumer| &mut consumer.pending)
    }

    fn edit_lanes(&mut self, change: impl FnOnce(&mut Lanes)) {
        if let Some(lanes) = &mut self.lanes {
            change(Arc::make_mut(lanes));
        }
    }
}
