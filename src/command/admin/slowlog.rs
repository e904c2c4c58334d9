//! SLOWLOG: the commands that held the lock longest. Waiting for the disk does not count.

use std::collections::VecDeque;
use std::time::Duration;

use super::secrets::shown_words;
use crate::command::table::Row;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome};
use crate::resp::Request;

const KEPT_WORDS: usize = 32;
const KEPT_WORD_BYTES: usize = 128;

pub const COMMANDS: &[Command] = &[Command::container(
    "slowlog",
    &[
        Command::new("slowlog|get", -2, get, &[Flags::ADMIN]).doc(
            "[count]",
            "Lists the latest slow commands: 10, or all with -1.",
        ),
        Command::new("slowlog|len", 2, len, &[Flags::ADMIN])
            .doc("", "Counts the slow commands that are kept."),
        Command::new("slowlog|reset", 2, reset, &[Flags::ADMIN])
            .doc("", "Forgets the slow commands."),
        Command::help("slowlog|help"),
    ],
)];

#[derive(Default)]
pub struct SlowLog {
    /// The newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
}

struct Entry {
    id: u64,
    ended_at: Duration,
    took: Duration,
    words: Vec<Vec<u8>>,
    address: String,
    client_name: Vec<u8>,
}

#[inline]
pub fn consider(
    cx: &mut Context,
    row: &'static Row,
    request: Request,
    ended_at: Duration,
    took: Duration,
) {
    let threshold = u64::try_from(cx.services.settings.slowlog_log_slower_than);
    if threshold.is_ok_and(|micros| took >= Duration::from_micros(micros)) {
        record(cx, row, request, ended_at, took);
    }
}

#[cold]
fn record(
    cx: &mut Context,
    row: &'static Row,
    request: Request,
    ended_at: Duration,
    took: Duration,
) {
    // A transaction's commands are entered one by one.
    if row.command.name == "exec" {
        return;
    }
    let count = request.word_count();
    let kept = if count > KEPT_WORDS {
        KEPT_WORDS - 1
    } else {
        count
    };
    let mut words: Vec<_> = shown_words(row, request)
        .take(kept)
        .map(shortened)
        .collect();
    words.extend((kept < count).then(|| format!("... ({} more arguments)", count - kept).into()));
    let log = &mut cx.services.slowlog;
    log.entries.push_front(Entry {
        id: log.next_id,
        ended_at,
        took,
        words,
        address: cx.client.peer.address.clone(),
        client_name: cx.client.name.clone(),
    });
    log.next_id += 1;
    log.entries.truncate(cx.services.settings.slowlog_max_len);
}

fn shortened(word: &[u8]) -> Vec<u8> {
    match word.split_at_checked(KEPT_WORD_BYTES) {
        Some((kept, rest @ [_, ..])) => {
            [kept, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    }
}

fn get(cx: &mut Context, mut args: Args) -> Outcome {
    let count = match args.len() {
        0 => 10,
        1 => (args.integer().ok().filter(|&count| count >= -1))
            .ok_or_else(|| Failure::new("count should be greater than or equal to -1"))?,
        _ => return Err(args.misuse()),
    };
    cx.store.note_seen_all();
    let entries = cx.services.slowlog.entries.iter();
    let entries = entries.take(count.try_into().unwrap_or(usize::MAX));
    cx.reply.array(entries.len());
    for entry in entries {
        cx.reply.array(6);
        cx.reply.integer(entry.id);
        cx.reply.integer(entry.ended_at.as_secs());
        cx.reply.integer(entry.took.as_micros());
        cx.reply.array(entry.words.len());
        entry.words.iter().for_each(|word| cx.reply.bulk(word));
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut Context, _: Args) -> Outcome {
    cx.reply.integer(cx.services.slowlog.entries.len());
    Ok(())
}

fn reset(cx: &mut Context, _: Args) -> Outcome {
    cx.services.slowlog.entries.clear();
    cx.reply.ok();
    Ok(())
}
