//! The command table, which drives dispatch, COMMAND, ACLs and docs/commands.md.
//!
//! Each family lists its rows beside its code. To add a command, add a row there.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::data::{hash, list, sorted_set, string};
use super::{Args, Context, Outcome, admin, auth, connection, keys, policy, stream, transaction};
use crate::acl::Access;
use crate::resp::Request;

/// Each family with the group that COMMAND DOCS gives it, and its ACL category.
const FAMILIES: &[(&str, &str, &[Command])] = &[
    ("stream", "stream", stream::COMMANDS),
    ("stream", "stream", policy::COMMANDS),
    ("string", "string", string::COMMANDS),
    ("hash", "hash", hash::COMMANDS),
    ("sorted-set", "sortedset", sorted_set::COMMANDS),
    ("list", "list", list::COMMANDS),
    ("generic", "keyspace", keys::COMMANDS),
    ("generic", "keyspace", super::expiry::COMMANDS),
    ("pubsub", "pubsub", super::pubsub::COMMANDS),
    ("scripting", "scripting", super::script::COMMANDS),
    ("transactions", "transaction", transaction::COMMANDS),
    ("connection", "connection", connection::COMMANDS),
    ("connection", "connection", auth::COMMANDS),
    ("connection", "connection", admin::clients::COMMANDS),
    ("server", "", admin::info::COMMANDS),
    ("server", "", admin::config::COMMANDS),
    ("server", "", admin::server::COMMANDS),
    ("server", "connection", admin::wait::COMMANDS),
    ("server", "", admin::slowlog::COMMANDS),
    ("server", "", admin::monitor::COMMANDS),
    ("server", "connection", admin::catalog::COMMANDS),
    ("server", "", auth::ACL_COMMANDS),
];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(u32);

impl Flags {
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(1 << 1);
    /// Refused when `maxmemory` is reached.
    pub const DENY_OOM: Self = Self(1 << 2);
    /// Writes, and adds data, so it is refused when there is no room.
    pub const GROW: Self = Self(Self::DENY_OOM.0 | Self::WRITE.0);
    /// Writes, and only removes data, so it is the last to be refused when there is no room.
    pub const FREE: Self = Self(1 << 20 | Self::WRITE.0);
    pub const FAST: Self = Self(1 << 3);
    pub const BLOCKING: Self = Self(1 << 4);
    pub const DANGEROUS: Self = Self(1 << 5);
    pub const ADMIN: Self = Self(1 << 6 | Self::DANGEROUS.0);
    /// Names channels, for which the user needs permission.
    pub const CHANNELS: Self = Self(1 << 16);
    pub const PUBSUB: Self = Self(1 << 17);
    pub const OPTIONAL_KEYS: Self = Self(1 << 18);
    pub const NO_AUTH: Self = Self(1 << 7);
    pub const NO_SCRIPT: Self = Self(1 << 8);
    /// Refused inside MULTI.
    pub const NO_MULTI: Self = Self(1 << 9);
    /// Runs at once inside MULTI.
    pub const UNQUEUED: Self = Self(1 << 10);

    #[inline]
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

/// Which words of a request are keys.
#[derive(Clone, Copy)]
pub enum Keys {
    None,
    /// From `first` to `last`, which counts from the end if it is negative.
    Range {
        first: usize,
        last: isize,
    },
    /// The positions depend on the request.
    Movable(fn(Request) -> std::ops::Range<usize>),
}

pub type Handler = fn(&mut Context, Args) -> Outcome;

pub struct Command {
    /// In lower case. A subcommand's is `parent|child`.
    pub name: &'static str,
    /// The number of words, name included, or if negative the least number.
    pub arity: isize,
    pub flags: Flags,
    pub keys: Keys,
    pub access: Access,
    /// The arguments, as a manual page gives them.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub subcommands: &'static [Command],
    pub run: Handler,
}

impl Command {
    pub const fn new(name: &'static str, arity: isize, run: Handler, flags: &[Flags]) -> Self {
        let (mut all, mut rest) = (Flags(0), flags);
        while let [flag, others @ ..] = rest {
            (all, rest) = (Flags(all.0 | flag.0), others);
        }
        let (keys, access) = (Keys::None, Access::METADATA);
        Self {
            name,
            arity,
            flags: all,
            keys,
            access,
            syntax: "",
            summary: "",
            subcommands: &[],
            run,
        }
    }

    /// A command that only has subcommands. HELP is among them, and is answered from the table.
    pub const fn container(name: &'static str, subcommands: &'static [Command]) -> Self {
        Self {
            subcommands,
            ..Self::new(name, -2, help, &[])
        }
    }

    /// The row for a container's HELP.
    pub const fn help(name: &'static str) -> Self {
        Self::new(name, 2, help, &[]).doc("", "Lists the subcommands.")
    }

    pub const fn key(self, position: usize, access: Access) -> Self {
        self.keys(
            Keys::Range {
                first: position,
                last: position as isize,
            },
            access,
        )
    }

    pub const fn keys(self, keys: Keys, access: Access) -> Self {
        Self {
            keys,
            access,
            ..self
        }
    }

    pub const fn doc(self, syntax: &'static str, summary: &'static str) -> Self {
        Self {
            syntax,
            summary,
            ..self
        }
    }

    #[inline]
    pub fn accepts(&self, word_count: usize) -> bool {
        let count = word_count as isize;
        count == self.arity || (self.arity < 0 && count >= -self.arity)
    }

    pub fn keys_of<'a>(&self, request: Request<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let positions = match self.keys {
            Keys::None => 0..0,
            Keys::Range {
                first,
                last: last @ 0..,
            } => first..last as usize + 1,
            Keys::Range { first, last } => {
                first..request.word_count().saturating_add_signed(last + 1)
            }
            Keys::Movable(find) => find(request),
        };
        positions.map_while(move |position| request.word(position))
    }

    /// The last word of the name.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }
}

/// A command or subcommand in its place in the table.
pub struct Row {
    pub command: &'static Command,
    /// Counts from zero, for tables of figures and permissions.
    pub index: usize,
    pub group: &'static str,
    category: &'static str,
    /// How many words name the command.
    pub name_words: usize,
}

impl Row {
    pub fn is_in_category(&self, category: &str) -> bool {
        let flags = self.command.flags;
        match category {
            // Leave to read keys is not leave to run scripts.
            "read" => flags.has(Flags::READ) && self.category != "scripting",
            "write" => flags.has(Flags::WRITE),
            "fast" => flags.has(Flags::FAST),
            "slow" => !flags.has(Flags::FAST),
            "blocking" => flags.has(Flags::BLOCKING),
            "dangerous" => flags.has(Flags::DANGEROUS),
            "admin" => flags.has(Flags::ADMIN),
            _ => category == self.category,
        }
    }

    /// Whether the request is for this command, which neither is nor has a subcommand.
    #[inline]
    pub fn is_plainly_named_by(&self, request: Request) -> bool {
        let is_name = |word: &[u8]| word.eq_ignore_ascii_case(self.command.name.as_bytes());
        self.name_words == 1
            && self.command.subcommands.is_empty()
            && request.word(0).is_some_and(is_name)
    }

    /// A container's subcommands follow it in the table.
    pub fn subcommands(&self) -> &'static [Row] {
        &TABLE.rows[self.index + 1..][..self.command.subcommands.len()]
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Row> {
        self.subcommands().iter().find(|row| {
            row.command
                .short_name()
                .as_bytes()
                .eq_ignore_ascii_case(name)
        })
    }
}

struct Table {
    rows: Vec<Row>,
    by_name: HashMap<(u128, usize), usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table {
        rows: Vec::new(),
        by_name: HashMap::default(),
    };
    for &(group, category, commands) in FAMILIES {
        for parent in commands {
            let name =
                packed(parent.name.as_bytes()).expect("command names have 16 letters at most");
            table.by_name.insert(name, table.rows.len());
            let subcommands = parent.subcommands.iter().map(|command| (command, 2));
            for (command, name_words) in [(parent, 1)].into_iter().chain(subcommands) {
                table.rows.push(Row {
                    command,
                    index: table.rows.len(),
                    group,
                    category,
                    name_words,
                });
            }
        }
    }
    table
});

/// A name in lower case, as a number that is quick to hash and compare.
#[inline]
fn packed(name: &[u8]) -> Option<(u128, usize)> {
    let letters = name.iter().fold(0, |packed: u128, byte| {
        packed << 8 | u128::from(byte.to_ascii_lowercase())
    });
    (name.len() <= 16).then_some((letters, name.len()))
}

pub fn rows() -> &'static [Row] {
    &TABLE.rows
}

/// The command with this name, in any letter case.
#[inline]
pub fn find(name: &[u8]) -> Option<&'static Row> {
    let table = &*TABLE;
    table.rows.get(
        *table
            .by_name
            .get(&packed(name.get(..17).unwrap_or(name))?)?,
    )
}

fn help(cx: &mut Context, args: Args) -> Outcome {
    let parent = args
        .request()
        .word(0)
        .and_then(find)
        .ok_or_else(super::Failure::syntax)?
        .command;
    cx.reply.array(1 + 2 * parent.subcommands.len());
    let name = parent.name.to_ascii_uppercase();
    cx.reply.status(format!(
        "{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"
    ));
    for command in parent.subcommands {
        cx.reply.status(
            format!(
                "{} {}",
                command.short_name().to_ascii_uppercase(),
                command.syntax
            )
            .trim_end(),
        );
        cx.reply.status(format!("    {}", command.summary));
    }
    Ok(())
}
