//! From a request to its command: look up, check, then queue or run.

use std::time::Duration;

use super::admin::{monitor, slowlog};
use super::broker::wall_clock;
use super::table::{self, Row};
use super::{Args, Context, Failure, Flags, Outcome, auth, pubsub, transaction};
use crate::resp::Request;

/// How much of a client's words an unknown-command error repeats.
const QUOTED_BYTES: usize = 128;

/// Handles a request from a client that began at `began`. Returns when it ended.
#[inline]
pub(super) fn handle(cx: &mut Context, request: Request, began: Duration) -> Duration {
    // A pipeline tends to repeat its command.
    let repeated = (cx.client.last_command).filter(|row| row.is_plainly_named_by(request));
    let row = match repeated.map_or_else(|| resolve(request), Ok) {
        Ok(row) => row,
        Err(_) if is_http(request) => {
            tracing::warn!(
                "closed {}: it sent HTTP, perhaps on behalf of a web page",
                cx.client.peer.address
            );
            cx.client.is_closing = true;
            return began;
        }
        Err(failure) => {
            reject(cx, None, failure);
            return began;
        }
    };
    cx.client.last_command = Some(row);
    let flags = row.command.flags;
    let queues = cx.client.transaction.is_some() && !flags.has(Flags::UNQUEUED);
    let admitted = check(cx, row, request)
        .and_then(|()| pubsub::check_mode(cx.client, row))
        .and_then(|()| admit(cx, flags, request.len_bytes()));
    match admitted.and_then(|()| {
        if queues {
            transaction::queue(cx, row, request)
        } else {
            Ok(())
        }
    }) {
        Err(failure) => reject(cx, Some(row), failure),
        Ok(()) if queues => {}
        Ok(()) => {
            let ended = execute(cx, row, request, began);
            if let Some(wait) = cx.wait.take() {
                let waiters = &mut cx.store.engine.waiters;
                cx.services
                    .blocked
                    .park(cx.client, waiters, row, request.to_owned(), wait);
            }
            return ended;
        }
    }
    began
}

/// The command or subcommand that a request names.
#[inline]
pub(super) fn resolve(request: Request) -> Outcome<&'static Row> {
    let name = request.word(0).unwrap_or_default();
    let row = table::find(name).ok_or_else(|| unknown_command(name, request))?;
    match request.word(1) {
        Some(word) if !row.command.subcommands.is_empty() => {
            row.subcommand(word).ok_or_else(|| {
                let parent = row.command.name.to_ascii_uppercase();
                Failure::quoting(
                    "ERR unknown subcommand '{}'. Try {} HELP.",
                    &[cut(word, QUOTED_BYTES), parent.as_bytes()],
                )
            })
        }
        _ => Ok(row),
    }
}

/// Whether the request is well formed, and the client may make it.
#[inline]
pub(super) fn check(cx: &mut Context, row: &'static Row, request: Request) -> Outcome {
    if !row.command.accepts(request.word_count()) {
        return Err(Failure::arity(row.command.name));
    }
    auth::authorize(cx, row, request)
}

/// Whether there is room for commands with these flags and this many bytes.
#[inline]
pub(super) fn admit(cx: &Context, flags: Flags, bytes: usize) -> Outcome {
    let engine = &cx.store.engine;
    if flags.has(Flags::DENY_OOM) {
        let maxmemory = cx.services.settings.maxmemory;
        if maxmemory > 0 && engine.state().footprint().heap_bytes > maxmemory {
            return Err(Failure::no_room(
                "Keys, groups and pending entries fill it.",
            ));
        }
    }
    if flags.has(Flags::GROW) {
        engine.admit_growth(bytes)?;
    } else if flags.has(Flags::FREE) {
        engine.admit_removal(bytes)?;
    } else if flags.has(Flags::WRITE) {
        engine.admit_change(bytes)?;
    }
    Ok(())
}

/// Runs a checked command, on its own or inside a transaction or script. Returns when it ended.
#[inline]
pub(super) fn execute(
    cx: &mut Context,
    row: &'static Row,
    request: Request,
    began: Duration,
) -> Duration {
    if cx.services.monitors.clients.is_empty() {
        run(cx, row, request);
    } else {
        monitor::run_in_view(cx, row, request);
    }
    let ended = wall_clock();
    let took = ended.saturating_sub(began);
    cx.services.stats.count_call(row, took);
    slowlog::consider(cx, row, request, ended, took);
    ended
}

#[inline]
pub(super) fn run(cx: &mut Context, row: &'static Row, request: Request) {
    let start = cx.reply.mark();
    match (row.command.run)(cx, Args::new(request, row.name_words)) {
        Ok(()) => cx.reply.end_answer(start),
        Err(failure) => {
            cx.reply.truncate(start);
            cx.reply.error(failure.text());
            cx.services.stats.count_failure(row, &failure);
        }
    }
}

/// Answers a request that is not run at all.
#[cold]
pub(super) fn reject(cx: &mut Context, row: Option<&'static Row>, failure: Failure) {
    let failure = transaction::spoil(cx, row, failure);
    cx.services.stats.count_rejection(row, &failure);
    cx.reply.error(failure.text());
}

/// A web page can make a browser send a request whose body is commands.
fn is_http(request: Request) -> bool {
    let name = request.word(0).unwrap_or_default();
    name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
}

#[cold]
fn unknown_command(name: &[u8], request: Request) -> Failure {
    let name = cut(name, QUOTED_BYTES);
    if request.word_count() == 1 {
        return Failure::quoting("ERR unknown command '{}'", &[name]);
    }
    let mut quoted = Vec::new();
    for word in request.words().skip(1) {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else {
            break;
        };
        quoted.extend([b"'", cut(word, room), b"' "].concat());
    }
    Failure::quoting(
        "ERR unknown command '{}', with args beginning with: {}",
        &[name, &quoted],
    )
}

fn cut(word: &[u8], len: usize) -> &[u8] {
    super::failure::before_nul(word.get(..len).unwrap_or(word))
}
