//! Each of these runs from Redis to Millrace and from Millrace to Redis.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::*;
use crate::support::wait_until;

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
