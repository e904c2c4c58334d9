//! The parts of a long reply that are not copied under the lock: values that are shared with the
//! state, and lists that are written from a snapshot as the socket drains.
//!
//! All of it is written at once while the reply is short, so a short reply takes no snapshot.

use std::sync::Arc;

use super::reply::{LONG_BYTES, MAX_LISTED_ENTRIES, Source, Splice};
use super::{Outcome, Reply, Store};
use crate::log::{Damage, Segments};
use crate::resp::write_header;
use crate::state::EntryId;
use crate::state::data::{List, SortedSet};
use crate::state::stream::{Entries, Group, Located, PendingList};

/// What changing a tree copies while a snapshot shares it: one path from the root. A list may
/// always write this much at once, as a snapshot would take no less.
const PATH_BYTES: usize = 4 << 10;
/// A snapshot may come to be the only copy of its data. Counting it as this much lets a client that
/// does not read keep only a few.
const SNAPSHOT_BYTES: usize = 1 << 20;

/// Writes the next part of a list, and says whether there is more.
pub(super) type WritePart = dyn FnMut(&mut Reply) -> bool + Send;

/// The rest of a list.
pub(super) struct Listing {
    pub write_part: Option<Box<WritePart>>,
    /// The part that is being rendered.
    pub part: Reply,
}

/// State that is cheap to clone, and that later changes leave as it was.
pub trait Snapshot: Clone + Send + 'static {
    /// What the next change has to copy while the clone lives.
    fn copied_bytes(&self) -> usize {
        PATH_BYTES
    }
}

impl Snapshot for List {}
impl Snapshot for SortedSet {}
impl Snapshot for PendingList {}

impl Snapshot for Arc<Group> {
    fn copied_bytes(&self) -> usize {
        PATH_BYTES + self.unshared_bytes()
    }
}

impl Reply {
    /// Whether this much more may be copied in at once.
    #[inline]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= PATH_BYTES || self.held_bytes() + bytes <= LONG_BYTES
    }

    /// A bulk string that the state holds.
    #[inline]
    pub fn value(&mut self, value: &Arc<[u8]>) {
        write_header(&mut self.bytes, b'$', value.len());
        self.share(value);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn value_or_null(&mut self, value: Option<&Arc<[u8]>>) {
        match value {
            Some(value) => self.value(value),
            None => self.null(),
        }
    }

    #[inline]
    fn share(&mut self, bytes: &Arc<[u8]>) {
        if bytes.len() <= size_of::<Splice>() || self.held_bytes() + bytes.len() <= LONG_BYTES {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.point_at(bytes);
        }
    }

    pub(super) fn point_at(&mut self, bytes: &Arc<[u8]>) {
        self.shared_bytes += bytes.len();
        self.splice(Source::Shared {
            bytes: bytes.clone(),
            sent: 0,
        });
    }

    /// Writes values with no header, and counts them.
    pub fn values<'a>(&mut self, mut values: impl Iterator<Item = Option<&'a Arc<[u8]>>>) -> usize {
        let mut count = 0;
        let unwritten = self.fill(values.by_ref().inspect(|_| count += 1), Self::value_or_null);
        let Some(next) = unwritten else {
            return count;
        };
        let rest = [next].into_iter().chain(values);
        let rest: Box<[_]> = rest.map(|value| value.cloned()).collect();
        count += rest.len() - 1;
        self.later(size_of_val(&*rest), rest.into_iter(), |reply, value| {
            reply.value_or_null(value.as_ref());
        });
        count
    }

    /// Writes items until the reply is long. Returns the first that it did not write.
    #[inline]
    pub fn fill<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> Option<T> {
        let full = LONG_BYTES.max(self.held_bytes() + PATH_BYTES);
        for item in items {
            if self.held_bytes() >= full {
                return Some(item);
            }
            write(self, item);
        }
        None
    }

    /// A list of any length, with no header. `write` goes on from a place in it with
    /// [`Self::fill`], and returns the place at which that stopped.
    #[inline]
    pub fn listing<S: Snapshot, P: Send + 'static>(
        &mut self,
        state: &S,
        start: P,
        write: impl Fn(&mut Self, &S, P) -> Option<P> + Send + 'static,
    ) {
        let mut place = write(self, state, start);
        if place.is_some() {
            let snapshot = state.clone();
            self.defer(state.copied_bytes(), move |reply| {
                place = (place.take()).and_then(|place| write(reply, &snapshot, place));
                place.is_some()
            });
        }
    }

    /// Leaves all of `items`, which take `own_bytes`, to be written later.
    pub fn later<T: Send + 'static>(
        &mut self,
        own_bytes: usize,
        mut items: impl Iterator<Item = T> + Send + 'static,
        write: impl Fn(&mut Self, T) + Send + 'static,
    ) {
        let mut next = None;
        self.defer(PATH_BYTES + own_bytes, move |reply| {
            next = reply.fill(next.take().into_iter().chain(&mut items), &write);
            next.is_some()
        });
    }

    fn defer(&mut self, own_bytes: usize, write: impl FnMut(&mut Self) -> bool + Send + 'static) {
        self.splice_bytes += own_bytes;
        self.shared_bytes += SNAPSHOT_BYTES;
        self.splice(Source::Listing(Box::new(Listing {
            write_part: Some(Box::new(write)),
            part: Self::new(self.protocol),
        })));
    }
}

/// Entries that a command picks one by one. Once the reply is long, only their IDs are kept.
#[derive(Default)]
pub struct Picked {
    unwritten: Vec<EntryId>,
    wants_ids_only: bool,
}

impl Picked {
    pub fn new(wants_ids_only: bool) -> Self {
        Self {
            unwritten: Vec::new(),
            wants_ids_only,
        }
    }

    /// Adds an entry, which is `None` if it has been deleted.
    pub fn push(
        &mut self,
        reply: &mut Reply,
        store: &Store,
        id: EntryId,
        entry: Option<Located>,
    ) -> Outcome {
        match entry {
            _ if reply.held_bytes() > LONG_BYTES => self.unwritten.push(id),
            _ if self.wants_ids_only => reply.id(id),
            Some(entry) => reply.entry(store, entry)?,
            None => write_deleted(reply, id),
        }
        Ok(())
    }

    /// Ends the list. This comes before the command commits anything, since it may fail.
    pub fn finish(&mut self, reply: &mut Reply, store: &Store, entries: &Entries) -> Outcome {
        let ids = std::mem::take(&mut self.unwritten).into_boxed_slice();
        if ids.is_empty() {
            return Ok(());
        }
        let is_short = ids.len() as u64 <= MAX_LISTED_ENTRIES;
        match (self.wants_ids_only, is_short) {
            (true, true) => ids.iter().for_each(|&id| reply.id(id)),
            (true, false) => reply.later(size_of_val(&*ids), ids.into_iter(), Reply::id),
            (false, true) => (ids.iter())
                .try_for_each(|&id| write_found(reply, entries, store.segments(), id))?,
            (false, false) => {
                let (entries, segments) = reply.keep(store, entries, &entries.all());
                reply.later(size_of_val(&*ids), ids.into_iter(), move |reply, id| {
                    if let Err(damage) = write_found(reply, &entries, &segments, id) {
                        reply.damage(damage);
                    }
                });
            }
        }
        reply.check_size()
    }
}

fn write_found(
    reply: &mut Reply,
    entries: &Entries,
    segments: &Segments,
    id: EntryId,
) -> Result<(), Damage> {
    let Some(entry) = entries.find(segments, id)? else {
        write_deleted(reply, id);
        return Ok(());
    };
    reply.array(2);
    reply.id(id);
    reply.point_at_payload(entry);
    Ok(())
}

fn write_deleted(reply: &mut Reply, id: EntryId) {
    reply.array(2);
    reply.id(id);
    reply.null_array();
}
