//! ORDER-BY: entries that share a value share a *lane*, and a lane has one entry out at a time.
//!
//! An entry whose lane is taken when the group reaches it is *held*: the group moves past it, and
//! it is delivered once it is first in a free lane.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::MAX_SIZE;
use crate::state::EntryId;

/// A hash of the value. Two values that collide only wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane(u64);

impl Lane {
    /// FNV-1a, because lanes are stored and the hash must never change.
    pub fn of(value: &[u8]) -> Self {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01B3);
        Self(value.iter().fold(0xCBF2_9CE4_8422_2325, step))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Held {
    pub ordinal: u64,
    /// None once ORDER-BY is gone.
    pub lane: Option<Lane>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lanes {
    of_pending: HashMap<EntryId, Lane>,
    /// How many pending entries each busy lane has. More than one only if they predate the policy.
    busy: HashMap<Lane, u64>,
    held: BTreeMap<EntryId, Held>,
    queues: BTreeSet<(Lane, EntryId)>,
    /// The held entries that are first in a free lane.
    ready: BTreeSet<EntryId>,
}

impl Lanes {
    pub fn held(&self) -> &BTreeMap<EntryId, Held> {
        &self.held
    }

    pub fn ready(&self) -> impl Iterator<Item = (EntryId, Held)> {
        self.ready
            .iter()
            .filter_map(|id| Some((*id, *self.held.get(id)?)))
    }

    /// Whether a new entry in this lane must wait.
    pub fn is_taken(&self, lane: Lane) -> bool {
        self.busy.contains_key(&lane) || self.first_in(lane).is_some()
    }

    pub(super) fn is_plausible(&self) -> bool {
        self.busy.values().all(|&count| count <= MAX_SIZE)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.of_pending.len() * 56 + self.held.len() * 120
    }

    fn first_in(&self, lane: Lane) -> Option<EntryId> {
        self.queues
            .range((lane, EntryId::MIN)..=(lane, EntryId::MAX))
            .next()
            .map(|&(_, id)| id)
    }

    /// Changes a lane, keeping `ready` true.
    fn edit(&mut self, lane: Lane, change: impl FnOnce(&mut Self)) {
        if let Some(first) = self.first_in(lane) {
            self.ready.remove(&first);
        }
        change(self);
        let first = self
            .first_in(lane)
            .filter(|_| !self.busy.contains_key(&lane));
        self.ready.extend(first);
    }

    pub(super) fn occupy(&mut self, id: EntryId, lane: Lane) {
        if self.of_pending.insert(id, lane).is_none() {
            self.edit(lane, |lanes| *lanes.busy.entry(lane).or_default() += 1);
        }
    }

    pub(super) fn hold(&mut self, id: EntryId, ordinal: u64, lane: Lane) {
        self.unhold(id);
        self.held.insert(
            id,
            Held {
                ordinal,
                lane: Some(lane),
            },
        );
        self.edit(lane, |lanes| _ = lanes.queues.insert((lane, id)));
    }

    fn unhold(&mut self, id: EntryId) -> Option<Lane> {
        let held = self.held.remove(&id)?;
        self.ready.remove(&id);
        let lane = held.lane?;
        self.edit(lane, |lanes| _ = lanes.queues.remove(&(lane, id)));
        Some(lane)
    }

    /// An entry became pending. If it was held, it now occupies its lane.
    pub(super) fn deliver(&mut self, id: EntryId) {
        if let Some(lane) = self.unhold(id) {
            self.occupy(id, lane);
        }
    }

    /// An entry is no longer pending or held.
    pub(super) fn settle(&mut self, id: EntryId) {
        // After a rewind it can be both, and is then still to be delivered again.
        let Some(lane) = self.of_pending.remove(&id) else {
            self.unhold(id);
            return;
        };

        self.edit(lane, |lanes| match lanes.busy.get_mut(&lane) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = lanes.busy.remove(&lane),
        });
    }

    /// Forgets every lane. What was held is ready.
    pub(super) fn dissolve(&mut self) {
        let mut held = std::mem::take(&mut self.held);
        held.values_mut().for_each(|held| held.lane = None);
        *self = Self {
            ready: held.keys().copied().collect(),
            held,
            ..Self::default()
        };
    }

    /// Forgets what was held.
    pub(super) fn rewind(&mut self) {
        self.held.clear();
        self.queues.clear();
        self.ready.clear();
    }
}
