//! Publish and subscribe. Messages go to whoever listens now, and are not stored.

mod topics;

pub use topics::{Kind, Subscriptions, Topics};

use super::client::Client;
use super::keys::limited_pattern;
use super::table::Row;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::acl::User;
use crate::resp::{Protocol, Request};

const JOINING: &[Flags] = &[
    Flags::PUBSUB,
    Flags::CHANNELS,
    Flags::NO_SCRIPT,
    Flags::DENY_OOM,
];
const LEAVING: &[Flags] = &[Flags::PUBSUB, Flags::NO_SCRIPT];

pub const COMMANDS: &[Command] = &[
    Command::new(
        "subscribe",
        -2,
        |cx, args| subscribe(cx, args, Kind::Channel),
        JOINING,
    )
    .doc("channel [channel ...]", "Listens to channels."),
    Command::new(
        "psubscribe",
        -2,
        |cx, args| subscribe(cx, args, Kind::Pattern),
        JOINING,
    )
    .doc(
        "pattern [pattern ...]",
        "Listens to the channels that match patterns.",
    ),
    Command::new(
        "unsubscribe",
        -1,
        |cx, args| unsubscribe(cx, args, Kind::Channel),
        LEAVING,
    )
    .doc(
        "[channel [channel ...]]",
        "Stops listening to some channels, or to all.",
    ),
    Command::new(
        "punsubscribe",
        -1,
        |cx, args| unsubscribe(cx, args, Kind::Pattern),
        LEAVING,
    )
    .doc(
        "[pattern [pattern ...]]",
        "Stops listening to some patterns, or to all.",
    ),
    Command::new(
        "publish",
        3,
        publish,
        &[Flags::PUBSUB, Flags::CHANNELS, Flags::FAST],
    )
    .doc(
        "channel message",
        "Sends a message to those who listen now. It is not stored.",
    ),
    Command::container(
        "pubsub",
        &[
            Command::new("pubsub|channels", -2, channels, &[Flags::PUBSUB])
                .doc("[pattern]", "Lists the channels that have subscribers."),
            Command::new("pubsub|numsub", -2, numsub, &[Flags::PUBSUB]).doc(
                "[channel [channel ...]]",
                "Counts the subscribers of channels.",
            ),
            Command::new("pubsub|numpat", 2, numpat, &[Flags::PUBSUB])
                .doc("", "Counts the patterns that have subscribers."),
            Command::help("pubsub|help"),
        ],
    )
    .doc("", "Describes subscriptions."),
];

/// RESP2 cannot tell a message from a reply, so a subscriber gets only replies shaped as messages.
#[inline]
pub(super) fn is_only_listening(client: &Client) -> bool {
    client.subscriptions.total() > 0 && client.protocol == Protocol::Resp2
}

#[inline]
pub(super) fn check_mode(client: &Client, row: &Row) -> Outcome {
    const ALLOWED: [&str; 7] = [
        "subscribe",
        "psubscribe",
        "unsubscribe",
        "punsubscribe",
        "ping",
        "quit",
        "reset",
    ];
    if is_only_listening(client) && !ALLOWED.contains(&row.command.name) {
        return Err(Failure::new(format_args!(
            "Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
            row.command.name
        )));
    }
    Ok(())
}

pub(super) fn may_use_channels(user: &User, row: &Row, request: Request) -> bool {
    let mut names = request.words().skip(1);
    match row.command.name {
        "publish" => names.take(1).all(|name| user.may_use_channel(name)),
        "subscribe" => names.all(|name| user.may_use_channel(name)),
        "psubscribe" => names.all(|name| user.may_use_channel_pattern(name)),
        _ => true,
    }
}

fn subscribe(cx: &mut Context, names: Args, kind: Kind) -> Outcome {
    if matches!(kind, Kind::Pattern) {
        { names }.try_for_each(|name| limited_pattern(name).map(drop))?;
    }
    (cx.client).admit_names(names, cx.services.settings.client_query_buffer_limit)?;
    for name in names {
        cx.services.topics.join(cx.client, kind, name);
        confirm(cx, kind, "subscribe", Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: Args, kind: Kind) -> Outcome {
    let names: Vec<Box<[u8]>> = if args.is_done() {
        cx.client
            .subscriptions
            .names(kind)
            .iter()
            .cloned()
            .collect()
    } else {
        args.map(Box::from).collect()
    };
    if names.is_empty() {
        confirm(cx, kind, "unsubscribe", None);
    }
    for name in &names {
        cx.services.topics.leave(cx.client, kind, name);
        confirm(cx, kind, "unsubscribe", Some(name));
    }
    Ok(())
}

fn confirm(cx: &mut Context, kind: Kind, action: &str, name: Option<&[u8]>) {
    cx.reply.push(3);
    cx.reply.bulk([kind.prefix(), action].concat());
    match name {
        Some(name) => cx.reply.bulk(name),
        None => cx.reply.null(),
    }
    cx.reply.integer(cx.client.subscriptions.total());
}

fn publish(cx: &mut Context, mut args: Args) -> Outcome {
    let (channel, payload) = (args.bytes()?, args.bytes()?);
    let receivers = topics::publish(cx, channel, payload);
    cx.reply.integer(receivers);
    Ok(())
}

fn channels(cx: &mut Context, mut args: Args) -> Outcome {
    let pattern = args.next().map(limited_pattern).transpose()?;
    if !args.is_done() {
        return Err(Failure::quoting(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
            &[args.request().word(1).unwrap_or_default()],
        ));
    }
    let names = cx.services.topics.of(Kind::Channel).keys();
    let names: Vec<_> = names
        .filter(|name| pattern.is_none_or(|pattern| topics::matches(pattern, name)))
        .collect();
    cx.reply.array(names.len());
    names.into_iter().for_each(|name| cx.reply.bulk(name));
    Ok(())
}

fn numsub(cx: &mut Context, names: Args) -> Outcome {
    cx.reply.array(2 * names.len());
    for name in names {
        let subscribers = cx.services.topics.of(Kind::Channel).get(name);
        cx.reply.bulk(name);
        cx.reply.integer(subscribers.map_or(0, |keys| keys.len()));
    }
    Ok(())
}

fn numpat(cx: &mut Context, _: Args) -> Outcome {
    cx.reply.integer(cx.services.topics.of(Kind::Pattern).len());
    Ok(())
}
