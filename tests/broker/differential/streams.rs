//! Adding, reading, deleting and trimming entries.

use super::dice::FUTURE_MS;
use super::generate::{Family, integers_after, is_past};
use crate::script::{Command, Line};

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    templates: &[
        (150, "XADD {key} {next-id} f {value} [{value} {value}]"),
        (10, "XADD {key} [NOMKSTREAM] <*|{id}|{next-id}|0-*> f {value}"),
        (10, "XADD {key} [<KEEPREF|DELREF|ACKED>] <MAXLEN [=] {count}|MINID [=] {id}> {next-id} f v"),
        (10, "XADD {key} <MAXLEN ~ {count}|MINID ~ {id}> [LIMIT {count}] [<KEEPREF|DELREF|ACKED>] {next-id} f v"),
        (10, "XADD {key} [NOMKSTREAM] IDMP <p|q> <1|2|3|4> [MAXLEN 20] * f {value}"),
        (6, "XADD {key} IDMPAUTO <p|q> * <a|b> <1|2> [<a|b> <1|2>]"),
        (1, "XADD {key} <{id}|{id}|{id}|{id}|{last-id}> f v"),
        (4, "XIDMPRECORD {key} <p|q> <1|2|3|4> {id}"),
        (2, "XCFGSET {key} [IDMP-DURATION <100|500|86400|86401>] [IDMP-MAXSIZE <1|3|100|10001>]"),
        (5, "XLEN {key}"),
        (15, "XRANGE {key} {start} {end} [COUNT {count}]"),
        (10, "XREVRANGE {key} {end} {start} [COUNT {count}]"),
        (10, "XREAD [COUNT {count}] STREAMS {key} <0|$|+|{id}|{id}>"),
        (5, "XREAD [COUNT {count}] STREAMS {key} {key} <0|$|+|{id}> <0|$|+|{id}>"),
        (1, "XREAD BLOCK 1 [COUNT {count}] STREAMS {key} <0|$|+|{id}>"),
        (15, "XDEL {key} {ids}"),
        (15, "XDELEX {key} <|KEEPREF|DELREF|ACKED> {counted-ids}"),
        (6, "XTRIM {key} <MAXLEN [=] {count}|MINID [=] {id}> <|KEEPREF|DELREF|ACKED>"),
        (10, "XTRIM {key} <MAXLEN ~ {count}|MINID ~ {id}> [LIMIT {count}] <||KEEPREF|DELREF|ACKED>"),
        (4, "XSETID {key} <{id}|{id}|{next-id}> [ENTRIESADDED <0|5|50|1000>] [MAXDELETEDID {id}]"),
        (10, "XINFO STREAM {key}"),
        (10, "XINFO STREAM {key} FULL [COUNT {count}]"),
        (1, "<XINFO|XGROUP> <HELP|NOTHING>"),
    ],
    settle,
};

fn settle(command: &Command) -> Option<Vec<Line>> {
    if integers_after(command, "BLOCK")
        .iter()
        .any(|&ms| ms == 0 || (3..i64::MAX).contains(&ms))
    {
        return None;
    }
    match command.keyword(0).as_str() {
        // Whether this is accepted or refused, the last ID is then ahead of the clock.
        "XADD" if command.has("*") => {
            let mut add = Command::parse(&format!("XADD key {} f v", FUTURE_MS - 100));
            add.0[1].clone_from(&command.0[1]);
            Some(vec![Line::Command(add)])
        }
        // The next sweep would forget it.
        "XIDMPRECORD" if is_past(&command.keyword(4)) => None,
        _ => Some(Vec::new()),
    }
}
