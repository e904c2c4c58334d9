//! Messages that wait for their time. The payloads lie on a shelf of their own, with the tokens
//! for IDs, and a pending list orders them by when they are due.

use serde::{Deserialize, Serialize};

use super::{Entries, Owner, Pending, PendingList, Shelf};
use crate::state::EntryId;

#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    pub messages: Entries,
    pub last_token: EntryId,
    queue: PendingList,
}

impl Schedule {
    pub(super) fn new(shelf: Shelf) -> Self {
        Self {
            messages: Entries::new(shelf),
            last_token: EntryId::MIN,
            queue: PendingList::default(),
        }
    }

    /// The tokens that are due, the earliest first.
    pub fn due(&self, now_ms: u64) -> impl Iterator<Item = EntryId> {
        self.queue.by_age(now_ms).map(|waiting| waiting.id)
    }

    /// `u64::MAX` if nothing waits.
    pub fn next_due_ms(&self) -> u64 {
        self.queue.oldest_ms()
    }

    pub(super) fn enqueue(&mut self, token: EntryId, due_ms: u64) {
        self.last_token = token;
        let waiting = Pending {
            id: token,
            delivered_ms: due_ms,
            deliveries: 0,
            owner: Owner::NOBODY,
            turn: 0,
        };
        self.queue.edit(&[token], |_, _| Some(waiting));
    }

    pub(super) fn remove(&mut self, token: EntryId, ordinal: u64, payload_len: u32) {
        self.queue.edit(&[token], |_, _| None);
        self.messages.remove(ordinal, payload_len);
    }
}
