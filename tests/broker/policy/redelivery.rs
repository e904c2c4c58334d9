use redis::Commands;
use redis::streams::{StreamReadOptions, StreamReadReply};

use super::*;

/// Makes a pending entry look this idle, without counting a delivery.
fn age(client: &mut Client, id: u64, idle_s: u64) {
    client.run(&format!("XCLAIM s g a 0 {id} IDLE {idle_s}000 JUSTID"));
}

fn pending(client: &mut Client) -> i64 {
    client.run("XPENDING s g")[0].integer()
}

#[test]
fn overdue_and_nacked_entries_go_ahead_of_new_ones() {
    let (mut server, mut client) = with_group("ACK-TIMEOUT 1h", 5);
    assert_eq!(read(&mut client, "a COUNT 3"), [1, 2, 3]);
    age(&mut client, 3, 3601);
    client.run("XNACK s g FAIL IDS 1 1");
    let mut client = restarted(&mut server);
    assert_eq!(read(&mut client, "b COUNT 3"), [1, 3, 4]);
    assert_eq!(client.run("XPENDING s g 3 3 1 b")[0][3].integer(), 2);
    assert_eq!(read(&mut client, "b"), [5]);
}

#[test]
fn a_blocked_reader_wakes_for_each_timeout() {
    let (_server, mut client) = with_group("ACK-TIMEOUT 30", 1);
    for _ in 0..3 {
        assert_eq!(read(&mut client, "a BLOCK 0"), [1]);
    }
}

#[test]
fn the_timeout_doubles_up_to_its_limit() {
    let (_server, mut client) = with_group("ACK-TIMEOUT 1000s BACKOFF-MAX 3000s", 1);
    read(&mut client, "a");
    for timeout_s in [1000, 2000, 3000, 3000] {
        age(&mut client, 1, timeout_s - 200);
        assert!(read(&mut client, "a").is_empty());
        age(&mut client, 1, timeout_s);
        assert_eq!(read(&mut client, "a"), [1]);
    }
}

#[test]
fn spent_entries_move_to_the_dead_letter_stream() {
    let (mut server, mut client) = with_group(
        "ACK-TIMEOUT 1h MAX-DELIVERIES 2 DEAD-LETTER dead:{stream}",
        4,
    );
    read(&mut client, "a");
    client.run("XCLAIM s g a 0 1 2 4");
    age(&mut client, 1, 3601);
    wait_for_len(&mut client, "dead:s", 1);
    assert!(
        client.run("XAUTOCLAIM s g b 0 2 COUNT 1")[1][0][0].text() == "3-0",
        "2-0 has had its deliveries"
    );
    client.run("XNACK s g FATAL IDS 1 3");
    wait_for_len(&mut client, "dead:s", 3);

    let mut client = restarted(&mut server);
    let dead = client.run("XRANGE dead:s - +");
    assert_eq!(
        texts(&dead[0][1]),
        [
            "n",
            "1",
            "dead-stream",
            "s",
            "dead-group",
            "g",
            "dead-id",
            "1-0",
            "dead-deliveries",
            "2"
        ]
    );
    assert_eq!([dead[1][1][7].text(), dead[2][1][7].text()], ["2-0", "3-0"]);
    assert_eq!(pending(&mut client), 1);
}

#[test]
fn an_entry_stays_pending_while_the_dead_letter_stream_is_full() {
    let (_server, mut client) = with_group("MAX-DELIVERIES 1 DEAD-LETTER dead", 1);
    client.run("XADD dead 1 old letter");
    client.run("XPOLICY SET dead MAX-LEN 1");
    read(&mut client, "a");
    assert!(client.run("XCLAIM s g b 0 1").items().is_empty());
    client.run("XNACK s g FAIL IDS 1 1");
    assert_eq!(pending(&mut client), 1);
    client.run("XDEL dead 1");
    wait_for_len(&mut client, "dead", 1);
    assert_eq!(pending(&mut client), 0);
}

#[test]
fn an_idle_consumer_goes_and_its_entries_are_delivered_again() {
    let (_server, mut client) = with_group("", 2);
    assert_eq!(read(&mut client, "gone"), [1, 2]);
    client.run("XPOLICY SET s GROUP g CONSUMER-TTL 50");
    assert_eq!(read(&mut client, "heir BLOCK 0"), [1, 2]);
    wait_until("both have expired", || {
        client.run("XINFO CONSUMERS s g").items().is_empty()
    });
    assert_eq!(pending(&mut client), 2);
}

#[test]
fn a_blocked_consumer_outlives_its_ttl() {
    let (server, mut client) = with_group("", 0);
    let mut waiting = server.client();
    waiting.send("XREADGROUP GROUP g waiting BLOCK 0 STREAMS s >");
    wait_until("it blocks", || client.info("blocked_clients") == "1");
    client.run("XGROUP CREATECONSUMER s g younger");
    client.run("XPOLICY SET s GROUP g CONSUMER-TTL 20");
    wait_until("one has expired", || {
        client.run("XINFO CONSUMERS s g").items().len() == 1
    });
    assert_eq!(
        client.run("XINFO CONSUMERS s g")[0].field("name").text(),
        "waiting"
    );
}

#[test]
fn a_real_client_loses_nothing_to_poison_or_kills() {
    let (mut server, mut client) =
        with_group("ACK-TIMEOUT 20 MAX-DELIVERIES 3 DEAD-LETTER dead", 200);
    client.run("XPOLICY SET s RETAIN UNACKED");
    let options = StreamReadOptions::default()
        .group("g", "worker")
        .count(7)
        .block(20);
    let mut done = std::collections::BTreeSet::new();
    while client.run("XLEN s").integer() > 0 {
        let mut worker = redis::Client::open(("127.0.0.1", server.port()))
            .unwrap()
            .get_connection()
            .unwrap();
        for _ in 0..15 {
            let batch: StreamReadReply = worker.xread_options(&["s"], &[">"], &options).unwrap();
            for entry in batch.keys.iter().flat_map(|key| &key.ids) {
                let number: u64 = entry.get("n").unwrap();
                if !number.is_multiple_of(50) && worker.xack("s", "g", &[&entry.id]) == Ok(1) {
                    assert!(done.insert(number));
                }
            }
        }
        client = restarted(&mut server);
    }
    for letter in client.run("XRANGE dead - +").items() {
        assert!(
            done.insert(letter[1][1].text().parse().unwrap()),
            "{letter} came twice"
        );
    }
    assert!(done.into_iter().eq(1..=200));
}

#[test]
fn history_reads_count_towards_the_limit() {
    let (_server, mut client) = with_group("MAX-DELIVERIES 2 DEAD-LETTER dead", 2);
    read(&mut client, "a");
    for expected in [1, 2] {
        let history = client.run("XREADGROUP GROUP g a COUNT 1 STREAMS s 0");
        assert_eq!(numbers(&history[0][1]), [expected]);
    }
    assert_eq!(client.run("XLEN dead").integer(), 1);
}

#[test]
fn an_overdue_entry_comes_once_to_a_claimer_and_once_without_acknowledgement() {
    let (_server, mut client) = with_group("ACK-TIMEOUT 1h", 1);
    read(&mut client, "a");
    age(&mut client, 1, 3601);
    assert_eq!(read(&mut client, "a CLAIM 0"), [1]);
    age(&mut client, 1, 3601);
    assert_eq!(read(&mut client, "a NOACK"), [1]);
    assert_eq!(pending(&mut client), 0);
}
