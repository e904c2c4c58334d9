//! COMMAND: the command table, as clients ask for it.

use super::syntax::{self, Argument, Shape};
use crate::acl::{Access, CATEGORIES};
use crate::command::table::{self, Keys, Row};
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Reply, dispatch};
use crate::glob;
use crate::resp::OwnedRequest;

pub const COMMANDS: &[Command] = &[Command {
    subcommands: &[
        Command::new("command|count", 2, count, &[]).doc("", "Counts the commands."),
        Command::new("command|info", -2, info, &[]).doc(
            "[command-name [command-name ...]]",
            "Gives commands' arities, flags and keys.",
        ),
        Command::new("command|docs", -2, docs, &[]).doc(
            "[command-name [command-name ...]]",
            "Gives commands' summaries and arguments.",
        ),
        Command::new("command|list", -2, list, &[]).doc(
            "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
            "Lists the commands' names.",
        ),
        Command::new("command|getkeys", -3, getkeys, &[]).doc(
            "command [arg [arg ...]]",
            "Picks out the keys of a command.",
        ),
        Command::help("command|help"),
    ],
    ..Command::new("command", -1, info, &[]).doc("", "Describes every command.")
}];

const FLAG_NAMES: [(Flags, &str); 11] = [
    (Flags::WRITE, "write"),
    (Flags::READ, "readonly"),
    (Flags::DENY_OOM, "denyoom"),
    (Flags::ADMIN, "admin"),
    (Flags::PUBSUB, "pubsub"),
    (Flags::NO_SCRIPT, "noscript"),
    (Flags::BLOCKING, "blocking"),
    (Flags::FAST, "fast"),
    (Flags::NO_AUTH, "no_auth"),
    (Flags::OPTIONAL_KEYS, "no_mandatory_keys"),
    (Flags::NO_MULTI, "no_multi"),
];

fn top_level() -> impl Iterator<Item = &'static Row> {
    table::rows().iter().filter(|row| row.name_words == 1)
}

/// The row called `name` or `parent|child`.
fn named(name: &[u8]) -> Option<&'static Row> {
    let mut parts = name.splitn(2, |&byte| byte == b'|');
    let parent = table::find(parts.next()?)?;
    parts
        .next()
        .map_or(Some(parent), |child| parent.subcommand(child))
}

/// The rows that are named, or all if none is.
fn chosen(names: Args) -> Vec<Option<&'static Row>> {
    if names.is_done() {
        top_level().map(Some).collect()
    } else {
        names.map(named).collect()
    }
}

fn count(cx: &mut Context, _: Args) -> Outcome {
    cx.reply.integer(top_level().count());
    Ok(())
}

fn list(cx: &mut Context, mut args: Args) -> Outcome {
    let mut rows: Vec<_> = table::rows().iter().collect();
    if args.len() == 3 && args.take_if("FILTERBY") {
        let (filter, wanted) = (args.bytes()?, args.bytes()?.to_ascii_lowercase());
        match filter.to_ascii_uppercase().as_slice() {
            b"MODULE" => rows.clear(),
            b"PATTERN" => rows.retain(|row| glob::matches(&wanted, row.command.name.as_bytes())),
            b"ACLCAT" => rows.retain(|row| categories(row).any(|name| name.as_bytes() == wanted)),
            _ => return Err(Failure::syntax()),
        }
    }
    args.finish()?;
    cx.reply.array(rows.len());
    rows.iter().for_each(|row| cx.reply.bulk(row.command.name));
    Ok(())
}

fn categories(row: &Row) -> impl Iterator<Item = &'static str> {
    CATEGORIES
        .into_iter()
        .filter(|category| row.is_in_category(category))
}

fn getkeys(cx: &mut Context, args: Args) -> Outcome {
    let request = OwnedRequest::from_words(&args.collect::<Vec<_>>());
    let request = request.as_request();
    let row = dispatch::resolve(request).map_err(|_| Failure::new("Invalid command specified"))?;
    if matches!(row.command.keys, Keys::None) {
        return Err(Failure::new("The command has no key arguments"));
    } else if !row.command.accepts(request.word_count()) {
        return Err(Failure::new(
            "Invalid number of arguments specified for command",
        ));
    }
    let keys: Vec<_> = row.command.keys_of(request).collect();
    if keys.is_empty() && !row.command.flags.has(Flags::OPTIONAL_KEYS) {
        return Err(Failure::new("Invalid arguments specified for command"));
    }
    cx.reply.array(keys.len());
    keys.iter().for_each(|key| cx.reply.bulk(key));
    Ok(())
}

fn info(cx: &mut Context, names: Args) -> Outcome {
    let rows = chosen(names);
    cx.reply.array(rows.len());
    for row in rows {
        match row {
            Some(row) => write_info(cx.reply, row),
            None => cx.reply.null(),
        }
        cx.reply.check_size()?;
    }
    Ok(())
}

fn write_info(reply: &mut Reply, row: &Row) {
    let command = row.command;
    let range = match command.keys {
        Keys::Range { first, last } => Some((first as isize, last)),
        Keys::None | Keys::Movable(_) => None,
    };
    let flags = FLAG_NAMES
        .iter()
        .filter(|(flag, _)| command.flags.has(*flag));
    let movable = matches!(command.keys, Keys::Movable(_)).then_some("movablekeys");
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity);
    write_statuses(reply, flags.map(|(_, name)| *name).chain(movable));
    for number in range.map_or([0; 3], |(first, last)| [first, last, 1]) {
        reply.integer(number);
    }
    write_statuses(reply, categories(row).map(|name| format!("@{name}")));
    // Tips are for routing in a cluster.
    reply.set(0);
    reply.set(range.iter().len());
    if let Some((first, last)) = range {
        write_key_spec(reply, command, first, last);
    }
    match row.subcommands() {
        [] => reply.set(0),
        rows => reply.array(rows.len()),
    }
    row.subcommands()
        .iter()
        .for_each(|row| write_info(reply, row));
}

fn write_key_spec(reply: &mut Reply, command: &Command, first: isize, last: isize) {
    let Access { read, write } = command.access;
    let mode = if command.flags.has(Flags::WRITE) {
        "RW"
    } else {
        "RO"
    };
    let flags = [
        Some(mode),
        read.then_some("access"),
        write.then_some("update"),
    ];
    reply.map(3);
    write_statuses(reply.field("flags"), flags.into_iter().flatten());
    let last = if last < 0 { last } else { last - first };
    for (step, kind, spec) in [
        ("begin_search", "index", &[("index", first)][..]),
        (
            "find_keys",
            "range",
            &[("lastkey", last), ("keystep", 1), ("limit", 0)],
        ),
    ] {
        reply.field(step).map(2);
        reply.field("type").bulk(kind);
        reply.field("spec").map(spec.len());
        spec.iter()
            .for_each(|(name, value)| reply.field(name).integer(*value));
    }
}

fn write_statuses(reply: &mut Reply, texts: impl Iterator<Item = impl AsRef<[u8]>>) {
    let texts: Vec<_> = texts.collect();
    reply.set(texts.len());
    texts.iter().for_each(|text| reply.status(text));
}

fn docs(cx: &mut Context, names: Args) -> Outcome {
    let rows: Vec<_> = chosen(names).into_iter().flatten().collect();
    write_docs(cx.reply, rows.into_iter())
}

fn write_docs(reply: &mut Reply, rows: impl ExactSizeIterator<Item = &'static Row>) -> Outcome {
    reply.map(rows.len());
    for row in rows {
        let (arguments, subcommands) = (syntax::parse(row.command.syntax), row.subcommands());
        reply
            .field(row.command.name)
            .map(2 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty()));
        reply.field("summary").bulk(row.command.summary);
        reply.field("group").bulk(row.group);
        if !arguments.is_empty() {
            write_arguments(reply, &arguments);
        }
        if !subcommands.is_empty() {
            write_docs(reply.field("subcommands"), subcommands.iter())?;
        }
        reply.check_size()?;
    }
    Ok(())
}

fn write_arguments(reply: &mut Reply, arguments: &[Argument]) {
    reply.field("arguments").array(arguments.len());
    for argument in arguments {
        let token_or = |name| argument.token.unwrap_or(name).to_ascii_lowercase();
        let (name, kind, parts) = match &argument.shape {
            Shape::Token => (token_or("token"), "pure-token", None),
            Shape::Value(name @ ("key" | "newkey" | "source" | "destination")) => {
                (name.to_string(), "key", None)
            }
            Shape::Value(name) => (name.to_string(), "string", None),
            Shape::Block(parts) => (token_or("block"), "block", Some(parts)),
            Shape::OneOf(parts) => (token_or("choice"), "oneof", Some(parts)),
        };
        let flags = [
            argument.is_optional.then_some("optional"),
            argument.is_multiple.then_some("multiple"),
        ];
        let has_flags = flags != [None; 2];
        reply.map(3 + usize::from(argument.token.is_some()) + usize::from(has_flags));
        reply.field("name").bulk(&name);
        reply.field("type").bulk(kind);
        if let Some(token) = argument.token {
            reply.field("token").bulk(token);
        }
        if has_flags {
            write_statuses(reply.field("flags"), flags.into_iter().flatten());
        }
        match parts {
            Some(parts) => write_arguments(reply, parts),
            None => reply.field("display_text").bulk(&name),
        }
    }
}
