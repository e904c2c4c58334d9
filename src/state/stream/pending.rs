//! A pending list: entries that were delivered and not yet acknowledged, at 40 bytes each.
//!
//! Deleting a consumer takes constant time. Its entries become *orphans*, which no query shows,
//! and are swept out a slice at a time.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::policy::Redelivery;
use super::tree::{Keyed, Node, Rank, Summary};
use crate::state::EntryId;

const SLICE_LEN: usize = 4096;

/// A consumer's number within its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner(pub(super) u32);

impl Owner {
    /// Owns what was given back.
    pub const NOBODY: Self = Self(0);
    pub(super) const REMOVED: Self = Self(u32::MAX);

    #[inline]
    pub(super) fn bit(self) -> u128 {
        1 << (self.0 % u128::BITS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub id: EntryId,
    /// Zero if nobody owns the entry.
    pub delivered_ms: u64,
    pub deliveries: u64,
    pub owner: Owner,
    /// Orders entries that share a delivery time by when they were given it.
    pub(super) turn: u32,
}

#[derive(Clone, Default)]
pub struct PendingList {
    root: Node,
    len: u64,
    rules: Redelivery,
    /// Deleted owners, each with the ID that the sweep of its entries has reached.
    orphaned: Vec<(Owner, EntryId)>,
}

impl PendingList {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn shows(&self, pending: &Pending) -> bool {
        is_shown(&self.orphaned, pending)
    }

    pub fn get(&self, id: EntryId) -> Option<&Pending> {
        self.root.get(id).filter(|pending| self.shows(pending))
    }

    pub fn last(&self) -> Option<&Pending> {
        self.root.last(&|pending| self.shows(pending))
    }

    pub fn iter_from(&self, id: EntryId) -> impl Iterator<Item = &Pending> {
        self.search(id, None, u64::MAX)
    }

    /// The entries from `id` on that have this owner and were delivered no later than `latest_ms`.
    pub fn search(
        &self,
        id: EntryId,
        owner: Option<Owner>,
        latest_ms: u64,
    ) -> impl Iterator<Item = &Pending> {
        let owners = owner.map_or(u128::MAX, Owner::bit);
        let may_match =
            move |summary: &Summary| summary.owners & owners != 0 && summary.oldest.0 <= latest_ms;
        self.root.iter_from(id, may_match).filter(move |pending| {
            owner.is_none_or(|owner| pending.owner == owner)
                && pending.delivered_ms <= latest_ms
                && self.shows(pending)
        })
    }

    /// Those of `ids`, which ascend, that are pending.
    pub fn among(&self, ids: &[EntryId]) -> Vec<EntryId> {
        let mut found = Vec::with_capacity(ids.len());
        let mut rest = ids;
        // Acknowledgements mostly name neighbours: walk while they do, and seek when they skip.
        while let Some(&first) = rest.first() {
            if self.get(first).is_none() {
                rest = &rest[1..];
                continue;
            }
            let matched = self
                .iter_from(first)
                .zip(rest)
                .take_while(|(pending, id)| pending.id == **id)
                .count();
            found.extend_from_slice(&rest[..matched]);
            rest = &rest[matched.max(1)..];
        }
        found
    }

    /// The entries delivered no later than `latest_ms`, the longest idle first.
    pub fn by_age(&self, latest_ms: u64) -> impl Iterator<Item = &Pending> {
        self.ranked(|summary| summary.oldest, latest_ms)
    }

    /// The entries that a policy hands out again by `now_ms`, the longest overdue first.
    pub fn due_for_retry(&self, now_ms: u64) -> impl Iterator<Item = &Pending> {
        self.ranked(|summary| (summary.retry_ms, 0), now_ms)
    }

    pub fn due_for_dead_letter(&self, now_ms: u64) -> impl Iterator<Item = &Pending> {
        self.ranked(|summary| (summary.dead_ms, 0), now_ms)
    }

    fn ranked(&self, rank: fn(&Summary) -> Rank, latest_ms: u64) -> impl Iterator<Item = &Pending> {
        self.root
            .iter_ranked(&self.rules, rank, latest_ms)
            .filter(|pending| self.shows(pending))
    }

    /// No entry was delivered earlier. Like the two below, `u64::MAX` if there is none.
    pub fn oldest_ms(&self) -> u64 {
        self.root.summary.oldest.0
    }

    pub fn next_retry_ms(&self) -> u64 {
        self.root.summary.retry_ms
    }

    pub fn next_dead_letter_ms(&self) -> u64 {
        self.root.summary.dead_ms
    }

    pub(super) fn set_rules(&mut self, rules: Redelivery) {
        if self.rules != rules {
            self.rules = rules;
            self.root.resummarise(&rules);
        }
    }

    /// Replaces each item's entry, or its absence, with what `change` returns. The items ascend.
    pub(super) fn edit<T: Keyed>(
        &mut self,
        items: &[T],
        mut change: impl FnMut(&T, Option<&Pending>) -> Option<Pending>,
    ) {
        let Self {
            root,
            len,
            rules,
            orphaned,
        } = self;
        root.edit(items, rules, &mut |item, old| {
            let old = old.filter(|old| is_shown(orphaned, old));
            let new = change(item, old);
            *len = (*len + u64::from(new.is_some())).saturating_sub(old.is_some().into());
            new
        });
    }

    /// Drops all `count` entries of an owner.
    pub(super) fn orphan(&mut self, owner: Owner, count: u64) {
        if count > 0 {
            self.len = self.len.saturating_sub(count);
            self.orphaned.push((owner, EntryId::MIN));
            self.sweep();
        }
    }

    pub fn has_orphans(&self) -> bool {
        !self.orphaned.is_empty()
    }

    /// Frees a slice of the orphans.
    pub(super) fn sweep(&mut self) {
        let Some((owner, from)) = self.orphaned.pop() else {
            return;
        };
        let mut nearby = self
            .root
            .iter_from(from, |summary| summary.owners & owner.bit() != 0);
        let slice = nearby
            .by_ref()
            .take(SLICE_LEN)
            .filter(|pending| pending.owner == owner);
        let ids: Vec<_> = slice.map(|pending| pending.id).collect();
        self.orphaned
            .extend(nearby.next().map(|next| (owner, next.id)));
        drop(nearby);
        self.root.edit(&ids, &self.rules, &mut |_, _| None);
    }
}

#[inline]
fn is_shown(orphaned: &[(Owner, EntryId)], pending: &Pending) -> bool {
    orphaned.iter().all(|(owner, _)| *owner != pending.owner)
}

impl Serialize for PendingList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = serializer.serialize_seq(Some(self.len as usize))?;
        self.iter_from(EntryId::MIN)
            .try_for_each(|pending| entries.serialize_element(pending))?;
        entries.end()
    }
}

impl<'de> Deserialize<'de> for PendingList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

/// Loads a slice at a time, so that a long list is never in memory twice.
impl<'de> Visitor<'de> for PendingList {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("pending entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        loop {
            let slice = std::iter::from_fn(|| entries.next_element().transpose()).take(SLICE_LEN);
            let slice = slice.collect::<Result<Vec<Pending>, _>>()?;
            self.edit(&slice, |pending, _| Some(*pending));
            if slice.len() < SLICE_LEN {
                return Ok(self);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_map_and_leaves_snapshots_alone() {
        for seed in 0..6 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut list, mut model) =
                (PendingList::default(), BTreeMap::<EntryId, Pending>::new());
            let mut first_owner = 1;
            for turn in 0..120 {
                let (snapshot, was) = (list.clone(), model.clone());
                let (start, stride) = (rng.u64(..9000), rng.usize(1..4));
                let ids: Vec<_> = (start..)
                    .step_by(stride)
                    .take(1 << rng.u8(..13))
                    .map(|ms| EntryId::new(ms, 0))
                    .collect();
                let owner = Owner(first_owner + rng.u32(..3));
                match rng.u8(..12) {
                    0 => {
                        let before = model.len();
                        model.retain(|_, pending| pending.owner.0 != first_owner);
                        list.orphan(Owner(first_owner), (before - model.len()) as u64);
                        first_owner += 1;
                    }
                    1 => list.sweep(),
                    2..7 => {
                        let expected: Vec<_> = ids
                            .iter()
                            .copied()
                            .filter(|id| model.remove(id).is_some())
                            .collect();
                        assert_eq!(list.among(&ids), expected);
                        list.edit(&ids, |_, _| None);
                    }
                    _ => {
                        let delivered_ms = rng.u64(..20);
                        let new = |id| Pending {
                            id,
                            delivered_ms,
                            deliveries: 1,
                            owner,
                            turn,
                        };
                        model.extend(ids.iter().map(|&id| (id, new(id))));
                        list.edit(&ids, |&id, _| Some(new(id)));
                    }
                }
                assert_eq!(list.len(), model.len() as u64);
                assert_eq!(list.last(), model.values().next_back());
                assert!(list.iter_from(EntryId::MIN).eq(model.values()));
                assert!(snapshot.iter_from(EntryId::MIN).eq(was.values()));
                let wanted = model
                    .range(ids[0]..)
                    .map(|(_, p)| p)
                    .filter(|p| p.owner == owner && p.delivered_ms <= 9);
                assert!(list.search(ids[0], Some(owner), 9).eq(wanted));
                let mut idle: Vec<_> = model.values().filter(|p| p.delivered_ms <= 5).collect();
                idle.sort_by_key(|p| (p.delivered_ms, p.turn));
                assert!(list.by_age(5).eq(idle));
            }
        }
    }
}
