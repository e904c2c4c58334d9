//! Replays a history that has holes in it.
//!
//! Every entry names its key and its shelf, so a stream can be rebuilt without the records that
//! made or renamed it. Where the evidence runs out, messages are kept rather than dropped. On a
//! whole history this is plain replay.

use foldhash::HashSet;

use crate::config::Settings;
use crate::log::{Position, SegmentId};
use crate::state::stream::{Entries, IdempotenceLimits, Shelf};
use crate::state::{
    Change, EntryId, GroupChange, Name, Object, Place, Record, State, StreamChange,
};

/// The state's idea of where entries lie is replaced afterwards, by shelving.
const NOWHERE: SegmentId = SegmentId::log(0);
/// A hole turns the entries before it into a bitmap, which takes 64 MB for this many. No disk holds
/// as many, but one record can have them presumed. Deletions among them are then left undone.
const MAX_ENTRIES_WITH_HOLES: u64 = 1 << 36;

pub struct Replay {
    pub state: State,
    /// Streams that have existed, so that a pack does not bring back a deleted one.
    known: HashSet<Shelf>,
    /// Streams that were given another name because theirs was taken.
    pub displaced: Vec<Shelf>,
}

impl Replay {
    pub fn new(next_shelf: Shelf) -> Self {
        Self {
            state: State::starting_at(next_shelf),
            known: HashSet::default(),
            displaced: Vec::new(),
        }
    }

    pub fn holder(&self, shelf: Shelf) -> Option<(u8, &Object)> {
        self.state
            .databases()
            .find_map(|(db, database)| Some((db, database.holder(shelf)?)))
    }

    pub fn entries(&self, shelf: Shelf) -> Option<&Entries> {
        let (_, object) = self.holder(shelf)?;
        object
            .value
            .shelves()
            .find(|entries| entries.shelf() == shelf)
    }

    pub fn apply(&mut self, db: u8, key: &[u8], change: Change) {
        self.apply_record(&Record { db, key, change });
    }

    fn apply_record(&mut self, record: &Record) {
        let place = Place {
            segment: NOWHERE,
            payload_offset: 0,
            end: Position::default(),
        };
        self.state.apply(record, place);
        self.state.take_trash();
    }

    /// A key from the checkpoint, which overrules what older records suggested.
    pub fn restore(&mut self, db: u8, object: Object) {
        if let Some(stream) = object.value.as_stream() {
            self.take(stream.entries.shelf());
        }
        self.vacate(db, &object.key);
        self.state.restore(db, object);
    }

    pub fn log_record(&mut self, record: &Record) {
        let Record { db, key, .. } = *record;
        match record.change {
            Change::StreamCreated { shelf, .. } => {
                self.known.insert(shelf);
                self.vacate(db, key);
            }
            Change::Added { shelf, ordinal, .. } => {
                if self
                    .state
                    .database(db)
                    .holder(shelf)
                    .is_none_or(|held| *held.key != *key)
                {
                    self.vacate(db, key);
                    match self.take(shelf) {
                        Some(object) => self.state.restore(
                            db,
                            Object {
                                key: key.into(),
                                ..object
                            },
                        ),
                        None => self.create(db, key, shelf),
                    }
                }
                self.presume(db, key, shelf, ordinal);
            }
            Change::Group {
                name,
                change:
                    GroupChange::Delivered {
                        last_delivered,
                        entries_read,
                        ..
                    },
            } => {
                let object = self.state.database(db).get(key);
                if object
                    .and_then(|object| object.value.as_stream()?.group(name))
                    .is_none()
                {
                    let change = GroupChange::Positioned {
                        last_delivered,
                        entries_read,
                    };
                    self.apply(db, key, Change::Group { name, change });
                }
            }
            Change::Stream(StreamChange::Removed { .. } | StreamChange::Unscheduled { .. }) => {
                let object = self.state.database(db).get(key);
                let mut shelves = object.into_iter().flat_map(|object| object.value.shelves());
                if shelves.any(|entries| entries.len() > MAX_ENTRIES_WITH_HOLES) {
                    return;
                }
            }
            _ => {}
        }
        self.apply_record(record);
    }

    /// A pack does not say when it was written, so its key counts only for an unknown stream.
    pub fn pack_record(&mut self, record: &Record) {
        let Change::Added {
            shelf,
            ordinal,
            id,
            payload_len,
        } = record.change
        else {
            return;
        };
        if !self.known.contains(&shelf.of_stream()) {
            let key = self.free_name(record.db, record.key, shelf);
            self.create(record.db, &key, shelf);
        }
        let is_new = self
            .entries(shelf)
            .is_none_or(|entries| ordinal >= entries.next_ordinal());
        let holder = self.holder(shelf).filter(|_| is_new);
        if let Some((db, key)) = holder.map(|(db, object)| (db, object.key.clone())) {
            self.presume(db, &key, shelf, ordinal);
            self.apply(
                db,
                &key,
                Change::Added {
                    shelf,
                    ordinal,
                    id,
                    payload_len,
                },
            );
        }
    }

    fn create(&mut self, db: u8, key: &[u8], shelf: Shelf) {
        let (shelf, settings) = (shelf.of_stream(), Settings::default());
        let idempotence = IdempotenceLimits {
            duration_s: settings.stream_idmp_duration,
            per_producer: settings.stream_idmp_maxsize,
        };
        self.known.insert(shelf);
        self.apply(db, key, Change::StreamCreated { shelf, idempotence });
    }

    /// Entries that no record told of may yet turn up in a pack. If not, they count as lost.
    fn presume(&mut self, db: u8, key: &[u8], shelf: Shelf, before: u64) {
        if before > 0 && self.entries(shelf).is_none() {
            // The shelf of scheduled messages comes into being with the first of them.
            self.apply(
                db,
                key,
                Change::Added {
                    shelf,
                    ordinal: 0,
                    id: EntryId::MIN,
                    payload_len: 0,
                },
            );
        }
        self.state
            .relocate(shelf, |entries| entries.presume(before));
    }

    fn take(&mut self, shelf: Shelf) -> Option<Object> {
        let (db, object) = self
            .holder(shelf)
            .map(|(db, object)| (db, object.clone()))?;
        self.apply(db, &object.key, Change::Deleted);
        Some(object)
    }

    /// A stream that is in another's way was deleted or renamed by a lost record, unless it
    /// expired. There is no telling which, so it is kept.
    fn vacate(&mut self, db: u8, key: &[u8]) {
        let lasting = self
            .state
            .database(db)
            .get(key)
            .filter(|object| object.expires_at_ms.is_none());
        let entries =
            lasting.and_then(|object| object.value.shelves().find(|entries| !entries.is_empty()));
        if let Some(shelf) = entries.map(Entries::shelf) {
            let to = self.free_name(db, key, shelf);
            self.apply(db, key, Change::Renamed { to: &to });
        }
    }

    fn free_name(&mut self, db: u8, key: &[u8], shelf: Shelf) -> Name {
        let mut name = key.to_vec();
        while self.state.database(db).get(&name).is_some() {
            name.extend_from_slice(format!(":salvaged-{}", shelf.0 / 2).as_bytes());
        }
        if name != key {
            self.displaced.push(shelf);
        }
        name.into()
    }
}
