//! Who listens to what, and messages on their way to them.
//!
//! A message is held until its unit of the log ends, and then leaves only once that is committed.
//! So a subscriber never hears of a change, or of part of a transaction, that a crash could undo.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use crate::command::client::{Client, kept_bytes};
use crate::command::{ClientKey, Context, Services};
use crate::glob;
use crate::resp::{Protocol, Writer};

const KEPT_MESSAGES: usize = 1024;

/// The heads of a message to a channel's own subscribers, in RESP2 and RESP3.
static DIRECT_HEADS: LazyLock<[Arc<[u8]>; 2]> = LazyLock::new(|| {
    [Protocol::Resp2, Protocol::Resp3].map(|protocol| encode_head(protocol, None))
});

#[derive(Clone, Copy)]
pub enum Kind {
    Channel,
    Pattern,
}

impl Kind {
    /// What comes before `subscribe`, `unsubscribe` and `message`.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Channel => "",
            Self::Pattern => "p",
        }
    }
}

/// One client's side of [`Topics`].
#[derive(Default)]
pub struct Subscriptions {
    names: [BTreeSet<Box<[u8]>>; 2],
    held_bytes: usize,
    /// By [`kept_bytes`].
    pub name_bytes: usize,
}

impl Subscriptions {
    pub fn names(&self, kind: Kind) -> &BTreeSet<Box<[u8]>> {
        &self.names[kind as usize]
    }

    #[inline]
    pub fn total(&self) -> usize {
        self.names(Kind::Channel).len() + self.names(Kind::Pattern).len()
    }
}

type Subscribers = BTreeMap<Box<[u8]>, BTreeSet<ClientKey>>;

#[derive(Default)]
pub struct Topics {
    subscribers: [Subscribers; 2],
    /// The messages of the unit in progress, as a head and a body that all its forms share.
    messages: Vec<[Arc<[u8]>; 2]>,
    /// Who gets which of them.
    held: Vec<(ClientKey, usize)>,
}

impl Topics {
    /// The channels or patterns that have subscribers.
    pub fn of(&self, kind: Kind) -> &Subscribers {
        &self.subscribers[kind as usize]
    }

    pub(super) fn join(&mut self, client: &mut Client, kind: Kind, name: &[u8]) {
        if client.subscriptions.names[kind as usize].insert(name.into()) {
            client.subscriptions.name_bytes += kept_bytes(name);
        }
        let subscribers = self.subscribers[kind as usize].entry(name.into());
        subscribers.or_default().insert(client.key);
    }

    pub(super) fn leave(&mut self, client: &mut Client, kind: Kind, name: &[u8]) {
        if client.subscriptions.names[kind as usize].remove(name) {
            client.subscriptions.name_bytes -= kept_bytes(name);
        }
        let topics = &mut self.subscribers[kind as usize];
        if let Some(subscribers) = topics.get_mut(name)
            && subscribers.remove(&client.key)
            && subscribers.is_empty()
        {
            topics.remove(name);
        }
    }

    pub fn leave_all(&mut self, client: &mut Client) {
        client.subscriptions.name_bytes = 0;
        for kind in [Kind::Channel, Kind::Pattern] {
            for name in std::mem::take(&mut client.subscriptions.names[kind as usize]) {
                self.leave(client, kind, &name);
            }
        }
    }

    /// Posts the messages of a unit that is ending.
    #[inline]
    pub fn release(cx: &mut Context) {
        if !cx.services.topics.held.is_empty() {
            post_held(cx);
        }
    }
}

/// As in Redis, not even `*` matches the channel with the empty name.
pub(super) fn matches(pattern: &[u8], channel: &[u8]) -> bool {
    pattern.is_empty() == channel.is_empty() && glob::matches(pattern, channel)
}

/// Holds a message for each subscription that it matches, and counts those.
pub(super) fn publish(cx: &mut Context, channel: &[u8], payload: &[u8]) -> usize {
    let Services {
        topics,
        clients,
        settings,
        ..
    } = cx.services;
    let [channels, patterns] = &topics.subscribers;
    let direct = channels.get(channel).map(|keys| (None, keys));
    let matching = (patterns.iter())
        .filter(|(pattern, _)| matches(pattern, channel))
        .map(|(pattern, keys)| (Some(&**pattern), keys));
    let (mut receivers, mut body) = (0, None);
    for (pattern, keys) in direct.into_iter().chain(matching) {
        receivers += keys.len();
        let (mut resp2, mut resp3) = (None, None);
        for &key in keys {
            // The publisher is the one client that is checked out.
            let client = clients.get_mut(key).unwrap_or(cx.client);
            if client.subscriptions.held_bytes > settings.subscriber_buffer_limit {
                dismiss(client);
                continue;
            }
            let (index, direct_head) = match client.protocol {
                Protocol::Resp2 => (&mut resp2, &DIRECT_HEADS[0]),
                Protocol::Resp3 => (&mut resp3, &DIRECT_HEADS[1]),
            };
            let index = *index.get_or_insert_with(|| {
                let head = match pattern {
                    None => direct_head.clone(),
                    Some(_) => encode_head(client.protocol, pattern),
                };
                let body =
                    body.get_or_insert_with(|| encode(Writer::default(), &[channel, payload]));
                topics.messages.push([head, body.clone()]);
                topics.messages.len() - 1
            });
            let [head, body] = &topics.messages[index];
            client.subscriptions.held_bytes += head.len() + body.len();
            topics.held.push((key, index));
        }
    }
    receivers
}

/// All of a message but its channel and its payload.
fn encode_head(protocol: Protocol, pattern: Option<&[u8]>) -> Arc<[u8]> {
    let bytes = Vec::new();
    let mut head = Writer { bytes, protocol };
    let words: &[&[u8]] = match pattern {
        None => &[b"message"],
        Some(pattern) => &[b"pmessage", pattern],
    };
    head.push(words.len() + 2);
    encode(head, words)
}

fn encode(mut out: Writer, words: &[&[u8]]) -> Arc<[u8]> {
    (out.bytes).reserve(words.iter().map(|word| word.len() + 16).sum());
    words.iter().for_each(|word| out.bulk(word));
    out.bytes.into()
}

fn post_held(cx: &mut Context) {
    let Services {
        topics,
        clients,
        settings,
        ..
    } = cx.services;
    let after = cx.store.engine.log().head();
    let limit = settings.subscriber_buffer_limit;
    for (key, index) in topics.held.drain(..) {
        let client = clients.get_mut(key).unwrap_or(cx.client);
        client.subscriptions.held_bytes = 0;
        if !client.mailbox.push(&topics.messages[index], after, limit) {
            dismiss(client);
        }
    }
    topics.messages.clear();
    topics.messages.shrink_to(KEPT_MESSAGES);
    topics.held.shrink_to(KEPT_MESSAGES);
}

fn dismiss(client: &mut Client) {
    if !client.is_closing {
        tracing::warn!(
            "closed {}: its messages are over subscriber-buffer-limit",
            client.peer.address
        );
    }
    client.dismiss();
}
