//! A command's view of one database.
//!
//! Every look and every change notes how much of the log the reply will depend on. The reply is
//! held back until that much is committed, and no longer.

use std::cell::Cell;
use std::sync::Arc;

use super::{Failure, Outcome};
use crate::engine::Engine;
use crate::log::{Position, Segments};
use crate::state::stream::{Group, Stream};
use crate::state::{Change, Database, GroupChange, Object, Record, StreamChange};

pub struct Store<'a> {
    pub engine: &'a mut Engine,
    pub db: u8,
    /// The same throughout a command, a transaction or a script.
    pub now_ms: u64,
    seen: Cell<Position>,
}

impl<'a> Store<'a> {
    pub fn new(engine: &'a mut Engine, db: u8, now_ms: u64) -> Self {
        Self {
            engine,
            db,
            now_ms,
            seen: Cell::default(),
        }
    }

    /// What must be committed before the reply may leave.
    pub fn seen(&self) -> Position {
        self.seen.get()
    }

    #[inline]
    pub fn note_seen(&self, position: Position) {
        self.seen.set(self.seen.get().max(position));
    }

    /// For a reply that may show any change so far.
    pub fn note_seen_all(&self) {
        self.note_seen(self.engine.log().head());
    }

    /// The whole database, expired keys included.
    pub fn database(&self) -> &Database {
        self.note_seen_all();
        self.engine.state().database(self.db)
    }

    #[inline]
    pub fn segments(&self) -> &Segments {
        self.engine.segments()
    }

    #[inline]
    pub fn object(&self, key: &[u8]) -> Option<&Object> {
        self.object_as_of(key, |object| object.changed_at)
    }

    /// An object of which the reply shows only what `shown` covers, or the caller notes.
    #[inline]
    pub fn object_as_of(&self, key: &[u8], shown: impl Fn(&Object) -> Position) -> Option<&Object> {
        let database = self.engine.state().database(self.db);
        let object = database.get(key);
        let live = object.filter(|object| !object.is_expired(self.now_ms));
        let seen = live.map(shown).or(object.map(|expired| expired.changed_at));
        self.note_seen(
            seen.unwrap_or(database.removed_at())
                .max(database.settled_at()),
        );
        live
    }

    #[inline]
    pub fn stream(&self, key: &[u8]) -> Outcome<Option<&Stream>> {
        self.object(key).map(as_stream).transpose()
    }

    pub fn existing_stream(&self, key: &[u8]) -> Outcome<&Stream> {
        self.stream(key)?.ok_or_else(Failure::no_such_key)
    }

    pub fn group(&self, key: &[u8], name: &[u8]) -> Outcome<Option<(&Stream, &Arc<Group>)>> {
        Ok(self
            .stream(key)?
            .and_then(|stream| Some((stream, stream.group(name)?))))
    }

    pub fn existing_group(&self, key: &[u8], name: &[u8]) -> Outcome<(&Stream, &Arc<Group>)> {
        let missing = || {
            Failure::quoting(
                "NOGROUP No such key '{}' or consumer group '{}'",
                &[key, name],
            )
        };
        self.group(key, name)?.ok_or_else(missing)
    }

    pub fn commit(&mut self, key: &[u8], change: Change) {
        self.commit_with_payload(key, change, &[]);
    }

    #[inline]
    pub fn commit_with_payload(&mut self, key: &[u8], change: Change, payload: &[&[u8]]) {
        let end = self.engine.commit(
            &Record {
                db: self.db,
                key,
                change,
            },
            payload,
        );
        self.seen.set(end);
    }

    pub fn commit_stream(&mut self, key: &[u8], change: StreamChange) {
        self.commit(key, Change::Stream(change));
    }

    pub fn commit_group(&mut self, key: &[u8], name: &[u8], change: GroupChange) {
        self.commit(key, Change::Group { name, change });
    }

    /// Changes what a restart may forget.
    pub fn annotate<T>(&mut self, key: &[u8], f: impl FnOnce(&mut Stream) -> T) -> Option<T> {
        self.engine.annotate(self.db, key, f)
    }
}

#[inline]
pub fn as_stream(object: &Object) -> Outcome<&Stream> {
    object.value.as_stream().ok_or_else(Failure::wrong_type)
}
