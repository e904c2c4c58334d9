//! Commands about the server as a whole: its clock, its checkpoints and its end.

use super::blocking::{Resume, Wait};
use super::broker::wall_clock;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::engine::Line;

const ADMIN: &[Flags] = &[Flags::ADMIN, Flags::NO_SCRIPT];
const ADMIN_ALONE: &[Flags] = &[Flags::ADMIN, Flags::NO_SCRIPT, Flags::NO_MULTI];

pub const COMMANDS: &[Command] = &[
    Command::new("time", 1, time, &[Flags::FAST]).doc("", "Gives the server's clock."),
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
    cx.reply.integer(
        cx.services
            .run
            .last_save(&cx.store.engine.progress)
            .as_secs(),
    );
    Ok(())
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
