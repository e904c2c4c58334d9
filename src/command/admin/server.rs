//! Commands about the server as a whole: its clock, its role, its memory, its checkpoints and its end.

use super::ADMIN;
use crate::acl::Access;
use crate::command::blocking::{Resume, Wait};
use crate::command::broker::wall_clock;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome};
use crate::engine::Line;

const ADMIN_ALONE: &[Flags] = &[Flags::ADMIN, Flags::NO_SCRIPT, Flags::NO_MULTI];

pub const COMMANDS: &[Command] = &[
    Command::new("time", 1, time, &[Flags::FAST]).doc("", "Gives the server's clock."),
    Command::new(
        "role",
        1,
        role,
        &[Flags::FAST, Flags::ADMIN, Flags::NO_SCRIPT],
    )
    .doc("", "Says that this is a master with no replicas."),
    Command::container(
        "memory",
        &[
            Command::new("memory|usage", -3, memory_usage, &[Flags::READ])
                .key(2, Access::METADATA)
                .doc(
                    "key [SAMPLES count]",
                    "Estimates a key's bytes, in memory and on disk together.",
                ),
            Command::help("memory|help"),
        ],
    ),
    Command::new("save", 1, save, ADMIN_ALONE).doc(
        "",
        "Writes a checkpoint, and waits for it. Other clients carry on.",
    ),
    Command::new("bgsave", -1, bgsave, ADMIN).doc("[SCHEDULE]", "Starts a checkpoint."),
    Command::new("bgrewriteaof", 1, bgrewriteaof, ADMIN).doc("", "Starts a checkpoint."),
    Command::new("lastsave", 1, lastsave, &[Flags::FAST, Flags::ADMIN]).doc(
        "",
        "Gives the time of the last checkpoint, or else of start-up.",
    ),
    Command::new("shutdown", -1, shutdown, ADMIN_ALONE).doc(
        "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
        "Syncs the log and stops the server.",
    ),
];

fn time(cx: &mut Context, _: Args) -> Outcome {
    let now = wall_clock();
    cx.reply.array(2);
    cx.reply.bulk(now.as_secs().to_string());
    cx.reply.bulk(now.subsec_micros().to_string());
    Ok(())
}

fn role(cx: &mut Context, _: Args) -> Outcome {
    cx.reply.array(3);
    cx.reply.bulk("master");
    cx.reply.integer(0);
    cx.reply.array(0);
    Ok(())
}

/// The size is kept up to date, so there is nothing to sample.
fn memory_usage(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    while args.take_if("SAMPLES") {
        args.unsigned("syntax error")?;
    }
    args.finish()?;
    match cx.store.object(key).map(|object| object.footprint()) {
        Some(size) => cx.reply.integer(size.heap_bytes + size.disk_bytes),
        None => cx.reply.null(),
    }
    Ok(())
}

fn save(cx: &mut Context, _: Args) -> Outcome {
    let engine = &mut cx.store.engine;
    let (request, failures) = match cx.resumed {
        Some(Resume::Checkpoint { request, failures }) => (request, failures),
        _ => (engine.request_checkpoint(), engine.progress.failures),
    };
    let progress = &engine.progress;
    if progress.satisfied_request >= request {
        cx.reply.ok();
    } else if progress.failures > failures {
        let cause = progress
            .failure
            .as_deref()
            .unwrap_or("see the server's log");
        return Err(Failure::new(format_args!("the checkpoint failed: {cause}")));
    } else {
        cx.block(Wait {
            lines: vec![Line::Progress],
            is_choosy: true,
            deadline_ms: None,
            retry_ms: None,
            resume: Resume::Checkpoint { request, failures },
            on_timeout: |reply| reply.error("ERR the wait was cut short; the checkpoint goes on"),
        });
    }
    Ok(())
}

/// A request made during a checkpoint is met by the next, so SCHEDULE is always in effect.
fn bgsave(cx: &mut Context, mut args: Args) -> Outcome {
    args.take_if("SCHEDULE");
    args.finish()?;
    cx.store.engine.request_checkpoint();
    cx.reply.status("Background saving started");
    Ok(())
}

fn bgrewriteaof(cx: &mut Context, _: Args) -> Outcome {
    cx.store.engine.request_checkpoint();
    cx.reply
        .status("Background append only file rewriting started");
    Ok(())
}

fn lastsave(cx: &mut Context, _: Args) -> Outcome {
    let seconds = last_save_seconds(cx);
    cx.reply.integer(seconds);
    Ok(())
}

/// Start-up counts, as all that it recovered is on disk.
pub(super) fn last_save_seconds(cx: &Context) -> u64 {
    let saved = cx.store.engine.progress.checkpointed_at;
    let saved = saved.and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    saved.map_or(cx.services.started_ms / 1000, |at| at.as_secs())
}

/// The log already holds everything, so the options change nothing. Success has no reply.
fn shutdown(cx: &mut Context, mut args: Args) -> Outcome {
    let (mut save, mut no_save, mut hurry, mut abort) = (false, false, false, false);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"SAVE" => save = true,
            b"NOSAVE" => no_save = true,
            b"NOW" | b"FORCE" => hurry = true,
            b"ABORT" => abort = true,
            _ => return Err(Failure::syntax()),
        }
    }
    if (save && no_save) || (abort && (save || no_save || hurry)) {
        return Err(Failure::syntax());
    } else if abort {
        return Err(Failure::new("No shutdown in progress."));
    }
    tracing::info!("{} sent SHUTDOWN", cx.client.peer.address);
    cx.services.is_stopping = true;
    Ok(())
}
