//! CLIENT: naming, listing, closing and unblocking connections.

use std::collections::HashSet;

use super::ADMIN;
use crate::command::client::Client;
use crate::command::connection::{client_label, client_name};
use crate::command::pubsub::Kind;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome};

const OWN: &[Flags] = &[Flags::NO_SCRIPT];

pub const COMMANDS: &[Command] = &[Command::container(
    "client",
    &[
        Command::new("client|id", 2, id, OWN).doc("", "Gives the connection's number."),
        Command::new("client|setname", 3, setname, OWN).doc("name", "Names the connection."),
        Command::new("client|getname", 2, getname, OWN).doc("", "Gives the connection's name."),
        Command::new("client|setinfo", 4, setinfo, OWN)
            .doc("<LIB-NAME libname | LIB-VER libver>", "Says which library the connection uses."),
        Command::new("client|info", 2, info, OWN).doc("", "Describes the connection."),
        Command::new("client|list", -2, list, ADMIN)
            .doc("[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]", "Describes connections."),
        Command::new("client|kill", -3, kill, ADMIN).doc(
            "<ip:port | [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] [ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE seconds]>",
            "Closes the connections that pass every filter.",
        ),
        Command::new("client|unblock", -3, unblock, ADMIN).doc("client-id [TIMEOUT | ERROR]", "Ends a blocked command."),
        Command::help("client|help"),
    ],
)];

fn id(cx: &mut Context, _: Args) -> Outcome {
    cx.reply.integer(cx.client.id);
    Ok(())
}

fn setname(cx: &mut Context, mut args: Args) -> Outcome {
    cx.client.name = client_name(args.bytes()?)?.to_vec();
    cx.reply.ok();
    Ok(())
}

fn getname(cx: &mut Context, _: Args) -> Outcome {
    match cx.client.name.as_slice() {
        [] => cx.reply.null(),
        name => cx.reply.bulk(name),
    }
    Ok(())
}

fn setinfo(cx: &mut Context, mut args: Args) -> Outcome {
    let attribute = args.keyword().ok_or_else(Failure::syntax)?;
    let field = match attribute.upper() {
        b"LIB-NAME" => &mut cx.client.library_name,
        b"LIB-VER" => &mut cx.client.library_version,
        _ => {
            return Err(Failure::quoting(
                "ERR Unrecognized option '{}'",
                &[attribute.word],
            ));
        }
    };
    *field = client_label(attribute.word, args.bytes()?)?.to_vec();
    cx.reply.ok();
    Ok(())
}

fn info(cx: &mut Context, _: Args) -> Outcome {
    let line = describe(cx, cx.client);
    cx.reply.verbatim(&line);
    Ok(())
}

fn describe(cx: &Context, client: &Client) -> String {
    let flags = [
        ('O', cx.services.monitors.clients.contains(&client.key)),
        ('P', client.subscriptions.total() > 0),
        ('x', client.transaction.is_some()),
        ('b', client.blocked.is_some()),
    ];
    let flags: String = flags
        .iter()
        .filter_map(|&(letter, is_set)| is_set.then_some(letter))
        .collect();
    let seconds_since = |ms| cx.store.now_ms.saturating_sub(ms) / 1000;
    let (text, transaction) = (String::from_utf8_lossy, client.transaction.as_ref());
    let [received, sent] = client.mailbox.traffic();
    format!(
        "id={} addr={} laddr={} name={} age={} idle={} flags={} db={} sub={} psub={} ssub=0 multi={} \
         watch={} multi-mem={} omem={} cmd={} user={} resp={} lib-name={} lib-ver={} \
         tot-net-in={received} tot-net-out={sent}\n",
        client.id,
        client.peer.address,
        client.peer.local_address,
        text(&client.name),
        seconds_since(client.connected_ms),
        seconds_since(client.active_ms),
        if flags.is_empty() { "N" } else { &flags },
        client.db,
        client.subscriptions.names(Kind::Channel).len(),
        client.subscriptions.names(Kind::Pattern).len(),
        transaction.map_or(-1, |transaction| transaction.queued.len() as i64),
        client.watches.len(),
        transaction.map_or(0, |transaction| transaction.bytes),
        client.mailbox.unsent_bytes(),
        client.last_command.map_or("NULL", |row| row.command.name),
        client.user_name(),
        client.protocol as u8,
        text(&client.library_name),
        text(&client.library_version),
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Normal,
    Subscriber,
    Replication,
}

impl Type {
    fn parse(args: &mut Args) -> Outcome<Self> {
        let name = args.keyword().ok_or_else(Failure::syntax)?;
        match name.upper() {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" | b"REPLICA" | b"SLAVE" => Ok(Self::Replication),
            _ => Err(Failure::quoting(
                "ERR Unknown client type '{}'",
                &[name.word],
            )),
        }
    }

    fn of(client: &Client) -> Self {
        match client.subscriptions.total() {
            0 => Self::Normal,
            _ => Self::Subscriber,
        }
    }
}

/// What a client must be to be chosen. An empty filter chooses all.
#[derive(Default)]
struct Filter<'a> {
    ids: Option<HashSet<i64>>,
    of_type: Option<Type>,
    user: Option<&'a [u8]>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    connected_by_ms: Option<u64>,
    spared_id: Option<u64>,
}

impl<'a> Filter<'a> {
    fn for_kill(cx: &Context, mut args: Args<'a>) -> Outcome<Self> {
        let mut filter = Self {
            spared_id: Some(cx.client.id),
            ..Self::default()
        };
        while let Some(option) = args.keyword() {
            match option.upper() {
                _ if args.is_done() => return Err(Failure::syntax()),
                b"ID" => match args.integer() {
                    Ok(id @ 1..) => filter.ids = Some([id].into()),
                    _ => return Err(Failure::new("client-id should be greater than 0")),
                },
                b"TYPE" => filter.of_type = Some(Type::parse(&mut args)?),
                b"ADDR" => filter.address = args.next(),
                b"LADDR" => filter.local_address = args.next(),
                b"USER" => {
                    let name = args.bytes()?;
                    if !cx
                        .services
                        .users
                        .iter()
                        .any(|user| user.name().as_bytes() == name)
                    {
                        return Err(Failure::quoting("ERR No such user '{}'", &[name]));
                    }
                    filter.user = Some(name);
                }
                b"MAXAGE" => match args.integer_or("maxage is not an integer or out of range")? {
                    age @ 1.. => {
                        let age_ms = age.unsigned_abs().saturating_mul(1000);
                        filter.connected_by_ms = Some(cx.store.now_ms.saturating_sub(age_ms));
                    }
                    _ => return Err(Failure::new("maxage should be greater than 0")),
                },
                b"SKIPME" if args.take_if("YES") => filter.spared_id = Some(cx.client.id),
                b"SKIPME" if args.take_if("NO") => filter.spared_id = None,
                _ => return Err(Failure::syntax()),
            }
        }
        Ok(filter)
    }

    fn passes(&self, client: &Client) -> bool {
        let is = |wanted: Option<&[u8]>, text: &str| {
            wanted.is_none_or(|wanted| wanted == text.as_bytes())
        };
        !client.is_closing
            && self.spared_id != Some(client.id)
            && (self.ids.as_ref()).is_none_or(|ids| ids.contains(&client.id.cast_signed()))
            && self.of_type.is_none_or(|wanted| wanted == Type::of(client))
            && self
                .connected_by_ms
                .is_none_or(|ms| client.connected_ms <= ms)
            && is(self.user, client.user_name())
            && is(self.address, &client.peer.address)
            && is(self.local_address, &client.peer.local_address)
    }
}

fn list(cx: &mut Context, mut args: Args) -> Outcome {
    let mut filter = Filter::default();
    if args.len() == 2 && args.take_if("TYPE") {
        filter.of_type = Some(Type::parse(&mut args)?);
    } else if args.len() >= 2 && args.take_if("ID") {
        let ids = (0..args.len()).map(|_| args.integer_or("Invalid client ID"));
        filter.ids = Some(ids.collect::<Outcome<_>>()?);
    }
    args.finish()?;
    let mut chosen: Vec<_> = cx
        .all_clients()
        .filter(|client| filter.passes(client))
        .collect();
    chosen.sort_unstable_by_key(|client| client.id);
    let lines: String = chosen
        .into_iter()
        .map(|client| describe(cx, client))
        .collect();
    cx.reply.verbatim(&lines);
    Ok(())
}

fn kill(cx: &mut Context, args: Args) -> Outcome {
    if args.len() > 1 {
        let killed = kill_matching(cx, &Filter::for_kill(cx, args)?);
        cx.reply.integer(killed);
    } else if kill_matching(
        cx,
        &Filter {
            address: args.peek(),
            ..Filter::default()
        },
    ) > 0
    {
        cx.reply.ok();
    } else {
        return Err(Failure::new("No such client"));
    }
    Ok(())
}

fn kill_matching(cx: &mut Context, filter: &Filter) -> usize {
    let mut killed = 0;
    for client in cx
        .services
        .clients
        .iter_mut()
        .filter(|client| filter.passes(client))
    {
        // At once, or the next command could deliver entries to it.
        cx.services
            .blocked
            .release(client, &mut cx.store.engine.waiters);
        client.dismiss();
        killed += 1;
    }
    if filter.passes(cx.client) {
        cx.client.is_closing = true;
        killed += 1;
    }
    killed
}

fn unblock(cx: &mut Context, mut args: Args) -> Outcome {
    if args.len() > 2 {
        return Err(args.misuse());
    }
    let id = args.integer();
    let with_error = args.take_if("ERROR");
    if !args.is_done() && !args.take_if("TIMEOUT") {
        return Err(Failure::new(
            "CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
        ));
    }
    let id = id?;
    let is_it = |client: &&mut Client| client.id.cast_signed() == id && client.blocked.is_some();
    let client = cx.services.clients.iter_mut().find(is_it);
    cx.reply.boolean(client.is_some());
    if let Some(client) = client {
        cx.services
            .blocked
            .answer(client, &mut cx.store.engine.waiters, |wait, reply| {
                if with_error {
                    reply.error("UNBLOCKED client unblocked via CLIENT UNBLOCK");
                } else {
                    (wait.on_timeout)(reply);
                }
            });
    }
    Ok(())
}
