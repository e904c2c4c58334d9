//! Logging in, and what a client may do.

use super::table::{self, Row};
use super::{Args, Command, Context, Failure, Flags, Outcome, pubsub};
use crate::acl::{Access, CATEGORIES, DEFAULT_USER, Subject, User};
use crate::resp::Request;

pub const COMMANDS: &[Command] = &[Command::new(
    "auth",
    -2,
    auth,
    &[Flags::FAST, Flags::NO_AUTH, Flags::NO_SCRIPT],
)
.doc("[username] password", "Logs in.")];

pub const ACL_COMMANDS: &[Command] =
    &[Command::container("acl", ACL).doc("", "Describes users and their permissions.")];

const ACL: &[Command] = &[
    Command::new("acl|cat", -2, cat, &[Flags::NO_SCRIPT]).doc(
        "[category]",
        "Lists the categories, or the commands in one.",
    ),
    Command::new("acl|list", 2, list, &[Flags::ADMIN, Flags::NO_SCRIPT])
        .doc("", "Lists the users with their rules."),
    Command::new("acl|users", 2, users, &[Flags::ADMIN, Flags::NO_SCRIPT])
        .doc("", "Lists the users' names."),
    Command::new("acl|whoami", 2, whoami, &[Flags::NO_SCRIPT])
        .doc("", "Names the connection's user."),
    Command::help("acl|help"),
];

impl Subject for Row {
    fn name(&self) -> &str {
        self.command.name
    }

    fn is_in(&self, category: &str) -> bool {
        self.is_in_category(category)
    }
}

/// Whether the user may run the command with this name, such as `xrange` or `xinfo|groups`.
pub fn may_run(user: &User, name: &str) -> bool {
    (table::rows().iter()).any(|row| row.command.name == name && user.may_run_nth(row.index))
}

/// Every command passes here, whether it comes alone, in a transaction or from a script.
#[inline]
pub(super) fn authorize(cx: &mut Context, row: &'static Row, request: Request) -> Outcome {
    let command = row.command;
    if command.flags.has(Flags::NO_AUTH) {
        return Ok(());
    }
    let user = cx.client.user.as_deref().ok_or_else(not_logged_in)?;
    if !user.may_run_nth(row.index) {
        return Err(Failure::quoting(
            "NOPERM User {} has no permissions to run the '{}' command",
            &[user.name().as_bytes(), command.name.as_bytes()],
        ));
    }
    if command.flags.has(Flags::CHANNELS) && !pubsub::may_use_channels(user, row, request) {
        return Err(Failure::coded("NOPERM No permissions to access a channel"));
    }
    let may_access = |key| user.may_access(key, command.access);
    if user.has_all_keys() || command.keys_of(request).all(may_access) {
        Ok(())
    } else {
        Err(no_access())
    }
}

/// For an option that makes a command show what it otherwise only overwrites.
pub(super) fn authorize_read(cx: &Context, key: &[u8]) -> Outcome {
    let user = cx.client.user.as_deref().ok_or_else(not_logged_in)?;
    let may_read = user.may_access(key, Access::READ_WRITE);
    may_read.then_some(()).ok_or_else(no_access)
}

fn no_access() -> Failure {
    Failure::coded("NOPERM No permissions to access a key")
}

fn not_logged_in() -> Failure {
    Failure::coded("NOAUTH Authentication required.")
}

pub(super) fn log_in(cx: &mut Context, name: &[u8], password: &[u8]) -> Outcome {
    let user = cx.services.users.authenticate(name, password);
    let user = user.ok_or_else(|| {
        Failure::coded("WRONGPASS invalid username-password pair or user is disabled.")
    })?;
    cx.client.user = Some(user.clone());
    Ok(())
}

fn auth(cx: &mut Context, mut args: Args) -> Outcome {
    if args.len() == 1 && cx.services.users.anonymous().is_some() {
        return Err(Failure::new(
            "AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?",
        ));
    }
    let name = if args.len() > 1 {
        args.bytes()?
    } else {
        DEFAULT_USER.as_bytes()
    };
    let password = args.bytes()?;
    args.finish()?;
    log_in(cx, name, password)?;
    cx.reply.ok();
    Ok(())
}

fn cat(cx: &mut Context, mut args: Args) -> Outcome {
    if args.is_done() {
        reply_with(cx, CATEGORIES.to_vec());
        return Ok(());
    }
    let word = args.bytes()?;
    args.finish()?;
    let mut categories = CATEGORIES.iter();
    let category = categories
        .find(|category| category.as_bytes().eq_ignore_ascii_case(word))
        .ok_or_else(|| Failure::quoting("ERR Unknown category '{}'", &[word]))?;
    let members = table::rows().iter().filter(|row| row.is_in(category));
    reply_with(cx, members.map(Row::name).collect());
    Ok(())
}

fn list(cx: &mut Context, _: Args) -> Outcome {
    let lines = cx.services.users.iter().map(ToString::to_string).collect();
    reply_with(cx, lines);
    Ok(())
}

fn users(cx: &mut Context, _: Args) -> Outcome {
    let users = cx.services.users.clone();
    reply_with(cx, users.iter().map(|user| user.name()).collect());
    Ok(())
}

fn whoami(cx: &mut Context, _: Args) -> Outcome {
    let user = cx.client.user.as_deref().ok_or_else(not_logged_in)?;
    cx.reply.bulk(user.name());
    Ok(())
}

fn reply_with(cx: &mut Context, texts: Vec<impl AsRef<[u8]>>) {
    cx.reply.array(texts.len());
    texts.iter().for_each(|text| cx.reply.bulk(text));
}
