//! `millrace copy`. Each scenario runs from Redis to Millrace and from Millrace to Redis.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::{Certificates, Client, Port, Reply, Server, millrace, split, wait_until};

macro_rules! in_both_directions {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use super::{Pair, Server};

            #[test]
            #[ignore = "needs Redis"]
            fn into_millrace() {
                super::$scenario(&mut Pair::new(Server::redis(&[]), Server::start()));
            }

            #[test]
            #[ignore = "needs Redis"]
            fn out_of_millrace() {
                super::$scenario(&mut Pair::new(Server::start(), Server::redis(&[])));
            }
        }
    )*};
}

in_both_directions!(
    carries_everything_and_catches_up,
    pending_entries_outlive_their_entries,
    entries_of_very_different_sizes_arrive,
    a_second_run_writes_only_what_is_new,
    a_replaced_stream_starts_over,
    a_killed_run_resumes,
    a_busy_source_is_matched_once_it_stops,
    different_keys_are_left_alone,
    a_copy_that_clients_have_used_is_left_alone,
    a_source_that_restarted_empty_deletes_nothing,
    only_matching_keys_of_the_chosen_database_are_touched,
    a_database_is_not_copied_onto_itself,
    idempotent_ids_are_listed_as_left_behind,
    random_histories_converge,
);

#[test]
fn millrace_to_millrace() {
    carries_everything_and_catches_up(&mut Pair::new(Server::start(), Server::start()));
}

const POLICIES: &str = "XGROUP CREATE s g 0 MKSTREAM; XPOLICY SET s MAX-LEN 9 RETAIN UNACKED; \
    XPOLICY SET s GROUP g ACK-TIMEOUT 1h ORDER-BY who; XADD s 1 who ana; XADD s 2 who ana";

#[test]
fn a_final_run_carries_policies() {
    let mut pair = Pair::new(Server::start(), Server::start());
    script(&mut pair.from, POLICIES);
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(
        output.contains("without its policies, which a run with --final sets"),
        "{output}"
    );
    assert_eq!(pair.to.run("XPOLICY GET s"), "[]");
    pair.copy(&["--final"]);
    for question in ["XPOLICY GET s", "XPOLICY GET s GROUP g"] {
        assert_eq!(pair.to.run(question), pair.from.run(question));
    }
}

#[test]
fn scheduled_messages_and_held_entries_are_listed_as_left_behind() {
    let mut pair = Pair::new(Server::start(), Server::start());
    script(&mut pair.from, POLICIES);
    let more = "XREADGROUP GROUP g c STREAMS s >; XADD s 3 who ben; XSCHEDULE s AFTER 1h f v";
    script(&mut pair.from, more);
    let output = exits_with(1, &mut pair.command(&["--final"]));
    for part in ["1 entries that ORDER-BY holds back", "1 scheduled messages"] {
        assert!(output.contains(part), "{output}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn policies_are_listed_as_left_behind_on_the_way_to_redis() {
    let mut pair = Pair::new(Server::start(), Server::redis(&[]));
    script(&mut pair.from, POLICIES);
    let output = exits_with(1, &mut pair.command(&["--final"]));
    assert!(
        output.contains("without its policies, which the target lacks"),
        "{output}"
    );
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}

struct Pair {
    source: Server,
    target: Server,
    from: Client,
    to: Client,
}

impl Pair {
    fn new(source: Server, target: Server) -> Self {
        let (from, to) = (source.client(), target.client());
        Self {
            source,
            target,
            from,
            to,
        }
    }

    fn command(&self, flags: &[&str]) -> Command {
        copy_command(&url(&self.source), &url(&self.target), flags)
    }

    /// Copies, and checks that the target then equals a source that was not changed.
    #[track_caller]
    fn copy(&mut self, flags: &[&str]) -> String {
        let before = contents(&mut self.from);
        let output = exits_with(0, &mut self.command(flags));
        assert_eq!(contents(&mut self.from), before);
        assert_eq!(self.from.run("KEYS millrace:*"), "[]");
        assert_same(&contents(&mut self.to), &before);
        output
    }

    /// Copies, and checks that each of `keys` is refused for `reason` and the target unchanged.
    #[track_caller]
    fn refuses(&mut self, keys: &[&str], reason: &str) {
        let before = contents(&mut self.to);
        let output = exits_with(1, &mut self.command(&[]));
        for key in keys {
            assert!(
                output.contains(&format!("\"{key}\": {reason}")),
                "{key}: {output}"
            );
        }
        assert_eq!(contents(&mut self.to), before);
    }
}

fn url(server: &Server) -> String {
    format!("redis://127.0.0.1:{}", server.port())
}

fn copy_command(from: &str, to: &str, flags: &[&str]) -> Command {
    let mut command = millrace();
    command.args(["copy", from, to]).args(flags);
    command
}

#[track_caller]
fn exits_with(code: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// Runs commands separated by semicolons.
#[track_caller]
fn script(client: &mut Client, commands: &str) {
    for command in commands.split(';') {
        client.run(command.trim());
    }
}

/// Adds entries `1-0` to `count-0`.
fn fill(client: &mut Client, key: &str, count: usize) {
    let replies = client.pipeline((1..=count).map(|n| format!("XADD {key} {n}-0 n {n}")));
    assert!(!replies.iter().any(Reply::is_error));
}

/// All that a client can learn about a key, with the moments apart from what must match exactly.
#[derive(Debug, Default, PartialEq)]
struct Content {
    facts: Vec<Reply>,
    moments_ms: Vec<i64>,
}

fn contents(client: &mut Client) -> BTreeMap<Reply, Content> {
    let keys = client.run("KEYS *").items().to_vec();
    let keys = keys
        .into_iter()
        .filter(|key| !key.bytes().starts_with(b"millrace:copy:"));
    keys.map(|key| (key.clone(), content(client, key.bytes())))
        .collect()
}

fn content(client: &mut Client, key: &[u8]) -> Content {
    let mut ask = |before: &str, after: &str| {
        client.call_args(&[split(before), vec![key.to_vec()], split(after)].concat())
    };
    let kind = ask("TYPE", "");
    let mut content = Content::default();
    content.moments_ms.push(ask("PEXPIRETIME", "").integer());
    match kind.text() {
        "stream" => describe_stream(&ask("XINFO STREAM", "FULL COUNT 0"), &mut content),
        "string" => content.facts.push(ask("GET", "")),
        "list" => content.facts.push(ask("LRANGE", "0 -1")),
        "zset" => content.facts.push(ask("ZRANGE", "0 -1 WITHSCORES")),
        _ => {
            let hash = ask("HGETALL", "");
            content.facts.extend(
                hash.items()
                    .chunks(2)
                    .map(|pair| Reply::Array(pair.to_vec())),
            );
            content.facts.sort();
        }
    }
    content.facts.push(kind);
    content
}

fn describe_stream(stream: &Reply, content: &mut Content) {
    let fields = |reply: &Reply, names: &str| {
        Reply::Array(
            names
                .split(' ')
                .map(|name| reply.field(name).clone())
                .collect(),
        )
    };
    let state =
        "length last-generated-id max-deleted-entry-id entries-added idmp-duration idmp-maxsize";
    content.facts.push(fields(stream, state));
    content
        .facts
        .extend_from_slice(stream.field("entries").items());
    for group in stream.field("groups").items() {
        content.facts.push(fields(
            group,
            "name last-delivered-id entries-read nacked-count",
        ));
        for pending in group.field("pending").items() {
            content
                .facts
                .push(Reply::Array([0, 1, 3].map(|n| pending[n].clone()).into()));
            content.moments_ms.push(pending[2].integer());
        }
        let consumers = group.field("consumers").items().iter();
        content
            .facts
            .extend(consumers.map(|consumer| fields(consumer, "name pel-count")));
    }
}

#[track_caller]
fn assert_same(copy: &BTreeMap<Reply, Content>, original: &BTreeMap<Reply, Content>) {
    assert_eq!(Vec::from_iter(copy.keys()), Vec::from_iter(original.keys()));
    for ((key, copy), original) in copy.iter().zip(original.values()) {
        for (copy, original) in copy.facts.iter().zip(&original.facts) {
            assert_eq!(copy, original, "in {key}");
        }
        assert_eq!(copy.facts.len(), original.facts.len(), "in {key}");
        for (copy, original) in copy.moments_ms.iter().zip(&original.moments_ms) {
            assert!(
                copy.abs_diff(*original) <= 1000,
                "{copy} for {original} in {key}"
            );
        }
    }
}

fn carries_everything_and_catches_up(pair: &mut Pair) {
    fill(&mut pair.from, "orders", 2500);
    pair.from.pipeline((0..2100).flat_map(|n| {
        [
            format!("RPUSH list {}", n % 7),
            format!("ZADD zset {n}.1 m{n}"),
            format!("HSET hash {n} v"),
        ]
    }));
    script(
        &mut pair.from,
        "XGROUP CREATE orders billing 0; XGROUP CREATE orders late $; XGROUP CREATE orders gone 0;
         XREADGROUP GROUP billing ann COUNT 2200 STREAMS orders >; XACK orders billing 1-0 7-0;
         XCLAIM orders billing bob 0 2-0 TIME 1700000000000 RETRYCOUNT 9;
         XCLAIM orders billing '' 0 3-0; XNACK orders billing FATAL IDS 1 4-0;
         XNACK orders billing SILENT IDS 1 5-0; XGROUP CREATECONSUMER orders billing idle;
         XDEL orders 2400-0 2500-0; XCFGSET orders IDMP-DURATION 600 IDMP-MAXSIZE 5;
         PEXPIRE orders 9000000; XGROUP CREATE never-used g $ MKSTREAM;
         XADD emptied MAXLEN 0 5-5 a b; XSETID emptied 9-9 ENTRIESADDED 40 MAXDELETEDID 7-0;
         XADD full 18446744073709551615-18446744073709551615 a b;
         SET string '' EX 9000; SET counter 1; SET retyped 1; ZADD zset -inf low 1e300 high",
    );
    let binary = b"\xff\x00\r\n*";
    pair.from
        .call_args(&[b"XADD", &binary[..], b"0-1", binary, b"", binary, binary]);
    pair.from
        .call_args(&[b"XGROUP", &b"CREATE"[..], binary, binary, b"0"]);
    assert!(pair.copy(&[]).contains("Verified 11 keys"));

    script(&mut pair.from,
        "XADD orders 3000-0 a b; XREADGROUP GROUP billing cy STREAMS orders >;
         XACK orders billing 2-0 1500-0; XCLAIM orders billing ann 0 4-0 RETRYCOUNT 2;
         XGROUP DELCONSUMER orders billing idle; XGROUP DESTROY orders gone;
         XGROUP CREATE orders new 10-0 ENTRIESREAD 10; XGROUP SETID orders late 0;
         XTRIM orders MINID 100; XDEL orders 150-0 2300-0; PERSIST orders; DEL emptied string;
         INCR counter; EXPIRE hash 9000; LPOP list; ZREM zset m7; DEL retyped; XADD retyped 1-1 a b",
    );
    assert!(pair.copy(&["--final"]).contains("Removed 2 keys"));
    assert_eq!(pair.to.run("KEYS millrace:*"), "[]");
    assert!(pair.copy(&[]).contains("entries written: 0."));
}

fn pending_entries_outlive_their_entries(pair: &mut Pair) {
    for key in ["trimmed", "holed", "emptied"] {
        fill(&mut pair.from, key, 2600);
        for (group, count) in [("a", 2600), ("b", 1300)] {
            script(
                &mut pair.from,
                &format!(
                    "XGROUP CREATE {key} {group} 0; XREADGROUP GROUP {group} c COUNT {count} STREAMS {key} >"
                ),
            );
        }
    }
    script(
        &mut pair.from,
        "XTRIM trimmed MAXLEN 10; XTRIM emptied MAXLEN 0; XACK holed a 9-0;
         XNACK holed a FAIL IDS 1 8-0; XDEL holed 1-0 8-0 9-0 1000-0 2600-0",
    );
    pair.copy(&[]);
    let history = pair
        .to
        .run("XREADGROUP GROUP a c COUNT 1 STREAMS trimmed 0");
    assert_eq!(history, r#"[["trimmed", [["1-0", *-1]]]]"#);
}

fn entries_of_very_different_sizes_arrive(pair: &mut Pair) {
    fill(&mut pair.from, "s", 100);
    for n in 0..12 {
        pair.from
            .call_args(&["XADD", "s", "*", "big", &n.to_string().repeat(700_000)]);
    }
    pair.from
        .run(&format!("XADD s * {}", "field value ".repeat(5000)));
    assert!(pair.copy(&[]).contains("entries written: 113."));
}

fn a_second_run_writes_only_what_is_new(pair: &mut Pair) {
    fill(&mut pair.from, "s", 5000);
    pair.copy(&[]);
    script(
        &mut pair.from,
        "XADD s MAXLEN 4000 * a b; XDEL s 4990-0; CONFIG RESETSTAT",
    );
    let output = exits_with(0, &mut pair.command(&[]));
    assert!(output.contains("entries written: 1."), "{output}");
    let sent: u64 = pair.from.info("total_net_output_bytes").parse().unwrap();
    assert!(
        sent < 40_000,
        "the source sent {sent} bytes, so old entries were read again"
    );
    pair.copy(&[]);
}

fn a_replaced_stream_starts_over(pair: &mut Pair) {
    fill(&mut pair.from, "s", 300);
    pair.copy(&[]);
    script(&mut pair.from, "DEL s; XADD s 1-0 differs only-here");
    pair.from
        .pipeline((2..=300).map(|n| format!("XADD s {n}-0 n {n}")));
    pair.copy(&[]);
    script(&mut pair.from, "DEL s; XADD s 2-0 shorter stream");
    pair.copy(&[]);

    // The same ends and length, which only a full comparison sees through.
    for middle in ["old", "new"] {
        script(
            &mut pair.from,
            &format!("DEL s; XADD s 1-0 a b; XADD s 2-0 a {middle}; XADD s 3-0 a b"),
        );
        pair.copy(&["--verify-all"]);
    }
}

fn a_killed_run_resumes(pair: &mut Pair) {
    fill(&mut pair.from, "s", 30_000);
    script(
        &mut pair.from,
        "XGROUP CREATE s g 0; XREADGROUP GROUP g c COUNT 50 STREAMS s >; XDEL s 1-0 20-0",
    );
    for reached in [1, 10_000] {
        let mut run = pair.command(&[]).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the copy is under way", || {
            pair.to.run("XLEN s").integer() >= reached
        });
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("its last writes are in", || {
            pair.to.info("connected_clients") == "1"
        });
    }
    assert!(!pair.copy(&[]).contains("entries written: 29,998"));
}

fn a_busy_source_is_matched_once_it_stops(pair: &mut Pair) {
    fill(&mut pair.from, "s", 3000);
    pair.from.run("XGROUP CREATE s g 0");
    let stop = AtomicBool::new(false);
    let mut client = pair.source.client();
    let outputs = thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                script(&mut client, "XADD s MAXLEN 3000 * a b; XADD s * c d");
                let read = client.run("XREADGROUP GROUP g c COUNT 2 STREAMS s >");
                let [first, second] = [0, 1].map(|n| read[0][1][n][0].text().to_owned());
                script(&mut client, &format!("XACK s g {first}; XDEL s {second}"));
            }
        });
        let outputs = [(); 3].map(|()| pair.command(&[]).output());
        stop.store(true, Ordering::Relaxed);
        outputs
    });
    for output in outputs.map(Result::unwrap) {
        assert!(output.status.success(), "{output:?}");
    }
    pair.copy(&["--verify-all"]);
    let commands = pair.to.run("INFO commandstats");
    assert!(
        !commands.text().contains("cmdstat_del:"),
        "the stream was copied anew"
    );
}

fn different_keys_are_left_alone(pair: &mut Pair) {
    for key in ["fields", "longer", "older", "grouped", "kind"] {
        script(
            &mut pair.from,
            &format!("XADD {key} 2-0 a b; XADD {key} 3-0 a b"),
        );
    }
    script(&mut pair.from, "SET string mine; RPUSH list a b");
    script(
        &mut pair.to,
        "XADD fields 2-0 a other; XADD longer 9-0 a b; XADD older 1-0 a b; XADD older 2-0 a b;
         XGROUP CREATE grouped theirs $ MKSTREAM; SET kind 1; SET string theirs; RPUSH list b a;
         SET unrelated 1",
    );
    let keys = [
        "fields", "longer", "older", "grouped", "kind", "string", "list",
    ];
    pair.refuses(&keys, "the target has a different key");

    script(
        &mut pair.to,
        "FLUSHDB; XADD fields 2-0 a b; SET string mine",
    );
    pair.copy(&[]);
}

fn a_copy_that_clients_have_used_is_left_alone(pair: &mut Pair) {
    script(
        &mut pair.from,
        "XADD added 1-0 a b; XADD acked 1-0 a b; XGROUP CREATE acked g 0;
         XREADGROUP GROUP g c STREAMS acked >; HSET offsets a 1; SET dropped 1",
    );
    pair.copy(&[]);
    script(
        &mut pair.to,
        "XADD added * c d; XACK acked g 1-0; HSET offsets a 2; INCR dropped",
    );
    pair.from.run("DEL dropped");
    pair.refuses(
        &["added", "acked", "offsets", "dropped"],
        "it was changed at the target",
    );
}

fn a_source_that_restarted_empty_deletes_nothing(pair: &mut Pair) {
    script(
        &mut pair.from,
        "XADD lost 1-0 a b; XADD reborn 1-0 a b; XADD reborn 2-0 a b",
    );
    pair.copy(&[]);
    pair.from.run("FLUSHALL");
    pair.source.restart();
    pair.source.client().run("XADD reborn * c d");
    pair.refuses(&["lost", "reborn"], "the source has restarted");
}

fn only_matching_keys_of_the_chosen_database_are_touched(pair: &mut Pair) {
    script(
        &mut pair.from,
        "SET a:0 1; SELECT 2; XADD a:1 1-0 a b; SET b:1 1; SET c:1 1",
    );
    pair.to.run("SELECT 5");
    let (from, to) = (url(&pair.source) + "/2", url(&pair.target) + "/5");
    exits_with(0, &mut copy_command(&from, &to, &["--match", "[ab]:*"]));
    pair.from.run("DEL b:1");
    exits_with(
        0,
        &mut copy_command(&from, &to, &["--match", "a:*", "--final"]),
    );
    assert_eq!(
        Vec::from_iter(contents(&mut pair.to).into_keys()),
        [r#""a:1""#, r#""b:1""#]
    );
    exits_with(0, &mut copy_command(&from, &to, &["--match", "b:*"]));
    assert_eq!(pair.to.run("KEYS *"), r#"["a:1"]"#);
}

fn a_database_is_not_copied_onto_itself(pair: &mut Pair) {
    pair.from.run("XADD s 1-0 a b");
    let from = url(&pair.source);
    let alias = from.replace("127.0.0.1", "localhost");
    let output = exits_with(1, &mut copy_command(&from, &alias, &[]));
    assert!(output.contains("the same database"), "{output}");
    exits_with(0, &mut copy_command(&from, &(alias + "/1"), &[]));
    assert_eq!(pair.from.run("KEYS *"), r#"["s"]"#);
    pair.from.run("SELECT 1");
    assert_eq!(pair.from.run("XLEN s"), "1");
}

fn idempotent_ids_are_listed_as_left_behind(pair: &mut Pair) {
    pair.from.run("XADD s IDMP producer first * a b");
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(
        output.contains("\"s\": copied without its 1 recent idempotent IDs"),
        "{output}"
    );
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}

fn random_histories_converge(pair: &mut Pair) {
    let mut random = fastrand::Rng::with_seed(8);
    for round in 0..40 {
        pair.from.pipeline((0..120).map(|step| {
            let now = round * 120 + step + 1;
            let (key, group, consumer) = (random.u8(..3), random.u8(..2), random.u8(..3));
            let (id, n) = (now - random.u32(..now.min(60)), random.u8(1..30));
            match random.u8(..100) {
                0..40 => format!("XADD s{key} {now}-0 n {n}"),
                40..52 => {
                    format!("XREADGROUP GROUP g{group} c{consumer} COUNT {n} STREAMS s{key} >")
                }
                52..60 => format!("XACK s{key} g{group} {id}-0"),
                60..72 => format!("XDEL s{key} {id}-0"),
                72..80 => format!("XCLAIM s{key} g{group} c{consumer} 0 {id}-0 IDLE {n}0000"),
                80..87 => format!("XNACK s{key} g{group} FAIL IDS 1 {id}-0"),
                87..90 => format!("XTRIM s{key} MAXLEN {}", n - 1),
                90..94 => format!("XGROUP CREATE s{key} g{group} 0 MKSTREAM"),
                94..96 => format!("XGROUP SETID s{key} g{group} {id}-0"),
                96..98 => format!("XGROUP DELCONSUMER s{key} g{group} c{consumer}"),
                98 => format!("XGROUP DESTROY s{key} g{group}"),
                _ => format!("DEL s{key}"),
            }
        }));
        pair.copy(&[]);
    }
}

#[test]
#[ignore = "needs Redis"]
fn what_millrace_cannot_hold_is_listed() {
    let mut pair = Pair::new(Server::redis(&[]), Server::start());
    script(
        &mut pair.from,
        "SADD tags a; XADD s 1-0 a b; HSET plain a 1; HSET fading a 1; HEXPIRE fading 900 FIELDS 1 a",
    );
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(
        output.contains("\"tags\": keys of type set are not supported"),
        "{output}"
    );
    assert!(
        output.contains("\"fading\": copied without the expiry of its fields"),
        "{output}"
    );
    assert!(output.contains("error: 2 keys"), "{output}");
    assert_eq!(pair.to.run("EXISTS s plain fading"), "3");
}

#[test]
#[ignore = "needs Redis"]
fn a_read_only_user_is_enough_and_passwords_are_never_printed() {
    let mut pair = Pair::new(
        Server::redis(&[]),
        Server::start_with(&["--requirepass", "hunter2"]),
    );
    script(
        &mut pair.from,
        "XADD s 1-0 a b; XGROUP CREATE s g 0; XREADGROUP GROUP g c STREAMS s >; HSET h a 1;
         ACL SETUSER mover on >hunter@1 ~* +@read +@transaction +select +info +time",
    );
    let from = url(&pair.source).replace("//", "//mover:hunter%401@");
    for (password, code) in [("hunter3", 1), ("hunter2", 0)] {
        let mut command = copy_command(&from, &url(&pair.target), &[]);
        let output = exits_with(code, command.env("MILLRACE_TO_PASSWORD", password));
        assert!(!output.contains("hunter"), "{output}");
        assert_eq!(output.contains("target: WRONGPASS"), code == 1, "{output}");
    }
    pair.to.run("AUTH hunter2");
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}

#[test]
#[ignore = "needs Redis"]
fn a_run_that_filled_the_target_is_completed_later() {
    let mut pair = Pair::new(Server::start(), Server::redis(&[]));
    pair.from
        .pipeline((0..2000).map(|_| format!("XADD s * a {}", "x".repeat(4000))));
    let room = pair.to.info("used_memory").parse::<u64>().unwrap() + 4_000_000;
    pair.to.run(&format!("CONFIG SET maxmemory {room}"));
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(output.contains("\"s\": target: OOM"), "{output}");
    pair.to.run("CONFIG SET maxmemory 0");
    pair.copy(&[]);
}

#[test]
#[ignore = "needs Redis"]
fn tls_needs_a_trusted_server_and_shows_a_client_certificate() {
    let (files, port) = (Certificates::generate(), Port::reserve());
    let port_text = port.number().to_string();
    let flags = [files.flags(), vec!["--tls-port", &port_text]].concat();
    let mut pair = Pair::new(Server::redis(&flags), Server::start());
    fill(&mut pair.from, "s", 3000);
    let (from, to) = (format!("rediss://127.0.0.1:{port_text}"), url(&pair.target));
    let flags = [
        "--from-cert",
        &files.cert,
        "--from-key",
        &files.key,
        "--from-ca",
        &files.ca,
    ];

    let output = exits_with(1, &mut copy_command(&from, &to, &flags[..4]));
    assert!(
        output.contains("source: invalid peer certificate"),
        "{output}"
    );
    exits_with(0, &mut copy_command(&from, &to, &flags));
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}
