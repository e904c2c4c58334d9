//! WAIT and WAITAOF. There are no replicas, so a wait for one ends only with its timeout.

use crate::command::blocking::{Resume, Wait, parse_deadline};
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Reply};
use crate::engine::Line;

pub const COMMANDS: &[Command] = &[
    Command::new("wait", 3, wait, &[Flags::BLOCKING]).doc(
        "numreplicas timeout",
        "Waits for replicas, of which there are none.",
    ),
    Command::new("waitaof", 4, waitaof, &[Flags::BLOCKING]).doc(
        "numlocal numreplicas timeout",
        "Waits until all earlier writes are synced, whatever appendfsync is.",
    ),
];

fn wait(cx: &mut Context, mut args: Args) -> Outcome {
    let replicas = args.integer()?;
    let deadline_ms = parse_deadline(&mut args, cx.store.now_ms)?;
    let answer = |reply: &mut Reply| reply.integer(0);
    if replicas > 0 {
        cx.block(Wait {
            lines: Vec::new(),
            is_choosy: true,
            deadline_ms,
            retry_ms: None,
            resume: Resume::Replicas,
            on_timeout: answer,
        });
    } else {
        answer(cx.reply);
    }
    Ok(())
}

fn waitaof(cx: &mut Context, mut args: Args) -> Outcome {
    let wants_sync = match args.integer()? {
        local @ 0..=1 => local == 1,
        _ => {
            return Err(Failure::new(
                "value is out of range, value must between 0 and 1",
            ));
        }
    };
    let replicas = (args.integer().ok().filter(|&replicas| replicas >= 0))
        .ok_or_else(|| Failure::new("value is out of range, must be positive"))?;
    let deadline_ms = parse_deadline(&mut args, cx.store.now_ms)?;
    let (last, synced) = cx.store.engine.log().sequences();
    let sequence = match cx.resumed {
        Some(Resume::Sync { sequence }) => sequence,
        _ => last,
    };
    let is_synced = synced >= sequence;
    let answer = if is_synced { copies::<1> } else { copies::<0> };
    if replicas > 0 || (wants_sync && !is_synced) {
        let (lines, resume) = (vec![Line::Progress], Resume::Sync { sequence });
        cx.block(Wait {
            lines,
            is_choosy: true,
            deadline_ms,
            retry_ms: None,
            resume,
            on_timeout: answer,
        });
    } else {
        answer(cx.reply);
    }
    Ok(())
}

fn copies<const LOCAL: u8>(reply: &mut Reply) {
    reply.array(2);
    reply.integer(LOCAL);
    reply.integer(0);
}
