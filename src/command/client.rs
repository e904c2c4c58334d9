//! What the broker keeps for each connection, and how it reaches one from elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use parking_lot::Mutex;

use super::admin::idle::Stillness;
use super::blocking::Blocked;
use super::broker::{milliseconds, wall_clock};
use super::pubsub::Subscriptions;
use super::table::Row;
use super::transaction::Transaction;
use super::{Args, Failure, Outcome, Reply};
use crate::acl::{DEFAULT_USER, User};
use crate::engine::Watch;
use crate::log::Position;
use crate::resp::Protocol;

/// From this length on, all who are pushed the same bytes share one copy.
const SHARED_PUSH_BYTES: usize = 256;
const MAX_EXPECTED_PUSH_BYTES: usize = 64 << 10;

/// The other end of a connection.
pub struct Peer {
    pub address: String,
    pub local_address: String,
    /// On loopback or a Unix socket.
    pub is_local: bool,
}

/// A client's place in [`Clients`]. It is used again once the client has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientKey(usize);

pub struct Client {
    pub key: ClientKey,
    /// Never used again.
    pub id: u64,
    pub peer: Peer,
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    pub connected_ms: u64,
    /// When its last turn began.
    pub active_ms: u64,
    pub last_command: Option<&'static Row>,
    pub stillness: Stillness,
    /// None until the client has logged in.
    pub user: Option<Arc<User>>,
    pub db: u8,
    pub protocol: Protocol,
    pub transaction: Option<Transaction>,
    pub watches: Vec<Watch>,
    /// By [`kept_bytes`].
    pub watch_bytes: usize,
    pub subscriptions: Subscriptions,
    pub blocked: Option<Blocked>,
    /// The connection ends once its replies are sent.
    pub is_closing: bool,
    pub mailbox: Arc<Mailbox>,
}

impl Client {
    /// Until it logs in, a client counts as the default user.
    pub fn user_name(&self) -> &str {
        self.user.as_deref().map_or(DEFAULT_USER, User::name)
    }

    /// Whether it may watch or subscribe to these too.
    pub(super) fn admit_names(&self, names: Args, limit: usize) -> Outcome {
        let more: usize = names.map(kept_bytes).sum();
        if self.watch_bytes + self.subscriptions.name_bytes + more > limit {
            return Err(Failure::new(format_args!(
                "watches and subscriptions are over client-query-buffer-limit ({limit} bytes)"
            )));
        }
        Ok(())
    }

    /// Runs no more of its commands, and has its connection closed.
    pub fn dismiss(&mut self) {
        self.is_closing = true;
        self.mailbox.post(|mail| mail.is_dismissed = true);
    }

    pub fn add_traffic_to(&self, [received, sent]: [u64; 2]) -> [u64; 2] {
        let own = self.mailbox.traffic();
        [received + own[0], sent + own[1]]
    }
}

/// What a watch or a subscription is taken to need.
pub(super) fn kept_bytes(name: &[u8]) -> usize {
    name.len() + 256
}

/// Every client. One that is running commands is checked out meanwhile.
#[derive(Default)]
pub struct Clients {
    slots: Vec<Option<Box<Client>>>,
    free: Vec<ClientKey>,
    last_id: u64,
}

impl Clients {
    pub fn count(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub fn add(&mut self, peer: Peer, user: Option<Arc<User>>) -> (ClientKey, Arc<Mailbox>) {
        let key = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            ClientKey(self.slots.len() - 1)
        });
        self.last_id += 1;
        let now_ms = milliseconds(wall_clock());
        let mailbox = Arc::<Mailbox>::default();
        self.check_in(Box::new(Client {
            key,
            id: self.last_id,
            peer,
            name: Vec::new(),
            library_name: Vec::new(),
            library_version: Vec::new(),
            connected_ms: now_ms,
            active_ms: now_ms,
            last_command: None,
            stillness: Stillness::default(),
            user,
            db: 0,
            protocol: Protocol::Resp2,
            transaction: None,
            watches: Vec::new(),
            watch_bytes: 0,
            subscriptions: Subscriptions::default(),
            blocked: None,
            is_closing: false,
            mailbox: mailbox.clone(),
        }));
        (key, mailbox)
    }

    pub fn remove(&mut self, key: ClientKey) {
        let client = self.check_out(key);
        self.free.extend(client.map(|client| client.key));
    }

    pub fn check_out(&mut self, key: ClientKey) -> Option<Box<Client>> {
        self.slots.get_mut(key.0)?.take()
    }

    pub fn check_in(&mut self, client: Box<Client>) {
        let slot = client.key.0;
        self.slots[slot] = Some(client);
    }

    pub fn get(&self, key: ClientKey) -> Option<&Client> {
        self.slots.get(key.0)?.as_deref()
    }

    pub fn get_mut(&mut self, key: ClientKey) -> Option<&mut Client> {
        self.slots.get_mut(key.0)?.as_deref_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.slots.iter().flatten().map(Box::as_ref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Client> {
        self.slots.iter_mut().flatten().map(Box::as_mut)
    }
}

/// What has come for a connection since it last looked.
#[derive(Default)]
pub struct Mail {
    pub replies: Vec<Reply>,
    /// See [`Mailbox::push`].
    pub pushes: Option<Reply>,
    /// Its blocked command has been answered.
    pub is_unblocked: bool,
    /// It is to send what it has, for a moment at most, and close.
    pub is_dismissed: bool,
}

#[derive(Default)]
pub struct Mailbox {
    inner: Mutex<(Mail, Option<Waker>)>,
    /// What the connection has collected or answered, and its socket has not taken yet.
    unsent_bytes: AtomicUsize,
    /// The length of the pushes that it last collected. The next get this much room at once.
    expected_push_bytes: AtomicUsize,
    received_bytes: AtomicU64,
    sent_bytes: AtomicU64,
}

impl Mailbox {
    pub fn post<T>(&self, write: impl FnOnce(&mut Mail) -> T) -> T {
        let mut inner = self.inner.lock();
        let outcome = write(&mut inner.0);
        if let Some(waker) = inner.1.take() {
            waker.wake();
        }
        outcome
    }

    /// Posts RESP that the client did not ask for, to leave once `after` is committed. A client
    /// with more than `limit_bytes` waiting for it is dismissed instead, and this returns false.
    pub fn push(&self, parts: &[Arc<[u8]>], after: Position, limit_bytes: usize) -> bool {
        self.post(|mail| {
            let pushes = mail.pushes.get_or_insert_with(|| {
                let mut pushes = Reply::default();
                pushes.bytes.reserve(self.expected_push_bytes.load(Relaxed));
                pushes
            });
            mail.is_dismissed |=
                pushes.held_bytes() + self.unsent_bytes.load(Relaxed) > limit_bytes;
            if !mail.is_dismissed {
                let start = pushes.mark();
                for part in parts {
                    match part.len() {
                        ..SHARED_PUSH_BYTES => pushes.bytes.extend_from_slice(part),
                        _ => pushes.point_at(part),
                    }
                }
                pushes.end_answer(start);
                pushes.after = pushes.after.max(after);
            }
            !mail.is_dismissed
        })
    }

    /// Moves what has been pushed to the end of `reply`, so that it precedes the next answer.
    pub(super) fn move_pushes(&self, reply: &mut Reply) {
        if let Some(pushes) = self.inner.lock().0.pushes.take() {
            reply.append(pushes);
        }
    }

    /// Takes the mail, and has `waker` woken when there is more.
    pub fn collect(&self, waker: &Waker) -> Mail {
        let mut inner = self.inner.lock();
        inner.1.get_or_insert_with(|| waker.clone());
        if let Some(pushes) = &inner.0.pushes {
            let bytes = pushes.bytes.len().min(MAX_EXPECTED_PUSH_BYTES);
            self.expected_push_bytes.store(bytes, Relaxed);
        }
        // A dismissal stays, so that nothing is pushed after a message has been dropped.
        let left = Mail {
            is_dismissed: inner.0.is_dismissed,
            ..Mail::default()
        };
        std::mem::replace(&mut inner.0, left)
    }

    /// The bytes that the connection has received and sent.
    pub fn traffic(&self) -> [u64; 2] {
        [&self.received_bytes, &self.sent_bytes].map(|bytes| bytes.load(Relaxed))
    }

    pub fn count_received(&self, bytes: usize) {
        self.received_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn set_sent_bytes(&self, bytes: u64) {
        self.sent_bytes.store(bytes, Relaxed);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes.load(Relaxed)
    }

    pub fn set_unsent_bytes(&self, bytes: usize) {
        self.unsent_bytes.store(bytes, Relaxed);
    }
}
