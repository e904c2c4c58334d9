//! Commands about the connection itself.

use super::{Args, Command, Context, Failure, Flags, Outcome, auth, pubsub};
use crate::resp::Protocol;
use crate::state::DATABASES;

/// Client libraries switch features on by this version.
pub const REDIS_VERSION: &str = "8.8.0";

pub const COMMANDS: &[Command] = &[
    Command::new(
        "hello",
        -1,
        hello,
        &[Flags::FAST, Flags::NO_AUTH, Flags::NO_SCRIPT],
    )
    .doc(
        "[protover [AUTH username password] [SETNAME clientname]]",
        "Chooses the protocol, and may log in.",
    ),
    Command::new("ping", -1, ping, &[Flags::FAST]).doc("[message]", "Tests the connection."),
    Command::new("echo", 2, echo, &[Flags::FAST]).doc("message", "Returns the message."),
    Command::new("select", 2, select, &[Flags::FAST])
        .doc("index", "Chooses one of the 16 databases."),
    Command::new(
        "reset",
        1,
        reset,
        &[
            Flags::FAST,
            Flags::NO_AUTH,
            Flags::NO_SCRIPT,
            Flags::UNQUEUED,
        ],
    )
    .doc("", "Puts the connection back as it began, and logs it out."),
    Command::new(
        "quit",
        -1,
        quit,
        &[
            Flags::FAST,
            Flags::NO_AUTH,
            Flags::NO_SCRIPT,
            Flags::UNQUEUED,
        ],
    )
    .doc("", "Closes the connection."),
];

fn hello(cx: &mut Context, mut args: Args) -> Outcome {
    let protocol = match (!args.is_done())
        .then(|| args.integer_or("Protocol version is not an integer or out of range"))
        .transpose()?
    {
        None => cx.client.protocol,
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(Failure::coded("NOPROTO unsupported protocol version")),
    };
    let (mut login, mut name) = (None, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"AUTH" if args.len() >= 2 => login = Some((args.bytes()?, args.bytes()?)),
            b"SETNAME" if !args.is_done() => name = Some(client_name(args.bytes()?)?),
            _ => {
                return Err(Failure::quoting(
                    "ERR Syntax error in HELLO option '{}'",
                    &[option.word],
                ));
            }
        }
    }
    if let Some((user, password)) = login {
        auth::log_in(cx, user, password)?;
    }
    if cx.client.user.is_none() {
        return Err(Failure::coded(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.client.name = name.to_vec();
    }
    (cx.client.protocol, cx.reply.protocol) = (protocol, protocol);
    cx.reply.map(7);
    cx.reply.field("server").bulk("redis");
    cx.reply.field("version").bulk(REDIS_VERSION);
    cx.reply.field("proto").integer(protocol as u8);
    cx.reply.field("id").integer(cx.client.id);
    cx.reply.field("mode").bulk("standalone");
    cx.reply.field("role").bulk("master");
    cx.reply.field("modules").array(0);
    Ok(())
}

pub(super) fn client_name(name: &[u8]) -> Outcome<&[u8]> {
    client_label(b"Client names", name)
}

/// Something that a client says of itself, which CLIENT LIST and the slow log repeat.
pub(super) fn client_label<'a>(what: &[u8], label: &'a [u8]) -> Outcome<&'a [u8]> {
    let problem = if label.len() > 4 << 10 {
        "ERR {} cannot be longer than 4 KB."
    } else if !label.iter().all(u8::is_ascii_graphic) {
        "ERR {} cannot contain spaces, newlines or special characters."
    } else {
        return Ok(label);
    };
    Err(Failure::quoting(problem, &[what]))
}

fn ping(cx: &mut Context, args: Args) -> Outcome {
    match args.len() {
        0 | 1 if pubsub::is_only_listening(cx.client) => {
            cx.reply.array(2);
            cx.reply.bulk("pong");
            cx.reply.bulk(args.peek().unwrap_or_default());
        }
        0 => cx.reply.status("PONG"),
        1 => echo(cx, args)?,
        _ => return Err(Failure::arity("ping")),
    }
    Ok(())
}

fn echo(cx: &mut Context, mut args: Args) -> Outcome {
    cx.reply.bulk(args.bytes()?);
    Ok(())
}

fn select(cx: &mut Context, mut args: Args) -> Outcome {
    let index = i32::try_from(args.integer()?).map_err(|_| {
        Failure::new("value is out of range, value must between -2147483648 and 2147483647")
    })?;
    cx.select(database_index(index)?);
    cx.reply.ok();
    Ok(())
}

pub(super) fn database_index(index: i32) -> Outcome<u8> {
    let index = u8::try_from(index)
        .ok()
        .filter(|&index| usize::from(index) < DATABASES);
    index.ok_or_else(|| Failure::new("DB index is out of range"))
}

fn reset(cx: &mut Context, _: Args) -> Outcome {
    cx.client.transaction = None;
    super::transaction::end_watches(cx.client, cx.store.engine);
    cx.services.topics.leave_all(cx.client);
    cx.services.monitors.clients.remove(&cx.client.key);
    cx.client.mailbox.move_pushes(cx.reply);
    cx.client.name.clear();
    cx.client.user = cx.services.users.anonymous().cloned();
    (cx.client.protocol, cx.reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    cx.select(0);
    cx.reply.status("RESET");
    Ok(())
}

fn quit(cx: &mut Context, _: Args) -> Outcome {
    cx.client.is_closing = true;
    cx.reply.ok();
    Ok(())
}
