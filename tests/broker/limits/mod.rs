//! Past a limit a client gets a clear error, and no client can take the broker from the others.

mod replies;

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::{Client, Server, encode, wait_until};

#[test]
fn an_oversized_request_is_refused_before_it_has_arrived() {
    let server = Server::start_with(&["--proto-max-bulk-len", "1mb"]);
    for (request, problem) in [
        ("*1\r\n$1048577\r\n", "invalid bulk length"),
        ("*10000001\r\n", "invalid multibulk length"),
        (&"x".repeat(64 << 10), "too big inline request"),
    ] {
        assert_refused(server.client(), request, problem);
    }
    let longest = "x".repeat(1 << 20);
    let echoed = server.client().call_args(&["ECHO", &longest]);
    assert_eq!(echoed.bytes().len(), longest.len());
}

#[test]
fn limits_are_smaller_before_auth() {
    let server = Server::start_with(&["--requirepass", "secret"]);
    for (request, problem) in [
        ("*11\r\n", "unauthenticated multibulk length"),
        ("*1\r\n$16385\r\n", "unauthenticated bulk length"),
    ] {
        assert_refused(server.client(), request, problem);
    }
    let client = server.client();
    let requests = "GET k\n".repeat(1 << 17);
    let is_cut_off = (0..200).any(|_| client.socket().write_all(requests.as_bytes()).is_err());
    assert!(is_cut_off, "150 MB were taken from a stranger");

    let large = encode(&["ECHO", &"x".repeat(4 << 20)]);
    let requests = [encode(&["AUTH", "secret"]), large].concat();
    let replies = server.client().exchange(&requests, 2).unwrap();
    assert_eq!(replies[1].bytes().len(), 4 << 20);
}

#[test]
fn queued_bytes_are_limited_in_a_transaction_and_behind_a_blocked_command() {
    let server = Server::start_with(&["--client-query-buffer-limit", "1mb"]);
    let add = format!("XADD s * f {}", "v".repeat(300_000));
    let mut client = server.client();
    client.run("MULTI");
    (0..3).for_each(|_| assert_eq!(client.call(&add), "+QUEUED"));
    assert!(
        client
            .call(&add)
            .error()
            .contains("client-query-buffer-limit")
    );
    assert!(client.call("EXEC").error().starts_with("EXECABORT"));

    client.send("XREAD BLOCK 0 STREAMS s $");
    (0..4).for_each(|_| client.send(&add));
    assert!(
        client
            .receive()
            .error()
            .contains("client-query-buffer-limit")
    );
    assert!(client.is_closed());
    assert_eq!(server.client().run("XLEN s").integer(), 0);
}

#[test]
fn few_replies_are_kept_for_a_stranger_who_does_not_read() {
    let server = Server::start_with(&["--requirepass", "secret"]);
    let (mut stranger, mut client) = (server.client(), server.client());
    client.run("AUTH secret");
    stranger.send_raw("x\n".repeat(500_000).as_bytes());
    let mut errors = String::new();
    wait_until("the stranger's commands wait", || {
        (0..100).for_each(|_| _ = client.run("PING"));
        std::mem::replace(&mut errors, client.info("total_error_replies")) == errors
    });
    let list = client.run("CLIENT LIST");
    let unsent = list
        .text()
        .split(' ')
        .find_map(|field| field.strip_prefix("omem="));
    assert!(
        unsent.unwrap().parse::<u64>().unwrap() < 512 << 10,
        "{list}"
    );
    assert!((0..500_000).all(|_| stranger.receive().is_error()));
}

#[test]
fn watches_and_subscriptions_cannot_pile_up() {
    let server = Server::start_with(&["--client-query-buffer-limit", "1mb"]);
    for (begin, end) in [("WATCH", "UNWATCH"), ("SUBSCRIBE", "UNSUBSCRIBE a")] {
        let mut client = server.client();
        let names = ["a", "b", "c"].map(|letter| letter.repeat(400_000));
        let mut add = |name: &str| client.call_args(&[begin, name]);
        assert!(!add(&names[0]).is_error() && !add(&names[1]).is_error());
        assert!(add(&names[2]).error().contains("client-query-buffer-limit"));
        client.run(&end.replace('a', &names[0]));
        assert!(!client.call_args(&[begin, &names[2]]).is_error());
    }
}

#[test]
fn a_client_past_maxclients_is_told_so() {
    let server = Server::start_with(&["--maxclients", "1"]);
    let mut first = server.client();
    first.run("PING");
    let refusal = server.client().receive();
    assert_eq!(refusal.error(), "ERR max number of clients reached");
    drop(first);
    wait_until("its place is free", || {
        server.client().call("PING") == "+PONG"
    });
}

#[test]
fn claimed_lengths_and_unread_replies_take_little_memory() {
    let server = Server::start();
    let mut client = server.client();
    let add = encode(&["XADD", "s", "*", "f", &"v".repeat(10_000)]);
    client.exchange(&add.repeat(2000), 2000).unwrap();
    let before = heap_bytes(&server);
    let requests = [
        "PING\r\n*10000000\r\n$536870912\r\nx".to_owned(),
        "XRANGE s - +\r\n".repeat(100),
        "XRANGE s - + COUNT 100\r\n".repeat(2000),
    ];
    let stall = |request: &String| {
        let mut client = server.client();
        client.send_raw(request.as_bytes());
        assert!(!client.is_closed());
        client
    };
    let _stalled: Vec<_> = requests.iter().cycle().take(12).map(stall).collect();
    // Each of these lets every other client have a turn.
    (0..500).for_each(|_| _ = client.run("PING"));
    let growth = heap_bytes(&server).saturating_sub(before);
    assert!(growth < 128 << 20, "the heap grew by {growth} bytes");
}

#[test]
fn a_million_commands_may_be_sent_before_any_reply_is_read() {
    let server = Server::start();
    let mut client = server.client();
    client.send_raw(&encode(&["ECHO", "0123456789"]).repeat(1_000_000));
    assert!((0..1_000_000).all(|_| client.receive().bytes() == b"0123456789"));
}

#[test]
fn a_command_may_have_a_million_ids() {
    let server = Server::start();
    let mut client = server.client();
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    client.pipeline((1..=1000).map(|n| format!("XADD s {n} f v")));
    client.run("XREADGROUP GROUP g c STREAMS s >");
    for command in ["XACK s g", "XDEL s"] {
        let ids = (1..=1_000_000).rev().map(|n: u32| n.to_string());
        let words: Vec<_> = command.split(' ').map(String::from).chain(ids).collect();
        assert_eq!(client.call_args(&words).integer(), 1000);
    }
}

#[test]
fn trims_do_not_look_again_at_all_that_they_keep() {
    let server = Server::start();
    let mut client = server.client();
    for key in ["a", "d"] {
        client.run(&format!("XGROUP CREATE {key} g 0 MKSTREAM"));
        client.pipeline((1..=30_000).map(|n| format!("XADD {key} {n} f v")));
        client.run(&format!("XREADGROUP GROUP g c STREAMS {key} >"));
    }
    // What stays pending is deleted, and lies behind all that the trims remove.
    client.pipeline((1..=5000).map(|n| format!("XACK d g {n}")));
    client.pipeline((5001..=30_000).map(|n| format!("XDEL d {n}")));
    // One transaction, so that a quadratic cost outlasts the client's patience.
    let adds = "XADD a MAXLEN 10 ACKED * f v\nXADD d MAXLEN 5000 DELREF * f v\n".repeat(5000);
    let requests = format!("MULTI\n{adds}EXEC\n");
    client.exchange(requests.as_bytes(), 10_002).unwrap();
    assert_eq!(client.run("XPENDING d g")[0].integer(), 25_000);
    client.run("XACK a g 7 15000 30000");
    assert_eq!(client.run("XTRIM a MINID 20000 ACKED").integer(), 2);
    assert_eq!(client.run("XTRIM a MAXLEN 10 ACKED").integer(), 1);
}

#[test]
fn patterns_and_repeated_names_are_limited() {
    let server = Server::start();
    let mut client = server.client();
    let pattern = "*a".repeat(512);
    assert_eq!(client.run(&format!("KEYS {pattern}")), "[]");
    for command in ["KEYS", "SCAN 0 MATCH", "PSUBSCRIBE c", "PUBSUB CHANNELS"] {
        let refusal = client.call(&format!("{command} {pattern}b"));
        assert!(refusal.error().contains("longer than 1024 bytes"));
    }

    client.pipeline(["XGROUP CREATE s g 0 MKSTREAM", "XADD s 1 f v"]);
    let consumer = "c".repeat(1 << 20);
    let claim = [
        &["XCLAIM", "s", "g", &consumer, "0"][..],
        &["1"; 1000],
        &["FORCE"],
    ]
    .concat();
    assert!(client.call_args(&claim).error().contains("out of order"));
    assert_eq!(client.run("XINFO CONSUMERS s g"), "[]");
}

#[test]
fn a_client_that_never_pauses_does_not_starve_another() {
    let server = Server::start();
    let (mut busy, is_done) = (server.client(), AtomicBool::new(false));
    let mut flood = busy.socket().try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let requests = "XADD s MAXLEN 10 * f v\r\n".repeat(1000);
            while !is_done.load(Relaxed) {
                flood.write_all(requests.as_bytes()).unwrap();
            }
        });
        busy.receive();
        let mut other = server.client();
        let is_served = (0..50).all(|_| other.try_call("XADD t * f v").is_ok());
        is_done.store(true, Relaxed);
        assert!(is_served);
    });
}

#[test]
fn running_out_of_file_descriptors_is_survivable() {
    let mut server = Server::start_with(&["--segment-size", "4kb"]);
    let mut client = server.client();
    client.run("SAVE");
    let limit = Rlimit {
        current: Some(40),
        maximum: Some(40),
    };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Nofile, limit).unwrap();
    let crowd: Vec<_> = (0..60).map(|_| server.client()).collect();
    wait_until("accepting fails", || server.log().contains("cannot accept"));
    let add = format!("XADD s * f {}", "v".repeat(1000));
    (0..100).for_each(|_| _ = client.run(&add));
    assert_eq!(client.run("XRANGE s - +").items().len(), 100);

    drop(crowd);
    wait_until("a checkpoint is written", || {
        server.client().call("SAVE") == "+OK"
    });
    server.restart();
    assert_eq!(server.client().run("XLEN s").integer(), 100);
}

#[test]
fn http_closes_the_connection_before_its_body_runs() {
    let server = Server::start();
    for head in ["POST / HTTP/1.1", "host: localhost"] {
        let mut client = server.client();
        client.send_raw(format!("{head}\r\n\r\nXADD s * f v\r\n").as_bytes());
        assert!(client.is_closed());
    }
    assert_eq!(server.client().run("EXISTS s").integer(), 0);
}

#[test]
fn client_text_cannot_break_out_of_an_error_or_a_log_line() {
    let server = Server::start_with(&["--loglevel", "debug"]);
    let mut client = server.client();
    let text = "x\r\n+forged\r\n";
    for words in [
        &[text, text][..],
        &["XGROUP", text],
        &["XPENDING", text, text],
        &["CONFIG", "SET", text, text],
        &["AUTH", text, text],
    ] {
        assert!(client.call_args(words).is_error(), "{words:?}");
        assert_eq!(client.call("PING"), "+PONG");
    }
    assert!(!server.log().contains("\n+forged"));
}

#[track_caller]
fn assert_refused(mut client: Client, request: &str, problem: &str) {
    client.send_raw(request.as_bytes());
    assert_eq!(
        client.receive().error(),
        format!("ERR Protocol error: {problem}")
    );
    assert!(client.is_closed());
}

fn heap_bytes(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "RssAnon:");
    words.nth(1).unwrap().parse::<u64>().unwrap() << 10
}
