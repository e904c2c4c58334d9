//! MULTI, EXEC and WATCH. A transaction runs under the lock and is one unit of the log.

use super::broker::wall_clock;
use super::client::{Client, kept_bytes};
use super::table::{Keys, Row};
use super::{Args, Command, Context, Failure, Flags, Outcome, dispatch};
use crate::acl::Access;
use crate::engine::Engine;
use crate::resp::{OwnedRequest, Request};
use crate::state::Change;

const CONTROL: &[Flags] = &[Flags::FAST, Flags::NO_SCRIPT, Flags::UNQUEUED];

pub const COMMANDS: &[Command] = &[
    Command::new("multi", 1, multi, CONTROL).doc("", "Begins a transaction."),
    Command::new("exec", 1, exec, &[Flags::NO_SCRIPT, Flags::UNQUEUED]).doc(
        "",
        "Runs the transaction. A crash leaves all of it or none.",
    ),
    Command::new("discard", 1, discard, CONTROL).doc("", "Drops the transaction."),
    Command::new("watch", -2, watch, CONTROL)
        .keys(Keys::Range { first: 1, last: -1 }, Access::METADATA)
        .doc(
            "key [key ...]",
            "Makes the next EXEC fail if one of the keys changes.",
        ),
    Command::new("unwatch", 1, unwatch, &[Flags::FAST, Flags::NO_SCRIPT])
        .doc("", "Stops watching keys."),
];

/// What a queued command takes beside its own bytes.
const QUEUED_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Transaction {
    pub queued: Vec<(&'static Row, OwnedRequest)>,
    pub bytes: usize,
    is_spoiled: bool,
}

pub(super) fn queue(cx: &mut Context, row: &'static Row, request: Request) -> Outcome {
    let Some(transaction) = &mut cx.client.transaction else {
        return Ok(());
    };
    if row.command.flags.has(Flags::NO_MULTI) {
        return Err(Failure::new("Command not allowed inside a transaction"));
    }
    transaction.bytes += request.len_bytes() + QUEUED_OVERHEAD_BYTES;
    let limit = cx.services.settings.client_query_buffer_limit;
    if transaction.bytes > limit {
        return Err(Failure::new(format_args!(
            "the transaction is over client-query-buffer-limit ({limit} bytes)"
        )));
    }
    if !transaction.is_spoiled {
        transaction.queued.push((row, request.to_owned()));
    }
    cx.reply.status("QUEUED");
    Ok(())
}

/// A rejected command dooms the transaction that it is in, and a rejected EXEC ends it.
pub(super) fn spoil(cx: &mut Context, row: Option<&Row>, failure: Failure) -> Failure {
    if row.is_some_and(|row| row.command.name == "exec") {
        cx.client.transaction = None;
        end_watches(cx.client, cx.store.engine);
        return aborted(&failure);
    }
    if let Some(transaction) = &mut cx.client.transaction {
        (transaction.is_spoiled, transaction.queued) = (true, Vec::new());
    }
    failure
}

fn aborted(cause: &Failure) -> Failure {
    let cause = cause.text().strip_prefix(b"ERR ").unwrap_or(cause.text());
    Failure::quoting("EXECABORT Transaction discarded because of: {}", &[cause])
}

/// True if no watched key has changed.
pub(super) fn end_watches(client: &mut Client, engine: &mut Engine) -> bool {
    client.watch_bytes = 0;
    client
        .watches
        .drain(..)
        .filter(|watch| !engine.watches.end(watch))
        .count()
        == 0
}

fn multi(cx: &mut Context, _: Args) -> Outcome {
    if cx.client.transaction.is_some() {
        return Err(Failure::new("MULTI calls can not be nested"));
    }
    cx.client.transaction = Some(Transaction::default());
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context, _: Args) -> Outcome {
    let transaction = cx
        .client
        .transaction
        .take()
        .ok_or_else(|| Failure::new("EXEC without MULTI"))?;
    for watch in &cx.client.watches {
        cx.store.db = watch.db;
        delete_if_expired(&mut cx.store, &watch.key);
    }
    cx.store.db = cx.client.db;
    let is_unchanged = end_watches(cx.client, cx.store.engine);
    if transaction.is_spoiled {
        return Err(Failure::coded(
            "EXECABORT Transaction discarded because of previous errors.",
        ));
    }
    if !is_unchanged {
        cx.store.note_seen_all();
        cx.reply.null_array();
        return Ok(());
    }
    // Room is checked once, so that no command is refused after another has run.
    let flags = transaction.queued.iter().map(|(row, _)| row.command.flags);
    let neediest = flags.max_by_key(|flags| {
        (
            flags.has(Flags::GROW),
            flags.has(Flags::WRITE),
            !flags.has(Flags::FREE),
        )
    });
    dispatch::admit(cx, neediest.unwrap_or_default(), transaction.bytes)
        .map_err(|cause| aborted(&cause))?;

    cx.may_block = false;
    cx.reply.array(transaction.queued.len());
    let mut now = wall_clock();
    for (row, request) in &transaction.queued {
        let start = cx.reply.mark();
        now = dispatch::execute(cx, row, request.as_request(), now);
        cx.reply.limit_answer(start);
    }
    Ok(())
}

fn discard(cx: &mut Context, args: Args) -> Outcome {
    cx.client
        .transaction
        .take()
        .ok_or_else(|| Failure::new("DISCARD without MULTI"))?;
    unwatch(cx, args)
}

fn watch(cx: &mut Context, keys: Args) -> Outcome {
    if cx.client.transaction.is_some() {
        return Err(Failure::new("WATCH inside MULTI is not allowed"));
    }
    (cx.client).admit_names(keys, cx.services.settings.client_query_buffer_limit)?;
    for key in keys {
        cx.client.watch_bytes += kept_bytes(key);
        delete_if_expired(&mut cx.store, key);
        cx.client
            .watches
            .push(cx.store.engine.watches.begin(cx.store.db, key.into()));
    }
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context, _: Args) -> Outcome {
    end_watches(cx.client, cx.store.engine);
    cx.reply.ok();
    Ok(())
}

/// Expiry counts as a change when it happens, not when the timer gets to it.
fn delete_if_expired(store: &mut super::Store, key: &[u8]) {
    if store
        .engine
        .state()
        .database(store.db)
        .get(key)
        .is_some_and(|object| object.is_expired(store.now_ms))
    {
        store.commit(key, Change::Deleted);
    }
}
