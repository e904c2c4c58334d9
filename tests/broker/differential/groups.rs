//! Consumer groups: reading, acknowledging, claiming and inspecting.

use super::dice::HOUR_MS;
use super::generate::{Family, integer_at, integers_after};
use crate::script::{Command, Line};

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    templates: &[
        (30, "XGROUP CREATE {key} {group} <0|0|$|{id}> [MKSTREAM] [ENTRIESREAD <-1|{count}|1000>]"),
        (6, "XGROUP SETID {key} {group} <0|$|{id}|{id}> [ENTRIESREAD <-1|{count}|1000>]"),
        (2, "XGROUP DESTROY {key} {group}"),
        (3, "XGROUP CREATECONSUMER {key} {group} {consumer}"),
        (4, "XGROUP DELCONSUMER {key} {group} {consumer}"),
        (50, "XREADGROUP GROUP {group} {consumer} <|COUNT {count}> STREAMS {key} {new}"),
        (8, "XREADGROUP GROUP {group} {consumer} NOACK [COUNT {count}] STREAMS {key} {new}"),
        (15, "XREADGROUP GROUP {group} {consumer} [COUNT {count}] [NOACK] [CLAIM 0] STREAMS {key} <0|{id}>"),
        (20, "XREADGROUP GROUP {group} {consumer} CLAIM <0|{hours-ms}> <|COUNT {count}> [NOACK] STREAMS {key} {new}"),
        (8, "XREADGROUP [COUNT {count}] GROUP {group} {consumer} [CLAIM <0|{hours-ms}>] STREAMS {key} {key} <{new}|{new}|0> <{new}|{new}|{id}>"),
        (1, "XREADGROUP GROUP {group} {consumer} BLOCK 1 [CLAIM {hours-ms}] STREAMS {key} <{new}|0>"),
        (20, "XACK {key} {group} {ids}"),
        (15, "XACKDEL {key} {group} <|KEEPREF|DELREF|ACKED> {counted-ids}"),
        (20, "XNACK {key} {group} <SILENT|FAIL|FATAL> {counted-ids} [RETRYCOUNT {count}] [FORCE]"),
        (10, "XPENDING {key} {group}"),
        (20, "XPENDING {key} {group} [IDLE <0|{hours-ms}>] {start} {end} {count} [{consumer}]"),
        (25, "XCLAIM {key} {group} {consumer} <0|0|{hours-ms}> {ids} [<IDLE|IDLE|TIME> <0|{hours-ms}|{hours-ms}>] [RETRYCOUNT {count}] [FORCE] [JUSTID] <||||LASTID {id}>"),
        (15, "XAUTOCLAIM {key} {group} {consumer} <0|{hours-ms}> {start} <|COUNT {count}> [JUSTID]"),
        (15, "XINFO GROUPS {key}"),
        (10, "XINFO CONSUMERS {key} {group}"),
    ],
    settle,
};

/// Refuses idle times so short that the speed of the server would decide, and counts so high that
/// Redis's memory would.
fn settle(command: &Command) -> Option<Vec<Line>> {
    let is_huge = |count: &i64| (1 << 20..i64::MAX).contains(count);
    if command.has("XAUTOCLAIM") && integers_after(command, "COUNT").iter().any(is_huge) {
        return None;
    }
    let mut idle_ms = ["IDLE", "CLAIM"]
        .map(|option| integers_after(command, option))
        .concat();
    if matches!(command.keyword(0).as_str(), "XCLAIM" | "XAUTOCLAIM") {
        idle_ms.extend(integer_at(command, 4));
    }
    let is_short = |ms: &i64| (1..HOUR_MS as i64).contains(ms);
    (!idle_ms.iter().any(is_short)).then(Vec::new)
}
