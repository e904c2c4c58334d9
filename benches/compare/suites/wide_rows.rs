//! The rows of the wide suite, written in the language of `template.rs`.

use crate::sessions::{ADD, Shape};

/// Rows that run in turn on one server, after its set-up. Rows that remove data come last.
pub struct Scenario {
    /// Each template, and how many times to send it.
    pub setup: Vec<(u64, String)>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: &'static str,
    pub template: String,
    pub shape: Shape,
    /// The row ends early after this many messages, before it runs out of data.
    pub limit: u64,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Resp3,
    /// Through redis-benchmark; the template is its command.
    Tls,
    /// This many clients are blocked on streams `b1`, `b2` ... that the row leaves alone.
    Blocked(u64),
    /// The same, but the row sends `limit` messages, which wake each of them.
    Woken,
    /// This many clients run the command first, and each must receive all `limit` messages.
    Subscribed(usize, &'static str),
}

impl Row {
    fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }
}

const ALONE: Shape = Shape(1, 1);
const FEW: Shape = Shape(4, 1);
const MANY: Shape = Shape(50, 1);
const DEEP: Shape = Shape(8, 16);

fn row(name: &'static str, shape: Shape, template: &str) -> Row {
    Row {
        name,
        template: template.into(),
        shape,
        limit: u64::MAX - 1,
        mode: Mode::Plain,
    }
}

fn scenario<const N: usize>(setup: &[(u64, &str)], rows: [Row; N]) -> Scenario {
    let setup = setup
        .iter()
        .map(|&(count, template)| (count, template.into()))
        .collect();
    Scenario {
        setup,
        rows: rows.into(),
    }
}

/// `word` for each number from 1 to `count`, which stands in for `%`.
fn repeated(word: &str, count: usize) -> String {
    let words = (1..=count).map(|number| word.replace('%', &number.to_string()));
    words.collect::<Vec<_>>().join(" ")
}

#[rustfmt::skip]
pub fn scenarios() -> Vec<Scenario> {
    let add_numbered = "XADD s #-1 payload @100";
    let add_wide = format!("XADD wide * {} => $", repeated("field% @10", 100));
    let add_huge = "XADD huge * payload @10000000 => $";
    let read_streams = |id| format!("XREAD COUNT 1 STREAMS {} {}", repeated("s%", 1000), repeated(id, 1000));
    // Tabs stand for the spaces inside a script.
    let unlock = "if\tredis.call('GET',KEYS[1])==ARGV[1]\tthen\treturn\tredis.call('DEL',KEYS[1])\tend\treturn\t0";
    let json = "return\tredis.call('XADD',KEYS[1],'*','job',cjson.encode(cjson.decode(ARGV[1])))";
    let sum = "local\tn=0\tfor\ti=1,10000\tdo\tn=n+i\tend\treturn\tn";
    vec![
        scenario(&[
            (2_000_000, add_numbered),
            (1, "XGROUP CREATE s g 0"),
            (2000, "XREADGROUP GROUP g c#10 COUNT 1000 STREAMS s >"),
        ], [
            row("2M pending: XPENDING summary", DEEP, "XPENDING s g => *4"),
            row("2M pending: XPENDING page of 100", FEW, "XPENDING s g #1000000 + 100 => *100"),
            row("2M pending: XPENDING of a consumer", FEW, "XPENDING s g #1000000 + 100 c#10 => *100"),
            row("2M pending: XPENDING IDLE, no match", ALONE, "XPENDING s g IDLE 3600000 - + 10 => *0"),
            row("2M pending: XINFO STREAM", DEEP, "XINFO STREAM s => *"),
            row("2M pending: XINFO STREAM FULL", FEW, "XINFO STREAM s FULL => *"),
            row("2M pending: XINFO GROUPS", DEEP, "XINFO GROUPS s => *1"),
            row("2M pending: XINFO CONSUMERS", DEEP, "XINFO CONSUMERS s g => *10"),
            row("2M pending: history of 100", FEW, "XREADGROUP GROUP g c#10 COUNT 100 STREAMS s #1000000 => *1"),
            row("2M pending: XAUTOCLAIM, no match", FEW, "XAUTOCLAIM s g thief 3600000 #1000000 => *3"),
            row("2M pending: XAUTOCLAIM 100", FEW, "XAUTOCLAIM s g thief 0 #1000000 => *3"),
            row("2M pending: XCLAIM", DEEP, "XCLAIM s g thief 0 #2000000-1 => *1"),
            row("2M pending: XACK, scattered", DEEP, "XACK s g #2000000-1 => :1").limit(2_000_000),
            row("2M entries: XLEN", DEEP, "XLEN s => :2000000"),
            row("2M entries: XRANGE of one", DEEP, "XRANGE s #2000000 + COUNT 1 => *1"),
            row("2M entries: XRANGE of 100,000", ALONE, "XRANGE s #1000000 + COUNT 100000 => *100000"),
            row("2M entries: XREVRANGE of the last", DEEP, "XREVRANGE s + - COUNT 1 => *1"),
            row("2M entries: XREVRANGE of 100", FEW, "XREVRANGE s #2000000 - COUNT 100 => *"),
            row("2M entries: XRANGE of 100, RESP3", FEW, "XRANGE s #1000000 + COUNT 100 => *100").mode(Mode::Resp3),
            row("2M entries: XDEL in the middle", DEEP, "XDEL s #2000000-1 => :1").limit(500_000),
            row("2M entries: XRANGE after XDEL", FEW, "XRANGE s #1000000 + COUNT 100 => *100"),
            row("2M entries: XTRIM MINID", Shape(1, 16), "XTRIM s MINID # => :").limit(2_000_000),
        ]),
        scenario(&[(10_000, "XADD s#1000 * payload @100")], [
            row("XREAD over 1,000 streams", FEW, &format!("{} => *1000", read_streams("0"))),
            row("XREAD over 1,000 streams, 1 ready", FEW, &format!("{} => *1", read_streams("$").replacen('$', "0", 1))),
        ]),
        scenario(&[], [
            row("10,000 blocked: XADD elsewhere", MANY, ADD).mode(Mode::Blocked(10_000)),
            row("10,000 blocked: wake each", DEEP, "XADD b# * payload @100 => $").limit(10_000).mode(Mode::Woken),
        ]),
        scenario(&[(100, &add_wide), (1, add_huge)], [
            row("100 fields: XRANGE of 100", FEW, "XRANGE wide - + COUNT 100 => *100"),
            row("10 MB: XRANGE", ALONE, "XRANGE huge - + COUNT 1 => *1"),
            row("100 fields: XADD", DEEP, &add_wide),
            row("10 MB: XADD", ALONE, add_huge),
        ]),
        scenario(&[(1, "XGROUP CREATE q g 0 MKSTREAM")], [
            row("PING", DEEP, "PING => +PONG"),
            row("MULTI of 10 XADDs", Shape(8, 4), &format!("MULTI ; {} EXEC => *10", repeated("XADD s% * payload @100 => +QUEUED ;", 10))),
            row("XADD IDMP", DEEP, "XADD i IDMP producer # * payload @100 => $"),
            row("XADD IDMP, repeated", DEEP, "XADD j IDMP producer #50 * payload @100 => $"),
            row("XADD IDMPAUTO", DEEP, "XADD k IDMPAUTO producer * n # payload @100 => $"),
            row("XADD with exact MAXLEN", DEEP, "XADD m MAXLEN 1000 * payload @100 => $"),
            row("XADD and XREADGROUP, RESP3", DEEP, "XADD q * payload @100 => $ ; XREADGROUP GROUP g c NOACK COUNT 1 STREAMS q > => %1").mode(Mode::Resp3),
        ]),
        scenario(&[], [
            row("TLS: XADD 50 x 1", MANY, "XADD s * payload @100").limit(30_000).mode(Mode::Tls),
            row("TLS: XADD 8 x 16", DEEP, "XADD s * payload @100").limit(200_000).mode(Mode::Tls),
        ]),
        scenario(&[(100_000, "SET k# @100"), (100_000, "HSET h f# @100"), (100, "HSET small f# @10")], [
            row("Strings: GET", DEEP, "GET k#100000 => $100"),
            row("Strings: MGET of 10", DEEP, &format!("MGET {} => *10", repeated("k%", 10))),
            row("Strings: SET", DEEP, "SET k#100000 @100 => +OK"),
            row("Strings: SET NX PX", DEEP, "SET lock# token NX PX 60000 => +OK"),
            row("Strings: INCR", DEEP, "INCR counter => :"),
            row("Hashes: HGET", DEEP, "HGET h f#100000 => $100"),
            row("Hashes: HGETALL of 100", DEEP, "HGETALL small => *200"),
            row("Hashes: HSET", DEEP, "HSET h f#100000 @100 => :0"),
            row("Hashes: HINCRBY", DEEP, "HINCRBY counts f#1000 1 => :"),
        ]),
        scenario(&[(200_000, "ZADD z # m#"), (100_000, "RPUSH l @100")], [
            row("Sorted sets: ZSCORE", DEEP, "ZSCORE z m#200000 => $"),
            row("Sorted sets: ZCOUNT", DEEP, "ZCOUNT z 0 #200000 => :"),
            row("Sorted sets: ZRANGE by rank", DEEP, "ZRANGE z #200000 #200000 => *"),
            row("Sorted sets: ZRANGEBYSCORE of 100", FEW, "ZRANGEBYSCORE z #100000 +inf LIMIT 0 100 => *100"),
            row("Sorted sets: ZADD", DEEP, "ZADD z #999983 m#200000 => :0"),
            row("Sorted sets: ZPOPMIN", DEEP, "ZPOPMIN z => *2").limit(200_000),
            row("Lists: LRANGE of 100", FEW, "LRANGE l 50000 50099 => *100"),
            row("Lists: LPUSH and RPOP", DEEP, "LPUSH l @100 => : ; RPOP l => $100"),
            row("Lists: RPUSH and BLPOP", MANY, "RPUSH l @100 => : ; BLPOP l 1 => *2"),
            row("Lists: LMOVE and LREM", DEEP, "LPUSH jobs job ; LMOVE jobs busy RIGHT LEFT => $3 ; LREM busy 1 job => :1"),
        ]),
        scenario(&[], [
            row("Pub/Sub: 1 subscriber", DEEP, "PUBLISH one @100 => :1").limit(100_000).mode(Mode::Subscribed(1, "SUBSCRIBE one")),
            row("Pub/Sub: 100 subscribers", DEEP, "PUBLISH all @100 => :100").limit(10_000).mode(Mode::Subscribed(100, "SUBSCRIBE all")),
            row("Pub/Sub: 10 patterns", DEEP, "PUBLISH news.#100 @100 => :10").limit(50_000).mode(Mode::Subscribed(10, "PSUBSCRIBE news.*")),
            row("Scripts: return 1", DEEP, "EVAL return\t1 0 => :1"),
            row("Scripts: lock and unlock", DEEP, &format!("SET lock# me NX PX 60000 => +OK ; EVAL {unlock} 1 lock# me => :1")),
            row("Scripts: cjson and XADD", DEEP, &format!(r#"EVAL {json} 1 s {{"id":#,"tags":["a","b"]}} => $"#)),
            row("Scripts: loop of 10,000", FEW, &format!("EVAL {sum} 0 => :50005000")),
        ]),
    ]
}
