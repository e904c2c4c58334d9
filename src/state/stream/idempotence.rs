//! What idempotent XADD remembers: each producer's latest message IDs, with their entry IDs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{MAX_SIZE, MAX_TOTAL};
use crate::state::{EntryId, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdempotenceLimits {
    pub duration_s: u64,
    pub per_producer: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Idempotence {
    pub limits: IdempotenceLimits,
    pub tracked: u64,
    pub added: u64,
    pub duplicates: u64,
    name_bytes: u64,
    producers: BTreeMap<Name, Arc<Producer>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "VecDeque<(Name, EntryId)>", into = "VecDeque<(Name, EntryId)>")]
struct Producer {
    oldest_first: VecDeque<(Name, EntryId)>,
    by_message: HashMap<Name, EntryId>,
}

impl From<VecDeque<(Name, EntryId)>> for Producer {
    fn from(oldest_first: VecDeque<(Name, EntryId)>) -> Self {
        Self {
            by_message: oldest_first.iter().cloned().collect(),
            oldest_first,
        }
    }
}

impl From<Producer> for VecDeque<(Name, EntryId)> {
    fn from(producer: Producer) -> Self {
        producer.oldest_first
    }
}

impl Idempotence {
    pub(super) fn new(limits: IdempotenceLimits) -> Self {
        Self {
            limits,
            tracked: 0,
            added: 0,
            duplicates: 0,
            name_bytes: 0,
            producers: BTreeMap::new(),
        }
    }

    pub fn find(&self, producer: &[u8], message: &[u8]) -> Option<EntryId> {
        self.producers
            .get(producer)?
            .by_message
            .get(message)
            .copied()
    }

    pub fn producer_count(&self) -> usize {
        self.producers.len()
    }

    /// When the first message is to be forgotten.
    pub fn next_expiry_ms(&self) -> Option<u64> {
        let oldest = self
            .producers
            .values()
            .filter_map(|producer| producer.oldest_first.front());
        oldest.map(|(_, id)| self.expiry_ms(*id)).min()
    }

    pub(super) fn expiry_ms(&self, id: EntryId) -> u64 {
        id.ms
            .saturating_add(self.limits.duration_s.saturating_mul(1000))
    }

    pub(super) fn is_plausible(&self) -> bool {
        self.tracked.max(self.name_bytes) <= MAX_SIZE
            && self.added.max(self.duplicates) <= MAX_TOTAL
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> u64 {
        self.name_bytes + self.tracked * 100 + self.producers.len() as u64 * 200
    }

    pub(super) fn set_limits(&mut self, limits: IdempotenceLimits) {
        *self = Self {
            added: self.added,
            duplicates: self.duplicates,
            ..Self::new(limits)
        };
    }

    pub(super) fn remember(&mut self, name: &[u8], message: &[u8], id: EntryId) {
        if !self.producers.contains_key(name) {
            self.producers.insert(name.into(), Arc::default());
            self.name_bytes += name.len() as u64;
        }
        let Some(producer) = self.producers.get_mut(name).map(Arc::make_mut) else {
            return;
        };
        let message = Name::from(message);
        self.added += 1;
        self.tracked += 1;
        self.name_bytes += message.len() as u64;
        producer.by_message.insert(message.clone(), id);
        producer.oldest_first.push_back((message, id));
        if producer.oldest_first.len() as u64 > self.limits.per_producer {
            producer.forget_oldest(&mut self.tracked, &mut self.name_bytes);
        }
    }

    pub(super) fn forget_through(&mut self, through_ms: u64) {
        self.producers.retain(|name, producer| {
            while producer
                .oldest_first
                .front()
                .is_some_and(|(_, id)| id.ms <= through_ms)
            {
                Arc::make_mut(producer).forget_oldest(&mut self.tracked, &mut self.name_bytes);
            }
            let is_empty = producer.oldest_first.is_empty();
            self.name_bytes =
                self.name_bytes
                    .saturating_sub(if is_empty { name.len() as u64 } else { 0 });
            !is_empty
        });
    }
}

impl Producer {
    fn forget_oldest(&mut self, tracked: &mut u64, name_bytes: &mut u64) {
        if let Some((message, _)) = self.oldest_first.pop_front() {
            self.by_message.remove(&message);
            *tracked = tracked.saturating_sub(1);
            *name_bytes = name_bytes.saturating_sub(message.len() as u64);
        }
    }
}
