//! Strings, hashes, sorted sets and lists. Each type has keys of its own, and strays onto others.

use super::generate::{Family, integer_at, integers_after};
use super::keys::LIFETIMES;
use crate::script::{Command, Line};

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    templates: &[
        (6, "SET {string} <{value}|{amount}> [<NX|XX>] [GET] [<KEEPTTL|EX 900000|PX 1800000|PXAT 9000000000000|EXAT 1>]"),
        (2, "<SETNX {string}|SETEX {string} 900000|PSETEX {string} 900000> <{value}|{amount}>"),
        (5, "<GET {string}|GET {string}|GETDEL {string}|STRLEN {string}|MGET {string} {key} [{hash}]>"),
        (4, "<INCR {string}|DECR {string}|INCRBY {string} {amount}|DECRBY {string} {amount}>"),
        (6, "HSET {hash} {member} <{value}|{amount}> [{member} {value}] [{member} {amount}]"),
        (4, "<HSETNX {hash} {member} {value}|HINCRBY {hash} {member} {amount}>"),
        (3, "HDEL {hash} {member} [{member} {member}]"),
        (6, "<HGET {hash} {member}|HMGET {hash} {member} {member}|HGETALL {hash}|HLEN {hash}|HEXISTS {hash} {member}>"),
        (8, "ZADD {zset} [<NX|XX>] [<GT|LT>] [CH] {score} {member} [{score} {member} {score} {member}]"),
        (2, "ZADD {zset} {scored-members}"),
        (3, "ZADD {zset} [<NX|XX|GT|LT>] INCR {score} {member}"),
        (4, "<ZREM {zset} {member} [{member}]|ZREMRANGEBYSCORE {zset} {bound} {bound}|ZPOPMIN {zset} [{count}]>"),
        (4, "<ZCARD {zset}|ZCOUNT {zset} {bound} {bound}|ZSCORE {zset} {member}>"),
        (4, "ZRANGE {zset} {rank} {rank} [REV] [WITHSCORES]"),
        (4, "ZRANGE {zset} {bound} {bound} BYSCORE [REV] [LIMIT {rank} {rank}] [WITHSCORES]"),
        (3, "ZRANGEBYSCORE {zset} {bound} {bound} [WITHSCORES] [LIMIT {rank} {rank}]"),
        (10, "<LPUSH|RPUSH> {list} {value} [{value} {value}] [{member} {value} {value} {value}]"),
        (3, "<LPOP|RPOP> {list} [{count}]"),
        (2, "<BLPOP|BRPOP> {list} [{list}] 0.001"),
        (3, "LMOVE {list} {list} <LEFT|RIGHT> <LEFT|RIGHT>"),
        (2, "BLMOVE {list} {list} <LEFT|RIGHT> <LEFT|RIGHT> 0.001"),
        (5, "<LLEN {list}|LRANGE {list} {rank} {rank}|LRANGE {list} 0 -1>"),
        (3, "LREM {list} {rank} {value}"),
        (3, "<PEXPIRETIME|PEXPIRETIME|TYPE|WATCH|DEL> <{string}|{hash}|{zset}|{list}>"),
        (1, "PEXPIRE <{string}|{hash}|{zset}|{list}> 900000"),
    ],
    settle,
};

/// Templates for the words that only this family uses.
pub fn word_template(name: &str) -> Option<String> {
    Some(match name {
        "string" | "hash" | "zset" | "list" => {
            format!("<{}{name}2|{name}2|{{key}}>", format!("{name}1|").repeat(6))
        }
        "member" => "<m|m|m|m|M|''><a|b|c><|1|2|3|4|5|6|7>".into(),
        "scored-members" => "{score} <a|b|c|d|e|f>{count}{count} ".repeat(20),
        "amount" => "<0|1|1|5|-3|9223372036854775807|-9223372036854775808>".into(),
        "rank" => "<0|0|-1|-1|{count}|{count}|-{count}|100>".into(),
        "score" => {
            "<{count}|{count}|{count}|-{count}.5|0.25|1799026627322|1e300|1e-7|+inf|-inf>".into()
        }
        "bound" => "<-inf|+inf|{score}|{score}|({score}>".into(),
        _ => return None,
    })
}

fn settle(command: &Command) -> Option<Vec<Line>> {
    let is_lasting = |time: i64| time <= 0 || time == i64::MAX || LIFETIMES.contains(&time);
    let is_settled = match command.keyword(0).as_str() {
        "SET" => (["EX", "PX"].iter())
            .flat_map(|unit| integers_after(command, unit))
            .all(is_lasting),
        "SETEX" | "PSETEX" => integer_at(command, 2).is_none_or(is_lasting),
        "BLPOP" | "BRPOP" | "BLMOVE" => {
            let timeout = command.keyword(command.0.len() - 1).parse::<f64>().ok();
            timeout.is_none_or(|seconds| seconds == 0.001 || seconds < 0.0)
        }
        _ => true,
    };
    is_settled.then(Vec::new)
}
