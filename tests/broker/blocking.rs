//! Blocked readers: who is woken, in what order, and with what.

use std::time::{Duration, Instant};

use crate::support::{Client, Reply, Server, wait_until};

const NO_GROUP: &str =
    "-NOGROUP No such key 's' or consumer group 'g' in XREADGROUP with GROUP option";

/// A server with the empty stream `s` and its group `g`, and a client that is never blocked.
struct Stage {
    server: Server,
    control: Client,
}

impl Stage {
    fn new() -> Self {
        let server = Server::start();
        let mut control = server.client();
        control.run("XGROUP CREATE s g $ MKSTREAM");
        Self { server, control }
    }

    fn blocked(&mut self) -> usize {
        self.control.info("blocked_clients").parse().unwrap()
    }

    /// Sends `line` on a new connection, and returns once it has blocked.
    fn block(&mut self, line: &str) -> Client {
        let before = self.blocked();
        let mut client = self.server.client();
        client.send(line);
        wait_until("the reader blocks", || self.blocked() > before);
        client
    }

    fn block_consumer(&mut self, name: &str, options: &str) -> Client {
        self.block(&format!(
            "XREADGROUP GROUP g {name} BLOCK 0 {options} STREAMS s >"
        ))
    }

    fn add_atomically(&mut self, ids: &[&str]) {
        self.control.run("MULTI");
        for id in ids {
            self.control.run(&format!("XADD s {id} f v"));
        }
        self.control.run("EXEC");
    }
}

/// The IDs in a RESP2 reply that has one stream.
fn ids(reply: &Reply) -> Vec<&str> {
    assert_eq!(reply.items().len(), 1, "{reply}");
    reply[0][1].items().iter().map(|e| e[0].text()).collect()
}

#[test]
fn every_plain_reader_gets_a_new_entry() {
    let mut stage = Stage::new();
    let readers = ["$", "+", "0"].map(|id| stage.block(&format!("XREAD BLOCK 0 STREAMS s {id}")));
    stage.control.run("XADD s 1 f v");
    for mut reader in readers {
        assert_eq!(reader.receive(), r#"[["s", [["1-0", ["f", "v"]]]]]"#);
    }
}

#[test]
fn a_reader_waits_for_an_entry_beyond_its_id() {
    let mut stage = Stage::new();
    let mut reader = stage.block("XREAD BLOCK 0 STREAMS s 5");
    stage.control.run("XADD s 5 f v");
    stage.control.run("XADD s 6 f v");
    assert_eq!(ids(&reader.receive()), ["6-0"]);
}

#[test]
fn a_reader_of_several_streams_gets_the_one_that_grew() {
    let mut stage = Stage::new();
    let mut reader = stage.block("XREAD BLOCK 0 STREAMS s absent $ $");
    stage.control.run("XADD absent 1 f v");
    assert_eq!(reader.receive(), r#"[["absent", [["1-0", ["f", "v"]]]]]"#);
}

#[test]
fn consumers_are_served_in_the_order_they_blocked() {
    let mut stage = Stage::new();
    let consumers = ["cy", "ana", "ben"].map(|name| stage.block_consumer(name, "COUNT 1"));
    stage.add_atomically(&["1", "2"]);
    stage.control.run("XADD s 3 f v");
    for (mut consumer, id) in consumers.into_iter().zip(["1-0", "2-0", "3-0"]) {
        assert_eq!(ids(&consumer.receive()), [id]);
    }
}

#[test]
fn a_blocked_consumer_is_served_before_the_writers_next_command() {
    let mut stage = Stage::new();
    let mut consumer = stage.block_consumer("ana", "");
    let replies = (stage.control).pipeline(["XADD s 1 f v", "XREADGROUP GROUP g ben STREAMS s >"]);
    assert_eq!(replies[1], "*-1");
    assert_eq!(ids(&consumer.receive()), ["1-0"]);
}

#[test]
fn a_transactions_entries_arrive_together() {
    let mut stage = Stage::new();
    let readers = [
        stage.block("XREAD BLOCK 0 STREAMS s $"),
        stage.block_consumer("ana", ""),
    ];
    stage.add_atomically(&["1", "2", "3"]);
    for mut reader in readers {
        assert_eq!(ids(&reader.receive()), ["1-0", "2-0", "3-0"]);
    }
}

#[test]
fn an_entry_deleted_in_its_own_transaction_wakes_nobody() {
    let mut stage = Stage::new();
    let mut consumer = stage.block_consumer("ana", "");
    (stage.control).pipeline(["MULTI", "XADD s 1 f v", "XDEL s 1", "EXEC", "XADD s 2 f v"]);
    assert_eq!(ids(&consumer.receive()), ["2-0"]);
}

#[test]
fn a_consumer_that_keeps_losing_keeps_its_first_deadline() {
    let mut stage = Stage::new();
    let started = Instant::now();
    let mut loser = stage.server.client();
    loser.send("XREADGROUP GROUP g ana BLOCK 300 STREAMS s >");
    // If each loss restarted the timeout, it would never end.
    let read = "XREADGROUP GROUP g ben STREAMS s >";
    wait_until("the loser times out", || {
        (stage.control).pipeline(["MULTI", "XADD s * f v", read, "EXEC"]);
        stage.control.run("XINFO CONSUMERS s g").items().len() == 2 && stage.blocked() == 0
    });
    assert_eq!(loser.receive(), "*-1");
    assert!(started.elapsed() >= Duration::from_millis(299));
}

#[test]
fn a_consumer_whose_socket_closed_gets_nothing() {
    let mut stage = Stage::new();
    let gone = stage.block_consumer("gone", "");
    let mut staying = stage.block_consumer("ana", "");
    drop(gone);
    wait_until("the close is noticed", || stage.blocked() == 1);
    stage.control.run("XADD s 1 f v");
    assert_eq!(ids(&staying.receive()), ["1-0"]);
    assert_eq!(stage.control.run("XPENDING s g")[3], r#"[["ana", "1"]]"#);
}

#[test]
fn block_inside_a_transaction_returns_at_once() {
    let replies = Stage::new().control.pipeline([
        "MULTI",
        "XREAD BLOCK 0 STREAMS s $",
        "XREADGROUP GROUP g ana BLOCK 0 STREAMS s >",
        "EXEC",
    ]);
    assert_eq!(replies[3], "[*-1, *-1]");
}

#[test]
fn losing_the_stream_or_the_group_wakes_consumers_with_an_error() {
    let mut stage = Stage::new();
    for removal in [
        "DEL s",
        "UNLINK s",
        "XGROUP DESTROY s g",
        "RENAME s t",
        "FLUSHDB",
        "FLUSHALL",
        "SWAPDB 0 1",
        "PEXPIRE s 1",
    ] {
        let mut consumer = stage.block_consumer("ana", "");
        stage.control.run(removal);
        assert_eq!(consumer.receive(), NO_GROUP, "{removal}");
        stage.control.run("XGROUP CREATE s g $ MKSTREAM");
    }
}

#[test]
fn a_plain_reader_outlasts_its_stream() {
    let mut stage = Stage::new();
    let mut reader = stage.block("XREAD BLOCK 0 STREAMS s $");
    (stage.control).pipeline(["DEL s", "XADD other 1 f v", "RENAME other s"]);
    assert_eq!(ids(&reader.receive()), ["1-0"]);
}

#[test]
fn a_reader_sees_only_its_own_database() {
    let mut stage = Stage::new();
    let mut reader = stage.block("XREAD BLOCK 0 STREAMS s $");
    (stage.control).pipeline(["SELECT 1", "XADD s 1 f v", "XADD s 2 f v", "SWAPDB 0 1"]);
    assert_eq!(ids(&reader.receive()), ["1-0", "2-0"]);
}

#[test]
fn commands_behind_a_blocked_read_wait_their_turn() {
    let mut stage = Stage::new();
    let mut reader = stage.block("XREAD BLOCK 0 STREAMS s $");
    reader.send("XLEN s");
    stage.control.run("XADD s 1 f v");
    assert_eq!(ids(&reader.receive()), ["1-0"]);
    assert_eq!(reader.receive(), "1");
}

#[test]
fn a_claiming_consumer_wakes_when_an_entry_is_released() {
    let mut stage = Stage::new();
    (stage.control).pipeline(["XADD s 1 f v", "XREADGROUP GROUP g ana STREAMS s >"]);
    let mut consumer = stage.block_consumer("ben", "CLAIM 3600000");
    stage.control.run("XNACK s g FAIL IDS 1 1");
    assert_eq!(ids(&consumer.receive()), ["1-0"]);
}

#[test]
fn a_claiming_consumer_wakes_when_an_entry_has_idled() {
    let mut stage = Stage::new();
    (stage.control).pipeline(["XADD s 1 f v", "XREADGROUP GROUP g ana STREAMS s >"]);
    let reply = (stage.control).run("XREADGROUP GROUP g ben BLOCK 0 CLAIM 100 STREAMS s >");
    assert_eq!(ids(&reply), ["1-0"]);
    assert!(reply[0][1][0][2].integer() >= 100, "{reply}");
}

#[test]
fn a_claiming_consumer_takes_over_what_was_delivered_while_it_waited() {
    let mut stage = Stage::new();
    let mut first = stage.block_consumer("ana", "");
    let mut second = stage.block_consumer("ben", "CLAIM 100");
    stage.control.run("XADD s 1 f v");
    assert_eq!(ids(&first.receive()), ["1-0"]);
    assert_eq!(ids(&second.receive()), ["1-0"]);
}

#[test]
fn a_delivery_to_a_woken_consumer_survives_a_kill() {
    let mut stage = Stage::new();
    let mut consumer = stage.block_consumer("ana", "");
    stage.control.send("XADD s 1 f v");
    assert_eq!(ids(&consumer.receive()), ["1-0"]);
    stage.server.restart();
    let pending = stage.server.client().run("XPENDING s g");
    assert_eq!(pending, r#"[1, "1-0", "1-0", [["ana", "1"]]]"#);
}
