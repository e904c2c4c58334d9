//! Removes from replies what two correct servers may disagree on, and nothing else.
//!
//! That is clocks, orders that Redis leaves open, and the list in docs/compatibility.md. A clock
//! is rounded, not hidden: scripts set idle times and lifetimes in whole `CLOCK_STEP_MS`.

use std::mem;
use std::time::UNIX_EPOCH;

use super::Command;
use crate::support::Reply;

const MINUTE_MS: i64 = 60_000;
const CLOCK_STEP_MS: i64 = 5 * MINUTE_MS;
/// No time that comes from the clock is further than this from zero or from now.
const CLOCK_RANGE_MS: i64 = 30 * 24 * 60 * MINUTE_MS;

pub struct Request {
    pub command: Command,
    /// Sent only to learn the exact lag; its reply is left out.
    is_probe: bool,
}

/// Follows one connection.
#[derive(Default)]
pub struct Normalizer {
    corrects_lag: bool,
    queued: Vec<Request>,
    probed_ids: Vec<(u64, u64)>,
}

impl Normalizer {
    /// Also replaces `lag` with the true count, taken from the stream's entries.
    pub fn for_redis() -> Self {
        Self {
            corrects_lag: true,
            ..Self::default()
        }
    }

    /// What to send for `commands`. Each reply then goes through `apply`.
    pub fn requests<'a>(&self, commands: impl Iterator<Item = &'a Command>) -> Vec<Request> {
        let mut requests = Vec::new();
        let mut push = |command, is_probe| requests.push(Request { command, is_probe });
        for command in commands {
            let asked = command.answered();
            let shows_lag =
                asked.keyword(0) == "XINFO" && (asked.has("GROUPS") || asked.has("FULL"));
            if let Some(key) = asked.0.get(2).filter(|_| self.corrects_lag && shows_lag) {
                let words = vec!["XRANGE".into(), key.clone(), "-".into(), "+".into()];
                push(Command(words), true);
            }
            push(command.clone(), false);
        }
        requests
    }

    pub fn apply(&mut self, request: Request, mut reply: Reply) -> Option<Reply> {
        let is_probe = request.is_probe;
        if matches!(&reply, Reply::Simple(text) if text == "QUEUED") {
            self.queued.push(request);
        } else if is_probe && !reply.is_error() {
            self.probed_ids = reply.items().iter().map(|entry| id(&entry[0])).collect();
        } else if !reply.is_error() && !reply.is_null() {
            if request.command.keyword(0).starts_with("EVAL") {
                hide_overflow(&mut reply);
            }
            self.normalize(&request.command.answered(), &mut reply);
        }
        (!is_probe).then_some(reply)
    }

    fn normalize(&mut self, command: &Command, reply: &mut Reply) {
        match command.keyword(0).as_str() {
            "MULTI" => self.queued.clear(),
            "EXEC" => {
                let mut queued = mem::take(&mut self.queued).into_iter();
                let results = items(reply)
                    .iter()
                    .filter_map(|result| match queued.next() {
                        Some(request) => self.apply(request, result.clone()),
                        None => Some(result.clone()),
                    });
                *reply = Reply::Array(results.collect());
            }
            "HELLO" => visit_fields(reply, &mut |name, value| {
                if matches!(name, "server" | "id" | "modules") {
                    hide(value);
                }
            }),
            "XINFO" | "XGROUP" if command.keyword(1) == "HELP" => {
                items(reply).iter_mut().for_each(hide);
                *reply = Reply::Array(dedup(items(reply)));
            }
            "XINFO" => self.normalize_info(reply),
            "XPENDING" if command.0.len() > 3 => round_column(reply, 2),
            "XREADGROUP" => match reply {
                Reply::Map(streams) => streams.iter_mut().for_each(|s| round_column(&mut s.1, 2)),
                _ => (items(reply).iter_mut().flat_map(items)).for_each(|s| round_column(s, 2)),
            },
            "HGETALL" => match reply {
                Reply::Map(pairs) => pairs.sort(),
                _ => items(reply).as_chunks_mut::<2>().0.sort(),
            },
            "KEYS" => items(reply).sort(),
            "SCAN" => items(reply).iter_mut().for_each(|part| items(part).sort()),
            "MEMORY" | "BGREWRITEAOF" => hide(reply),
            "TTL" => round_lifetime(reply, 1000),
            "PTTL" => round_lifetime(reply, 1),
            "EXPIRETIME" => round(reply, 1000),
            "PEXPIRETIME" => round(reply, 1),
            _ => {}
        }
    }

    fn normalize_info(&self, reply: &mut Reply) {
        let mut behind = 0;
        // Rows of pending entries end with the delivery time and the count.
        let round_delivery = |row: &mut Reply| {
            if let [.., time, _] = items(row) {
                round(time, 1);
            }
        };
        visit_fields(reply, &mut |name, value| match name {
            "radix-tree-keys" | "radix-tree-nodes" => hide(value),
            "idle" | "inactive" | "seen-time" | "active-time" => round(value, 1),
            "pending" => items(value).iter_mut().for_each(round_delivery),
            "last-delivered-id" if self.corrects_lag => {
                let last = id(value);
                behind = self.probed_ids.iter().filter(|id| **id > last).count();
            }
            "lag" if self.corrects_lag => *value = Reply::Integer(behind as i64),
            _ => {}
        });
    }
}

/// Calls `visit` on each named value of a map or a list of maps, in RESP2 or RESP3, and on those
/// of the groups and consumers inside.
pub fn visit_fields(reply: &mut Reply, visit: &mut impl FnMut(&str, &mut Reply)) {
    let mut field = |name: &Reply, value: &mut Reply| {
        visit(name.text(), value);
        if matches!(name.text(), "groups" | "consumers") {
            visit_fields(value, visit);
        }
    };
    match reply {
        Reply::Map(pairs) => pairs
            .iter_mut()
            .for_each(|pair| field(&pair.0, &mut pair.1)),
        Reply::Array(flat) if matches!(flat.first(), Some(Reply::Bulk(_))) => {
            for [name, value] in flat.as_chunks_mut().0 {
                field(name, value);
            }
        }
        _ => (items(reply).iter_mut()).for_each(|item| visit_fields(item, visit)),
    }
}

/// The elements of an array. Anything else has none, and so is compared as it is.
fn items(reply: &mut Reply) -> &mut [Reply] {
    match reply {
        Reply::Array(items) | Reply::Set(items) => items,
        _ => &mut [],
    }
}

fn dedup(replies: &[Reply]) -> Vec<Reply> {
    let mut replies = replies.to_vec();
    replies.dedup();
    replies
}

fn id(reply: &Reply) -> (u64, u64) {
    let (ms, sequence) = reply.text().split_once('-').expect("an entry ID");
    (ms.parse().unwrap(), sequence.parse().unwrap())
}

/// Keeps only the type.
fn hide(reply: &mut Reply) {
    let kind = match reply {
        Reply::Simple(_) => "<status>",
        Reply::Bulk(_) => "<string>",
        Reply::Integer(_) => "<integer>",
        Reply::Array(_) => "<array>",
        _ => return,
    };
    *reply = Reply::Simple(kind.into());
}

/// What Redis makes of a Lua number past 64 bits depends on the processor.
fn hide_overflow(reply: &mut Reply) {
    match reply {
        Reply::Integer(i64::MIN | i64::MAX) => hide(reply),
        Reply::Map(pairs) => pairs.iter_mut().for_each(|pair| hide_overflow(&mut pair.1)),
        _ => items(reply).iter_mut().for_each(hide_overflow),
    }
}

fn round_column(rows: &mut Reply, column: usize) {
    let rows = items(rows).iter_mut();
    let cells = rows.filter_map(|row| items(row).get_mut(column));
    cells.for_each(|cell| round(cell, 1));
}

/// Rounds a duration, or a moment near now. Other values, such as -1, stay exact.
fn round(reply: &mut Reply, unit_ms: i64) {
    let Reply::Integer(value @ 0..) = *reply else {
        return;
    };
    let minutes =
        |ms: i64| (ms + CLOCK_STEP_MS / 2).div_euclid(CLOCK_STEP_MS) * CLOCK_STEP_MS / MINUTE_MS;
    let ms = value.saturating_mul(unit_ms);
    let from_now = ms - UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    if ms < CLOCK_RANGE_MS {
        *reply = Reply::Simple(format!("<{} min>", minutes(ms)));
    } else if from_now.abs() < CLOCK_RANGE_MS {
        *reply = Reply::Simple(format!("<now{:+} min>", minutes(from_now)));
    }
}

/// The time left until a fixed, far moment has no round value. PEXPIRETIME checks it exactly.
fn round_lifetime(reply: &mut Reply, unit_ms: i64) {
    match *reply {
        Reply::Integer(value) if value >= CLOCK_RANGE_MS / unit_ms => hide(reply),
        _ => round(reply, unit_ms),
    }
}
