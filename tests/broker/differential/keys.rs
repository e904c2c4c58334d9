//! Keys, expiry, databases and the state of the connection.

use super::generate::{Family, integer_at, integers_after};
use crate::script::{Command, Line};

/// Lifetimes that outlast a script and are round both as seconds and as milliseconds.
pub const LIFETIMES: [i64; 2] = [900_000, 1_800_000];

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    templates: &[
        (2, "<DEL|UNLINK> {key} [{key}]"),
        (2, "<RENAME|RENAMENX> {key} {key}"),
        (4, "<EXISTS {key} [{key}]|TYPE {key}|DBSIZE|MEMORY USAGE {key} [SAMPLES {count}]>"),
        (2, "KEYS <*|?|s*|u*|nothing>"),
        (2, "SCAN 0 [MATCH <*|?|s*>] COUNT 1000 [TYPE <stream|STREAM|hash>]"),
        (3, "<EXPIRE|PEXPIRE> {key} <900000|900000|1800000|1800000|0|-1> [<NX|XX>]"),
        (3, "<EXPIREAT|PEXPIREAT> {key} <{id}|9000000000000|9000000000001> [<NX|XX|GT|LT>] [<GT|LT>]"),
        (6, "<TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST> {key}"),
        (2, "SELECT <0|0|0|0|1|16>"),
        (1, "SWAPDB <0|1> <0|1|16>"),
        (1, "<FLUSHDB|FLUSHALL> [<SYNC|ASYNC>]"),
        (3, "<WATCH {key}|UNWATCH|EXEC|DISCARD>"),
        (2, "<PING [{value}]|ECHO {value}|NOTHING [{value}]>"),
    ],
    settle,
};

fn settle(command: &Command) -> Option<Vec<Line>> {
    let is_settled = match command.keyword(0).as_str() {
        "EXPIRE" | "PEXPIRE" => integer_at(command, 2)
            .is_none_or(|time| time <= 0 || time == i64::MAX || LIFETIMES.contains(&time)),
        // Only a scan that ends in one call has a single right reply.
        "SCAN" => command.keyword(1) == "0" && integers_after(command, "COUNT") == [1000],
        _ => true,
    };
    is_settled.then(Vec::new)
}
