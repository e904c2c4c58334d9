//! The words that each kind of argument is likely to take. The first of each list is the most
//! ordinary, since it is what a short input gets.

use millrace::config::Declaration;

const STREAMS: &str = "s t dead missing s t text";
const IDS: &str = "1-1 2-1 3-1 4-1 5-1 6-1 0 0-1 7-0 3 9-* > $ + - (2-1 (5 * 99999999999999-0 \
    5-18446744073709551615 18446744073709551615-0 18446744073709551615-18446744073709551614 \
    18446744073709551615-18446744073709551615 18446744073709551615-* (0-0 \
    (18446744073709551615-18446744073709551615";
const NUMBERS: &str = "1 2 0 3 -1 5 10 15 100 1000 -2 65536 2147483647 4294967296 99999999999999 \
    9223372036854775 922337203685477580 4611686018427387904 9223372036854775806 \
    9223372036854775807 9223372036854775808 18446744073709551615 -9223372036854775807 \
    -9223372036854775808";
const SCORES: &str = "1 2 0 -1 0.001 -0 1.5 (1 (2 inf -inf +inf (inf nan 1e308 -1e308 5e-324 1e18";
const DURATIONS: &str = "1 0 1d 1ms 30s 200000d 106751991167d 9223372036854775807";
const PATTERNS: &str = r"* a* ? [a-c] [^a]* *a*b* \ [ [a- s stream-*";
const NAMES: &str = "a b c k 1 default";

const SCRIPTS: &[&str] = &[
    "return {KEYS, ARGV, 1.5, true, false, {err = ARGV[1]}, {ok = ARGV[2]}}",
    "return {redis.pcall('XADD', KEYS[1], '*', unpack(ARGV)), redis.pcall('XRANGE', KEYS[1], '-', '+')}",
    "return cjson.encode(cjson.decode(ARGV[1]))",
    "return {double = tonumber(ARGV[1])}",
    "return {{map = {a = ARGV}}, {set = {a = true}}, {big_number = ARGV[1]}}",
    "return {verbatim_string = {format = ARGV[1], string = ARGV[2]}}",
    "return redis.error_reply(ARGV[1])",
    "error(ARGV[1])",
    "#!lua flags=no-writes\nreturn redis.call('DEL', KEYS[1])",
];

/// Scripts that run their arguments as a command.
pub const RELAYS: &[&str] = &[
    "return redis.call(unpack(ARGV))",
    "redis.setresp(3) return redis.pcall(unpack(ARGV))",
    "return {redis.pcall(unpack(ARGV)), redis.pcall(unpack(ARGV))}",
    "return cjson.encode(redis.pcall(unpack(ARGV)))",
];

/// Each is an option of XPOLICY SET, and values for it.
pub const POLICIES: &[(&str, &str)] = &[
    ("ACK-TIMEOUT", DURATIONS),
    ("BACKOFF-MAX", DURATIONS),
    ("MAX-DELIVERIES", NUMBERS),
    ("DEAD-LETTER", "dead t s text"),
    ("CONSUMER-TTL", DURATIONS),
    ("ORDER-BY", NAMES),
    ("RETAIN", "UNACKED ALL"),
    ("MAX-AGE", DURATIONS),
    ("MAX-LEN", NUMBERS),
    ("MAX-BYTES", "100 1 4kb 9223372036854775807"),
    ("ON-FULL", "DROP-OLDEST REJECT"),
];

/// For the argument with this name, of a command in this group of the command table.
pub fn words_for(group: &str, command: &str, argument: &str) -> Vec<&'static str> {
    let words = match (argument, group) {
        ("key" | "source" | "destination", "list") => "list other s",
        ("key", "hash") => "hash other s",
        ("key", "sorted-set") => "zset other s",
        ("key", "string") => "text other s",
        ("key", "stream") => STREAMS,
        ("key" | "newkey", _) => "s t dead text hash zset list other",
        ("group", _) => "g h new",
        ("id", _) if command == "xadd" => return [vec!["*"; 9], split(IDS)].concat(),
        ("id", _) if command == "xreadgroup" => return [vec![">"; 20], split(IDS)].concat(),
        ("id" | "start" | "end" | "token" | "lastid" | "last-id" | "max-deleted-id", "stream") => {
            IDS
        }
        ("threshold", _) => return [split(NUMBERS), split(IDS)].concat(),
        ("score" | "min" | "max" | "timeout", "sorted-set" | "list") => SCORES,
        ("start" | "stop", "sorted-set") => return [split(NUMBERS), split(SCORES)].concat(),
        ("duration", _) => DURATIONS,
        ("pattern", _) => PATTERNS,
        ("script", _) => return SCRIPTS.to_vec(),
        ("protover", _) => "3 2",
        ("type", _) => "stream string hash zset list",
        ("section", _) => "everything commandstats errorstats keyspace",
        ("category", _) => "stream read admin",
        ("command" | "command-name", _) => "xread xreadgroup eval xgroup xinfo|stream blpop",
        ("option", _) => return POLICIES.iter().map(|(option, _)| *option).collect(),
        ("name", "server") => return Declaration::all().iter().map(|it| it.name).collect(),
        ("value", "server" | "string") => NUMBERS,
        ("consumer" | "field" | "value" | "member" | "element" | "channel" | "message", _)
        | ("pid" | "iid" | "arg" | "name" | "username" | "password", _) => NAMES,
        _ => NUMBERS,
    };
    split(words)
}

pub fn split(words: &'static str) -> Vec<&'static str> {
    words.split(' ').collect()
}
