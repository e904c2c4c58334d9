//! Lua scripts: random programs, and other families' commands made from inside a script.
//!
//! The programs keep clear of what docs/scripting.md lists: Lua's own error messages, numbers as
//! text, and the order of a table's fields.

use super::dice::Dice;
use super::generate::Family;
use crate::script::{Command, FORWARD, Line};
use crate::support::join;

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    templates: &[
        (40, "<EVAL|EVAL|EVAL|EVAL_RO> {program} <0|1|1|2> {string} {list} [{value} {amount}]"),
        (4, "<EVALSHA|EVALSHA_RO> {digest} 1 {string} {value}"),
        (3, "<SCRIPT LOAD {cached}|EVAL {cached} 1 {string} {value}>"),
        (2, "SCRIPT <EXISTS {digest} [{digest}]|FLUSH [ASYNC]>"),
    ],
    settle,
};

/// Every program starts so.
const START: &str = "local a, b";
/// Drops a field that Redis keeps in errors for its own use.
const TIDY: &str = "local function tidy(r) if type(r) == 'table' then r.ignore_error_stats_update = nil end return r end";
const CACHED: [&str; 2] = [
    "local a, b return redis.call('set', KEYS[1], ARGV[1], 'get')",
    "local a, b return {redis.pcall('get', KEYS[1]), #ARGV}",
];

/// Their replies depend on neither the clock nor the order of a hash.
const CALLS: [&str; 12] = [
    "SET {string} <{value}|{amount}> [<NX|XX>] [GET]",
    "<GET {string}|GETDEL {string}|MGET {string} {string} {hash}|INCRBY {string} {amount}>",
    "<HSET {hash} {member} {value}|HMGET {hash} {member} {member}|HINCRBY {hash} {member} 2>",
    "<ZADD {zset} [INCR] {score} {member}|ZSCORE {zset} {member}|ZPOPMIN {zset} [2]>",
    "ZRANGE {zset} {rank} {rank} [WITHSCORES]",
    "<RPUSH {list} {value} {value}|LPOP {list} [2]|LRANGE {list} 0 -1|BLPOP {list} 0>",
    "XADD {key} {next-id} f {value}",
    "<XRANGE {key} {start} {end} COUNT {count}|XREAD COUNT 2 STREAMS {key} {id}|XLEN {key}>",
    "<XREADGROUP GROUP {group} {consumer} COUNT 2 STREAMS {key} {new}|XACK {key} {group} {ids}>",
    "<TYPE {key}|EXISTS {list} {hash}|DEL {string}|SELECT 0|SELECT 1>",
    "<PING|PUBLISH news {value}|PUBSUB NUMSUB news>",
    "<NOTHING|GET|MULTI|SUBSCRIBE news|XGROUP NOTHING>",
];

/// Each `@` is an expression, `$` a call of a command, `%` a string, and `&` one without a line end.
const STATEMENTS: [&str; 12] = [
    "a = $",
    "a = $",
    "b = $",
    "b = @",
    "a, b = pcall(function() return @ end)",
    "a, b = pcall(function() error({err = %}) end)",
    "for i = 1, 3 do b = {b, $} end",
    "if a then b = $ else a = @ end",
    "if type(a) == 'table' and a.err then return a end",
    "if not b then error(&) end",
    "if a == b then error(redis.error_reply(&)) end",
    "redis.setresp(3)",
];

const EXPRESSIONS: [&str; 22] = [
    "$",
    "$",
    "{@, @, @}",
    "{a, b}",
    "{[1] = @, [3] = @}",
    "{@, name = @}",
    "{ok = %}",
    "{err = %}",
    "{map = {[%] = @}}",
    "{set = {[%] = true}}",
    "{double = 0.25}",
    "{big_number = '12'}",
    "redis.status_reply(%)",
    "redis.error_reply(%)",
    "redis.sha1hex(%)",
    "redis.pcall('echo', @)",
    "type((@))",
    "not (@)",
    "cjson.encode({@, {k = @}})",
    "cjson.encode((@))",
    "cjson.decode(cjson.encode({#ARGV, 'x', 0.5, {true}, cjson.null}))",
    r#"cjson.decode('{"k": [1e3, -0.5, "\\u00e9\\n", null, false, {}]}').k"#,
];

const ATOMS: &str = "a a a b b b nil true false {} KEYS ARGV KEYS[1] ARGV[1] ARGV[2] #KEYS \
    cjson.null % % 0 1 -7 2.9 -2.9 0.1 1/3 1e-7 123456.789 1e14 2^53";

/// The words that only this family uses, ready to be parsed.
pub fn word(dice: &mut Dice, name: &str) -> Option<String> {
    Some(match name {
        "program" => {
            let mut lines = vec![START.to_owned(), TIDY.to_owned()];
            for _ in 0..dice.number(0..=4) {
                let statement = dice.pick(&STATEMENTS);
                lines.push(expand(dice, statement, 2));
            }
            lines.push(expand(dice, "return @", 3));
            join(&[lines.join(";\n")])
        }
        "cached" => join(&[dice.pick(&CACHED)]),
        "digest" => (sha1_smol::Sha1::from(dice.pick(&CACHED)).digest()).to_string(),
        _ => return None,
    })
}

fn expand(dice: &mut Dice, pattern: &str, depth: u8) -> String {
    let part = |symbol| match symbol {
        '@' if depth == 0 || dice.chance(30) => {
            let atom = dice.pick(&ATOMS.split_whitespace().collect::<Vec<_>>());
            expand(dice, atom, 0)
        }
        '@' => {
            let expression = dice.pick(&EXPRESSIONS);
            expand(dice, expression, depth - 1)
        }
        '$' => {
            let template = dice.pick(&CALLS);
            let words = Command::parse(&dice.fill(template)).0;
            let words: Vec<_> = words.iter().map(|word| literal(word)).collect();
            format!(
                "tidy(redis.{}({}))",
                dice.fill("<call|pcall>"),
                words.join(", ")
            )
        }
        '&' => dice.fill("'<x||MY text|-MY text>'"),
        '%' => literal(dice.pick(&[&b"x"[..], b"", b"MY text", b"a/\"\r\n\x7f\xc3\xa9"])),
        other => other.to_string(),
    };
    pattern.chars().map(part).collect()
}

fn literal(word: &[u8]) -> String {
    let text = word.iter().map(|&byte| match byte {
        b' '..=b'~' if !b"'\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    });
    format!("'{}'", text.collect::<String>())
}

/// A script that runs `command` and returns its reply.
pub fn forward(dice: &mut Dice, command: Command) -> Command {
    // In RESP3 these give a map, whose order a table does not keep.
    let gives_map = ["XINFO", "XREAD", "XREADGROUP"].contains(&&*command.keyword(0));
    let protocol = if gives_map { "2" } else { "<2|3>" };
    let line = format!("EVAL 'redis.setresp({protocol}) return redis.<call|pcall>{FORWARD}' 0");
    Command([Command::parse(&dice.fill(&line)).0, command.0].concat())
}

/// Refuses a source that damage has put in place of a program.
fn settle(command: &Command) -> Option<Vec<Line>> {
    let source = match command.keyword(0).as_str() {
        "EVAL" | "EVAL_RO" => command.0.get(1),
        "SCRIPT" if command.keyword(1) == "LOAD" => command.0.get(2),
        _ => None,
    };
    let is_program = source.is_none_or(|source| source.starts_with(START.as_bytes()));
    is_program.then(Vec::new)
}
