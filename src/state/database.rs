//! One of the sixteen keyspaces.
//!
//! A key keeps its slot for as long as its name exists, even when its value is replaced. A scan in
//! slot order therefore meets every key that exists from the scan's start to its end.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use triomphe::Arc;

use super::slots::{Slot, Slots};
use super::stream::{Entries, Shelf};
use super::{Footprint, Object, Trash};
use crate::log::Position;

#[derive(Default)]
pub struct Database {
    slots: Slots,
    free_slots: Vec<Slot>,
    /// Slots with half of their key's hash, so that growing need not visit the objects.
    by_name: HashTable<(Slot, u32)>,
    hasher: RandomState,
    /// A command looks at its key and then changes it, and the next often has the same key.
    last_found: Cell<Slot>,
    by_stream_shelf: HashMap<Shelf, Slot>,
    totals: Totals,
    removed_at: Position,
    replaced_at: Position,
}

/// What is kept in step with every change to an object.
#[derive(Default)]
struct Totals {
    footprint: Footprint,
    expiring: usize,
    expiry_sum_ms: u128,
    timers: BTreeSet<(u64, Slot)>,
}

#[derive(Clone, Copy, Default)]
struct Measure {
    footprint: Footprint,
    expires_at_ms: Option<u64>,
    due_ms: Option<u64>,
}

impl Measure {
    #[inline(always)]
    fn of(object: &Object) -> Self {
        Self {
            footprint: object.footprint(),
            expires_at_ms: object.expires_at_ms,
            due_ms: object.due_ms(),
        }
    }
}

impl Totals {
    #[inline(always)]
    fn update(&mut self, slot: Slot, old: Measure, new: Measure) {
        self.footprint = self.footprint - old.footprint + new.footprint;
        if (old.expires_at_ms, old.due_ms) != (new.expires_at_ms, new.due_ms) {
            self.update_times(slot, old, new);
        }
    }

    fn update_times(&mut self, slot: Slot, old: Measure, new: Measure) {
        if old.expires_at_ms != new.expires_at_ms {
            self.expiring += usize::from(new.expires_at_ms.is_some());
            self.expiring -= usize::from(old.expires_at_ms.is_some());
            self.expiry_sum_ms += u128::from(new.expires_at_ms.unwrap_or(0));
            self.expiry_sum_ms -= u128::from(old.expires_at_ms.unwrap_or(0));
        }
        if old.due_ms != new.due_ms {
            if let Some(due_ms) = old.due_ms {
                self.timers.remove(&(due_ms, slot));
            }
            self.timers.extend(new.due_ms.map(|due_ms| (due_ms, slot)));
        }
    }
}

impl Database {
    /// Counts expired keys until their timer removes them.
    pub fn key_count(&self) -> usize {
        self.by_name.len()
    }

    /// Leaves out the expired keys that wait for their timer.
    pub fn live_key_count(&self, now_ms: u64) -> usize {
        let due = self.totals.timers.range(..=(now_ms, Slot::MAX));
        let due = due.filter_map(|&(_, slot)| self.slots.get(slot));
        self.key_count() - due.filter(|object| object.is_expired(now_ms)).count()
    }

    /// How many keys have an expiry, and the mean of their expiry times.
    pub fn expiring(&self) -> (usize, u64) {
        let Totals {
            expiring,
            expiry_sum_ms,
            ..
        } = self.totals;
        (
            expiring,
            expiry_sum_ms.checked_div(expiring as u128).unwrap_or(0) as u64,
        )
    }

    pub fn footprint(&self) -> Footprint {
        self.totals.footprint
    }

    /// The object, even if it has expired.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&Object> {
        self.slots.get(self.slot_of(key)?)
    }

    /// Most likely what [`Self::get`] would find, without reading the object to make sure.
    #[inline]
    pub fn guess(&self, key: &[u8]) -> Option<&Object> {
        let hash = self.short_hash(key);
        let found = self.by_name.find(widen(hash), |&(_, other)| other == hash);
        self.slots.get(found?.0)
    }

    /// Objects in slot order, each with its cursor.
    pub fn scan(&self, cursor: u32) -> impl Iterator<Item = (u32, &Object)> {
        self.slots.iter_from(cursor)
    }

    #[inline]
    pub fn next_due_ms(&self) -> Option<u64> {
        self.totals.timers.first().map(|&(due_ms, _)| due_ms)
    }

    /// The object that a timer is next due for, and when.
    pub fn next_due(&self) -> Option<(u64, &Object)> {
        let &(due_ms, slot) = self.totals.timers.first()?;
        Some((due_ms, self.slots.get(slot)?))
    }

    /// What must be committed before a reply may show that a key is missing.
    pub fn removed_at(&self) -> Position {
        self.removed_at
    }

    /// What must be committed before a reply may show anything in this database.
    pub fn settled_at(&self) -> Position {
        self.replaced_at
    }

    pub(super) fn replaced_at(&mut self, at: Position) {
        self.replaced_at = at;
    }

    pub(super) fn slots(&self) -> &Slots {
        &self.slots
    }

    fn short_hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn slot_of(&self, key: &[u8]) -> Option<Slot> {
        let last = self.last_found.get();
        if self
            .slots
            .get(last)
            .is_some_and(|object| *object.key == *key)
        {
            return Some(last);
        }
        self.search(key).inspect(|&slot| self.last_found.set(slot))
    }

    fn search(&self, key: &[u8]) -> Option<Slot> {
        let hash = self.short_hash(key);
        let is_key = |&(slot, stored): &(Slot, u32)| {
            stored == hash
                && self
                    .slots
                    .get(slot)
                    .is_some_and(|object| *object.key == *key)
        };
        self.by_name
            .find(widen(hash), is_key)
            .map(|&(slot, _)| slot)
    }

    /// Adds the object, replacing any of the same name.
    pub(super) fn insert(&mut self, object: Object, trash: &mut Trash) {
        let slot = self.slot_of(&object.key).unwrap_or_else(|| {
            let slot = self.free_slots.pop().unwrap_or(self.by_name.len() as Slot);
            let hash = self.short_hash(&object.key);
            self.by_name
                .insert_unique(widen(hash), (slot, hash), |&(_, hash)| widen(hash));
            slot
        });
        discard(self.vacate(slot), trash);
        self.totals
            .update(slot, Measure::default(), Measure::of(&object));
        if let Some(stream) = object.value.as_stream() {
            self.by_stream_shelf.insert(stream.entries.shelf(), slot);
        }
        *self.slots.cell(slot) = Some(Arc::new(object));
    }

    pub(super) fn delete(&mut self, key: &[u8], at: Position, trash: &mut Trash) {
        discard(self.remove(key, at), trash);
    }

    pub(super) fn rename(&mut self, from: &[u8], to: &[u8], at: Position, trash: &mut Trash) {
        if let Some(object) = self.remove(from, at).map(Arc::unwrap_or_clone) {
            self.insert(
                Object {
                    key: to.into(),
                    changed_at: at,
                    reshaped_at: at,
                    ..object
                },
                trash,
            );
        }
    }

    fn remove(&mut self, key: &[u8], at: Position) -> Option<Arc<Object>> {
        let slot = self.slot_of(key)?;
        let hash = widen(self.short_hash(key));
        self.by_name
            .find_entry(hash, |&(other, _)| other == slot)
            .ok()?
            .remove();
        self.free_slots.push(slot);
        self.removed_at = at;
        self.vacate(slot)
    }

    fn vacate(&mut self, slot: Slot) -> Option<Arc<Object>> {
        let object = self.slots.cell(slot).take()?;
        self.totals
            .update(slot, Measure::of(&object), Measure::default());
        if let Some(stream) = object.value.as_stream() {
            self.by_stream_shelf.remove(&stream.entries.shelf());
        }
        Some(object)
    }

    #[inline]
    pub(super) fn edit<T>(&mut self, key: &[u8], f: impl FnOnce(&mut Object) -> T) -> Option<T> {
        self.edit_slot(self.slot_of(key)?, f)
    }

    #[inline]
    fn edit_slot<T>(&mut self, slot: Slot, f: impl FnOnce(&mut Object) -> T) -> Option<T> {
        let object = self.slots.get_mut(slot)?;
        let old = Measure::of(object);
        let outcome = f(object);
        self.totals.update(slot, old, Measure::of(object));
        Some(outcome)
    }

    pub(super) fn holds(&self, shelf: Shelf) -> bool {
        self.by_stream_shelf.contains_key(&shelf.of_stream())
    }

    /// The stream that owns this shelf.
    pub fn holder(&self, shelf: Shelf) -> Option<&Object> {
        self.slots
            .get(*self.by_stream_shelf.get(&shelf.of_stream())?)
    }

    pub(super) fn edit_shelf(&mut self, shelf: Shelf, f: impl FnOnce(&mut Entries)) {
        if let Some(&slot) = self.by_stream_shelf.get(&shelf.of_stream()) {
            self.edit_slot(slot, |object| object.value.shelf_mut(shelf).map(f));
        }
    }
}

/// The table takes its bucket from a hash's low bits and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn discard(object: Option<Arc<Object>>, trash: &mut Trash) {
    if let Some(object) = object.filter(|object| object.footprint().is_slow_to_free()) {
        trash.push(Box::new(object));
    }
}
