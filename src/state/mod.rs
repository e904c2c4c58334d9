//! Everything that clients can see, and the records that change it.
//!
//! [`State::apply`] is the only code that changes durable state, live and in replay. It reads no
//! clock, touches no file and cannot fail: a record that does not fit the state changes nothing.
//! The large structures are copy-on-write, so a [`Snapshot`] is cheap to take.

mod added;
pub mod data;
mod database;
mod id;
mod object;
mod record;
mod slots;
pub mod stream;

pub use database::Database;
pub use id::EntryId;
pub use object::{Footprint, Object, Value};
pub use record::{Change, GroupChange, Place, Record, StreamChange, read_records, scan_entries};

use std::sync::Arc;

use data::Blob;
use slots::Slots;
use stream::{Entries, Shelf, Stream};

pub const DATABASES: usize = 16;

/// A key, group or consumer name: any bytes.
pub type Name = Arc<[u8]>;

/// Large values that were removed. Freeing them takes time, so it is done elsewhere.
pub type Trash = Vec<Box<dyn Send>>;

#[derive(Default)]
pub struct State {
    databases: [Database; DATABASES],
    next_shelf: Shelf,
    freed_disk_bytes: u64,
    trash: Trash,
}

impl State {
    pub fn starting_at(next_shelf: Shelf) -> Self {
        Self {
            next_shelf,
            ..Self::default()
        }
    }

    /// Puts back an object from a checkpoint.
    pub fn restore(&mut self, db: u8, mut object: Object) {
        if let Some(stream) = object.value.as_stream_mut() {
            stream.revive();
        }
        self.databases[usize::from(db) % DATABASES].insert(object, &mut self.trash);
    }

    pub fn database(&self, db: u8) -> &Database {
        &self.databases[usize::from(db) % DATABASES]
    }

    pub fn databases(&self) -> impl Iterator<Item = (u8, &Database)> {
        (0..).zip(&self.databases)
    }

    /// The shelf for the next stream that is created.
    pub fn next_shelf(&self) -> Shelf {
        self.next_shelf
    }

    pub fn footprint(&self) -> Footprint {
        self.databases
            .iter()
            .map(Database::footprint)
            .fold(Footprint::default(), |a, b| a + b)
    }

    /// A running total of the disk space that deletions have made reclaimable.
    pub fn freed_disk_bytes(&self) -> u64 {
        self.freed_disk_bytes
    }

    pub fn has_trash(&self) -> bool {
        !self.trash.is_empty()
    }

    pub fn take_trash(&mut self) -> Trash {
        std::mem::take(&mut self.trash)
    }

    pub fn apply(&mut self, record: &Record, place: Place) {
        let (db, key, trash) = (
            usize::from(record.db) % DATABASES,
            record.key,
            &mut self.trash,
        );
        if let Change::Swapped { with } = record.change {
            let other = usize::from(with) % DATABASES;
            self.databases.swap(db, other);
            [db, other]
                .into_iter()
                .for_each(|db| self.databases[db].replaced_at(place.end));
            return;
        }
        let database = &mut self.databases[db];
        let disk_bytes = database.footprint().disk_bytes;
        match &record.change {
            Change::Swapped { .. } => {}
            Change::Flushed => {
                trash.push(Box::new(std::mem::take(database)));
                database.replaced_at(place.end);
            }
            Change::Deleted => database.delete(key, place.end, trash),
            Change::Renamed { to } => database.rename(key, to, place.end, trash),
            Change::StreamCreated { shelf, idempotence } => {
                self.next_shelf = self.next_shelf.max(shelf.after_stream());
                let stream = Value::Stream(Box::new(Stream::new(*shelf, *idempotence)));
                database.insert(Object::new(key, stream, place.end), trash);
            }
            &Change::StringSet {
                value,
                expires_at_ms,
            } => {
                let string = Object::new(key, Value::String(Blob::new(value)), place.end);
                database.insert(
                    Object {
                        expires_at_ms,
                        ..string
                    },
                    trash,
                );
            }
            Change::CollectionCreated(addition) => {
                database.insert(Object::new(key, addition.to_value(), place.end), trash);
            }
            change => {
                database.edit(key, |object| object.apply(change, place, trash));
            }
        }
        let freed = disk_bytes.saturating_sub(database.footprint().disk_bytes);
        self.freed_disk_bytes = self.freed_disk_bytes.saturating_add(freed);
    }

    /// Changes what a restart may forget: seen-times of empty polls, timers, cursors, counters.
    pub fn annotate<T>(
        &mut self,
        db: u8,
        key: &[u8],
        f: impl FnOnce(&mut Stream) -> T,
    ) -> Option<T> {
        let database = &mut self.databases[usize::from(db) % DATABASES];
        database
            .edit(key, |object| object.value.as_stream_mut().map(f))
            .flatten()
    }

    /// Changes where a shelf's entries are stored, if the shelf still exists.
    pub fn relocate(&mut self, shelf: Shelf, f: impl FnOnce(&mut Entries)) {
        if let Some(database) = self
            .databases
            .iter_mut()
            .find(|database| database.holds(shelf))
        {
            database.edit_shelf(shelf, f);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let databases = self
            .databases
            .iter()
            .map(|database| database.slots().clone())
            .collect();
        Snapshot {
            databases,
            next_shelf: self.next_shelf,
        }
    }
}

/// The state at one moment.
#[derive(Clone)]
pub struct Snapshot {
    databases: Vec<Slots>,
    pub next_shelf: Shelf,
}

impl Snapshot {
    pub fn objects(&self) -> impl Iterator<Item = (u8, &Object)> {
        (0..)
            .zip(&self.databases)
            .flat_map(|(db, slots)| slots.iter_from(0).map(move |(_, o)| (db, o)))
    }

    /// Changes where entries are stored, on the shelves for which `plan` has something.
    pub fn relocate<P>(
        &mut self,
        plan: impl Fn(Shelf) -> Option<P>,
        apply: impl Fn(&mut Entries, P),
    ) {
        for slots in &mut self.databases {
            let shelves = slots.iter_from(0).flat_map(|(slot, object)| {
                object
                    .value
                    .shelves()
                    .map(move |entries| (slot, entries.shelf()))
            });
            let planned: Vec<_> = shelves
                .filter_map(|(slot, s)| Some((slot, s, plan(s)?)))
                .collect();
            for (slot, shelf, plan) in planned {
                if let Some(entries) = slots.get_mut(slot).and_then(|o| o.value.shelf_mut(shelf)) {
                    apply(entries, plan);
                }
            }
        }
    }
}
