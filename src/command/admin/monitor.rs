//! MONITOR: a live view of other clients' commands.
//!
//! The lines of a unit are posted when it ends, and leave once it is committed, so a monitor never
//! sees a command that a crash undoes. One that falls `subscriber-buffer-limit` behind is closed.

use std::collections::BTreeSet;
use std::io::Write;

use super::ADMIN;
use super::secrets::shown_words;
use crate::command::broker::wall_clock;
use crate::command::table::Row;
use crate::command::{
    Args, ClientKey, Command, Context, Failure, Flags, Outcome, Services, dispatch,
};
use crate::resp::Request;

pub const COMMANDS: &[Command] = &[Command::new("monitor", 1, monitor, ADMIN).doc(
    "",
    "Shows other clients' commands as they run, without passwords.",
)];

#[derive(Default)]
pub struct Monitors {
    pub clients: BTreeSet<ClientKey>,
    /// The lines of the unit in progress.
    held: Vec<u8>,
    has_overflowed: bool,
    is_in_script: bool,
}

fn monitor(cx: &mut Context, _: Args) -> Outcome {
    if !cx.may_block {
        return Err(Failure::new(
            "MONITOR isn't allowed for DENY BLOCKING client",
        ));
    }
    cx.services.monitors.clients.insert(cx.client.key);
    cx.reply.ok();
    Ok(())
}

/// Runs a command and shows it: a script before its commands, and EXEC after them.
#[cold]
pub fn run_in_view(cx: &mut Context, row: &'static Row, request: Request) {
    let is_exec = row.command.name == "exec";
    if !is_exec && !row.command.flags.has(Flags::ADMIN) {
        hold(cx, row, request);
    }
    let was_in_script = cx.services.monitors.is_in_script;
    cx.services.monitors.is_in_script |= row.group == "scripting";
    dispatch::run(cx, row, request);
    cx.services.monitors.is_in_script = was_in_script;
    if is_exec {
        hold(cx, row, request);
    }
}

fn hold(cx: &mut Context, row: &'static Row, request: Request) {
    let Services {
        monitors, settings, ..
    } = cx.services;
    monitors.has_overflowed |=
        monitors.held.len() + request.len_bytes() > settings.subscriber_buffer_limit;
    if monitors.has_overflowed {
        return;
    }
    let source = if monitors.is_in_script {
        "lua"
    } else {
        &cx.client.peer.address
    };
    let (line, now) = (&mut monitors.held, wall_clock());
    _ = write!(
        line,
        "+{}.{:06} [{} {source}]",
        now.as_secs(),
        now.subsec_micros(),
        cx.client.db
    );
    for word in shown_words(row, request) {
        line.extend(b" \"");
        for &byte in word {
            match byte {
                b'\'' => line.push(byte),
                0x07 => line.extend(b"\\a"),
                0x08 => line.extend(b"\\b"),
                _ => line.extend(byte.escape_ascii()),
            }
        }
        line.push(b'"');
    }
    line.extend(b"\r\n");
}

/// Posts the lines of a unit that is ending.
#[inline]
pub fn release(cx: &mut Context) {
    if !cx.services.monitors.held.is_empty() || cx.services.monitors.has_overflowed {
        post_held(cx);
    }
}

#[cold]
fn post_held(cx: &mut Context) {
    let Services {
        monitors,
        clients,
        settings,
        ..
    } = cx.services;
    let lines = [std::mem::take(&mut monitors.held).into()];
    let has_overflowed = std::mem::take(&mut monitors.has_overflowed);
    let (after, limit) = (
        cx.store.engine.log().head(),
        settings.subscriber_buffer_limit,
    );
    monitors.clients.retain(|&key| {
        // The client that is running is checked out, and is not shown its own commands.
        let Some(client) = clients.get_mut(key) else {
            return true;
        };
        let keeps_up = !has_overflowed && client.mailbox.push(&lines, after, limit);
        if !keeps_up {
            tracing::warn!(
                "closed the monitor {}: it is over subscriber-buffer-limit",
                client.peer.address
            );
            client.dismiss();
        }
        keeps_up
    });
}
