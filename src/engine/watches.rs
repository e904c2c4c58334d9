//! WATCH: a version for each key that someone watches.

use foldhash::HashMap;

use crate::state::{Change, DATABASES, Name, Record, State, StreamChange};

#[derive(Default)]
pub struct Watches([HashMap<Name, Watched>; DATABASES]);

#[derive(Default)]
struct Watched {
    watchers: usize,
    version: u64,
}

/// One client's watch on one key. Give it back with [`Watches::end`].
pub struct Watch {
    pub db: u8,
    pub key: Name,
    version: u64,
}

impl Watches {
    pub fn begin(&mut self, db: u8, key: Name) -> Watch {
        let watched = self.0[usize::from(db)].entry(key.clone()).or_default();
        watched.watchers += 1;
        Watch {
            db,
            key,
            version: watched.version,
        }
    }

    /// Whether the key is unchanged since the watch began.
    pub fn end(&mut self, watch: &Watch) -> bool {
        let keys = &mut self.0[usize::from(watch.db)];
        let Some(watched) = keys.get_mut(&watch.key) else {
            return false;
        };
        let is_unchanged = watched.version == watch.version;
        watched.watchers -= 1;
        if watched.watchers == 0 {
            keys.remove(&watch.key);
        }
        is_unchanged
    }

    pub fn key_count(&self) -> usize {
        self.0.iter().map(HashMap::len).sum()
    }

    /// Call before the record is applied. As in Redis, groups and counters do not count.
    #[inline]
    pub(super) fn notice(&mut self, record: &Record, state: &State) {
        let db = record.db;
        match record.change {
            Change::Swapped { with } => [db, with]
                .into_iter()
                .for_each(|side| self.touch_existing(side, [db, with], state)),
            _ if self.0[usize::from(db)].is_empty() => {}
            Change::Flushed => self.touch_existing(db, [db, db], state),
            Change::Renamed { to } => [record.key, to]
                .into_iter()
                .for_each(|key| self.touch(db, key)),
            Change::Stream(StreamChange::Trimmed { .. } | StreamChange::Removed { .. }) => {
                self.touch(db, record.key)
            }
            Change::Stream(_) | Change::Group { .. } => {}
            _ => self.touch(db, record.key),
        }
    }

    fn touch(&mut self, db: u8, key: &[u8]) {
        if let Some(watched) = self.0[usize::from(db)].get_mut(key) {
            watched.version += 1;
        }
    }

    fn touch_existing(&mut self, db: u8, places: [u8; 2], state: &State) {
        for (key, watched) in &mut self.0[usize::from(db)] {
            watched.version += u64::from(
                places
                    .iter()
                    .any(|&db| state.database(db).get(key).is_some()),
            );
        }
    }
}
