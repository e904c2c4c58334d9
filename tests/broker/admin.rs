//! What operators and their tools use: CLIENT, CONFIG, INFO, SLOWLOG, MONITOR, SAVE and the like.

use crate::keys::converse;
use crate::support::{Client, Server, encode, wait_until};

/// A new client that is blocked on `line`, and its ID.
fn blocked(server: &Server, line: &str) -> (Client, i64) {
    let (mut client, mut observer) = (server.client(), server.client());
    let id = client.run("CLIENT ID").integer();
    client.send(line);
    wait_until("the client blocks", || {
        observer
            .run(&format!("CLIENT LIST ID {id}"))
            .text()
            .contains("flags=b")
    });
    (client, id)
}

fn figure(client: &mut Client, field: &str) -> usize {
    client.info(field).parse().unwrap()
}

#[test]
fn a_client_describes_itself_and_reset_undoes_its_choices() {
    let server = Server::start_with(&["--requirepass", "secret"]);
    let mut client = server.client();
    client.pipeline([
        "HELLO 3 AUTH default secret",
        "CLIENT SETNAME me",
        "CLIENT SETINFO lib-name go(,1.2)",
        "SELECT 2",
        "WATCH k",
    ]);
    let info = client.run("CLIENT INFO");
    for field in [
        "name=me",
        "db=2",
        "watch=1",
        "resp=3",
        "lib-name=go(,1.2)",
        "cmd=client|info",
        "user=default",
    ] {
        assert!(
            info.text().split(' ').any(|word| word == field),
            "{field} in {info}"
        );
    }
    converse(
        &mut client,
        &[
            (
                "CLIENT SETNAME 'a b'",
                "-ERR Client names cannot contain spaces, newlines or special characters.",
            ),
            ("MULTI", "+OK"),
            ("RESET", "+RESET"),
            ("PING", "-NOAUTH Authentication required."),
            ("AUTH secret", "+OK"),
            ("CLIENT GETNAME", "$-1"),
            ("EXEC", "-ERR EXEC without MULTI"),
        ],
    );
    let info = client.run("CLIENT INFO");
    assert!(
        info.text().contains(" db=0 ") && info.text().contains(" watch=0 "),
        "{info}"
    );
}

#[test]
fn a_killed_reader_is_delivered_nothing() {
    let server = Server::start();
    let mut client = server.client();
    client.run("XGROUP CREATE s g $ MKSTREAM");
    let (mut reader, id) = blocked(&server, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    let replies = client.pipeline([
        &format!("CLIENT KILL ID {id}"),
        "XADD s 1 f v",
        "XPENDING s g - + 9",
    ]);
    assert_eq!(format!("{replies:?}"), r#"[1, "1-0", []]"#);
    assert!(reader.is_closed());
    let own = client.run("CLIENT ID");
    assert_eq!(client.call(&format!("CLIENT KILL ID {own}")), "0");
    assert_eq!(client.call(&format!("CLIENT KILL ID {own} SKIPME no")), "1");
    assert!(client.is_closed());
}

#[test]
fn unblock_ends_a_wait_as_a_timeout_or_an_error() {
    let server = Server::start();
    let mut client = server.client();
    for (line, reason, expected) in [
        ("XREAD BLOCK 0 STREAMS s $", "", "*-1"),
        (
            "XREAD BLOCK 0 STREAMS s $",
            "ERROR",
            "-UNBLOCKED client unblocked via CLIENT UNBLOCK",
        ),
        ("WAIT 1 0", "TIMEOUT", "0"),
    ] {
        let (mut waiter, id) = blocked(&server, line);
        assert_eq!(client.call(&format!("CLIENT UNBLOCK {id} {reason}")), "1");
        assert_eq!(waiter.receive(), expected);
        assert_eq!(client.call(&format!("CLIENT UNBLOCK {id}")), "0");
    }
}

#[test]
fn the_timeout_closes_idle_clients_and_spares_waiting_ones() {
    let server = Server::start();
    let (mut reader, _) = blocked(&server, "XREAD BLOCK 0 STREAMS s $");
    let mut idle = server.client();
    idle.run("CONFIG SET timeout 1");
    assert!(idle.is_closed());
    server.client().run("XADD s 1 f v");
    assert_eq!(reader.receive(), r#"[["s", [["1-0", ["f", "v"]]]]]"#);
}

#[test]
fn config_set_changes_everything_or_nothing() {
    let server = Server::start();
    converse(
        &mut server.client(),
        &[
            (
                "CONFIG SET slowlog-max-len 5 dir elsewhere",
                "-ERR CONFIG SET failed (possibly related to argument 'dir') - can't set immutable config",
            ),
            (
                "CONFIG SET maxmemory 1 MAXMEMORY 2",
                "-ERR CONFIG SET failed (possibly related to argument 'MAXMEMORY') - duplicate parameter",
            ),
            (
                "CONFIG GET SLOWLOG-m* slowlog-max-le?",
                r#"["slowlog-max-len", "128"]"#,
            ),
            ("CONFIG SET slowlog-max-len 5 maxmemory 1gb", "+OK"),
            (
                "CONFIG GET MaxMemory save",
                r#"["MaxMemory", "1073741824", "save", ""]"#,
            ),
        ],
    );
}

#[test]
fn info_counts_commands_errors_and_traffic_since_the_last_reset() {
    let server = Server::start();
    let (mut client, mut other) = (server.client(), server.client());
    client.pipeline(["XADD k 1 f v", "CONFIG RESETSTAT"]);
    let echo = ["ECHO", &"x".repeat(100_000)];
    other.call_args(&echo);
    other.pipeline(["XADD k 1 f v", "XLEN"]);
    drop(other);
    wait_until("the other client has gone", || {
        figure(&mut client, "connected_clients") == 1
    });
    assert!(figure(&mut client, "total_net_input_bytes") > encode(&echo).len());
    assert!(figure(&mut client, "total_net_output_bytes") > 100_000);
    assert_eq!(client.info("errorstat_ERR"), "count=2");
    assert!(client.info("cmdstat_xadd").starts_with("calls=1,"));
    assert!(
        client
            .info("cmdstat_xlen")
            .ends_with("rejected_calls=1,failed_calls=0")
    );
    assert_eq!(
        client.run("INFO KEYSPACE").text(),
        "# Keyspace\r\ndb0:keys=1,expires=0,avg_ttl=0\r\n"
    );
    client.run("CONFIG RESETSTAT");
    assert_eq!(
        figure(&mut client, "total_net_input_bytes"),
        encode(&["INFO", "everything"]).len()
    );
}

#[test]
fn memory_usage_grows_with_a_stream() {
    let server = Server::start();
    let mut client = server.client();
    assert_eq!(client.call("MEMORY USAGE k"), "$-1");
    client.call_args(&["XADD", "k", "1", "f", &"x".repeat(50_000)]);
    assert!((50_000..60_000).contains(&client.run("MEMORY USAGE k SAMPLES 0").integer()));
}

#[test]
fn the_slow_log_is_bounded_and_hides_passwords() {
    let server = Server::start_with(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "3"]);
    let mut client = server.client();
    client.pipeline([
        "PING",
        "AUTH default secret",
        "CONFIG SET requirepass secret",
    ]);
    client.run(&format!("EXISTS {} {}", "x".repeat(130), "k ".repeat(40)));
    let log = client.run("SLOWLOG GET -1");
    assert_eq!(log.items().len(), 3);
    assert_eq!(
        log[0][3][1].text(),
        format!("{}... (2 more bytes)", "x".repeat(128))
    );
    assert_eq!(log[0][3][31].text(), "... (11 more arguments)");
    assert_eq!(
        log[1][3],
        r#"["CONFIG", "SET", "requirepass", "(redacted)"]"#
    );
    assert_eq!(log[2][3], r#"["AUTH", "(redacted)", "(redacted)"]"#);
    client.pipeline(["CONFIG SET slowlog-log-slower-than -1", "SLOWLOG RESET"]);
    assert_eq!(client.run("SLOWLOG LEN"), "0");
}

#[test]
fn a_monitor_sees_commands_in_order_without_passwords() {
    let server = Server::start();
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.run("MONITOR");
    client.pipeline([
        "HELLO 2 AUTH default secret",
        "CONFIG GET dir",
        "MULTI",
        "XADD k 1 f v",
        "EXEC",
        "EVAL \"redis.call('xlen', 'k')\" 0",
    ]);
    client.call_args(&[&b"ECHO"[..], b"\"\r\n\xff"]);
    let address = client.socket().local_addr().unwrap();
    for expected in [
        format!(r#"[0 {address}] "HELLO" "2" "AUTH" "(redacted)" "(redacted)""#),
        format!(r#"[0 {address}] "MULTI""#),
        format!(r#"[0 {address}] "XADD" "k" "1" "f" "v""#),
        format!(r#"[0 {address}] "EXEC""#),
        format!(r#"[0 {address}] "EVAL" "redis.call('xlen', 'k')" "0""#),
        r#"[0 lua] "xlen" "k""#.to_owned(),
        format!(r#"[0 {address}] "ECHO" "\"\r\n\xff""#),
    ] {
        assert_eq!(
            monitor.receive().text().split_once(' ').unwrap().1,
            expected
        );
    }
    assert_eq!(monitor.call("RESET"), "+RESET");
    client.run("PING");
    assert_eq!(monitor.call("PING"), "+PONG");
}

#[test]
fn a_monitor_that_does_not_read_is_closed() {
    let server = Server::start_with(&["--subscriber-buffer-limit", "64kb"]);
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.run("MONITOR");
    wait_until("the monitor is closed", || {
        client.call_args(&[&b"EXISTS"[..], &[0; 30_000]]);
        server.log().contains("closed the monitor")
    });
    wait_until("it has gone", || {
        figure(&mut client, "connected_clients") == 1
    });
}

#[test]
fn waitaof_returns_once_writes_are_synced_in_every_mode() {
    for mode in ["always", "everysec", "no"] {
        let server = Server::start_with(&["--appendfsync", mode]);
        let replies = server.client().pipeline([
            "XADD k 1 f v",
            "WAITAOF 1 0 0",
            "WAITAOF 1 1 1",
            "WAIT 1 1",
        ]);
        assert_eq!(replies[1], "[1, 0]", "{mode}");
        assert_eq!((replies[2][1].integer(), replies[3].integer()), (0, 0));
    }
}

#[test]
fn save_waits_for_a_checkpoint_and_the_background_commands_start_one() {
    let server = Server::start();
    let mut client = server.client();
    client.run("XADD k 1 f v");
    assert_eq!(client.call("SAVE"), "+OK");
    assert_eq!(figure(&mut client, "checkpoints"), 1);
    for (line, checkpoints) in [("BGSAVE", 2), ("BGREWRITEAOF", 3)] {
        client.run(line);
        wait_until("it is done", || {
            client.info("aof_rewrite_in_progress") == "0"
        });
        assert_eq!(figure(&mut client, "checkpoints"), checkpoints);
    }
}

#[test]
fn shutdown_answers_what_came_before_it_and_runs_nothing_after() {
    let mut server = Server::start();
    let mut client = server.client();
    assert_eq!(client.call("SHUTDOWN SAVE NOSAVE"), "-ERR syntax error");
    client.send_raw(b"XADD k 1 f v\r\nSHUTDOWN NOSAVE\r\nXADD k 2 f v\r\n");
    assert_eq!(client.receive(), r#""1-0""#);
    assert!(client.is_closed());
    assert!(server.wait().success());
    server.restart();
    assert_eq!(server.client().run("XLEN k"), "1");
}

#[test]
fn the_rate_of_commands_rises_under_load_and_falls_back() {
    let server = Server::start();
    let mut client = server.client();
    wait_until("the rate has risen", || {
        client.pipeline(["PING"; 1000]);
        figure(&mut client, "instantaneous_ops_per_sec") >= 600
    });
    wait_until("only the questions count", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        figure(&mut client, "instantaneous_ops_per_sec") < 20
    });
}
