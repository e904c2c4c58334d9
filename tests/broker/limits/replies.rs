//! A reply takes little memory however long it is, and shows the moment at which its command ran.

use super::heap_bytes;
use crate::support::{Client, Reply, Server, encode};

const ITEMS: usize = 30_000;

/// Long enough that a few hundred of them make a reply long.
fn name(number: usize) -> String {
    format!("{number:0100}")
}

fn call_with(client: &mut Client, command: &str, words: impl Iterator<Item = String>) -> Reply {
    let words: Vec<_> = command.split(' ').map(String::from).chain(words).collect();
    client.call_args(&words)
}

fn texts(reply: &Reply) -> Vec<&str> {
    reply.items().iter().map(Reply::text).collect()
}

/// The first item of each row.
fn ids(reply: &Reply) -> Vec<&str> {
    let rows = reply.items().iter();
    rows.map(|row| row.items()[0].text()).collect()
}

/// Runs the reads in a transaction that goes on to destroy all that they show.
fn read_and_flush<const N: usize>(client: &mut Client, reads: [&str; N]) -> [Reply; N] {
    let lines = [&["MULTI"], &reads[..], &["FLUSHALL", "EXEC"]].concat();
    let replies = client.pipeline(lines).pop().unwrap();
    std::array::from_fn(|index| replies.items()[index].clone())
}

/// Has clients send these and read nothing, and returns what the heap grew by.
fn growth_for_unread(server: &Server, requests: &[Vec<u8>]) -> u64 {
    let before = heap_bytes(server);
    let stall = |request: &Vec<u8>| {
        let mut client = server.client();
        client.send_raw(request);
        assert!(!client.is_closed());
        client
    };
    let _stalled: Vec<_> = requests.iter().map(stall).collect();
    let mut client = server.client();
    (0..50).for_each(|_| _ = client.run("PING"));
    heap_bytes(server).saturating_sub(before)
}

#[test]
fn a_large_value_is_not_copied_for_each_reply_that_shows_it() {
    let server = Server::start();
    let (mut client, large) = (server.client(), "v".repeat(2 << 20));
    for command in ["SET s", "HSET h f", "RPUSH l", "ZADD z 1"] {
        assert!(!call_with(&mut client, command, [large.clone()].into_iter()).is_error());
    }
    client.call_args(&["SET", &large, "v"]);
    client.run("XGROUP CREATE x g 0 MKSTREAM");
    client.pipeline(["XADD x * f v"; 100]);
    client.call_args(&["XREADGROUP", "GROUP", "g", &large, "STREAMS", "x", ">"]);
    client.call_args(&["XGROUP", "CREATE", "x", &large, "0"]);

    let mut requests = vec![
        format!("MGET{}\r\n", " s".repeat(100)),
        format!("HMGET h{}\r\n", " f".repeat(100)),
        "XPENDING x g - + 100\r\n".into(),
        "XINFO STREAM x FULL COUNT 0\r\n".into(),
    ];
    let repeated = [
        "GET s",
        "HGETALL h",
        "LRANGE l 0 -1",
        "HGET h f",
        "ZRANGE z 0 -1",
        "KEYS *",
        "SCAN 0 COUNT 100",
        "XPENDING x g",
        "XINFO GROUPS x",
        "XINFO CONSUMERS x g",
    ];
    let transaction = |line| format!("MULTI\r\n{}EXEC\r\n", format!("{line}\r\n").repeat(100));
    requests.extend(repeated.map(transaction));
    let requests: Vec<_> = requests.into_iter().map(String::into_bytes).collect();
    let growth = growth_for_unread(&server, &requests);
    assert!(growth < 64 << 20, "the heap grew by {growth} bytes");

    let values = client.run("MGET s missing s");
    assert!(values.items()[0].text() == large && values.items()[2].text() == large);
    assert!(values.items()[1].is_null());
}

#[test]
fn a_long_list_is_not_copied_for_each_reply_that_shows_it() {
    let server = Server::start();
    let mut client = server.client();
    let numbers = || (0..ITEMS).map(|number| format!("{number:040}"));
    let pairs = || numbers().flat_map(|number| [number.clone(), number]);
    call_with(&mut client, "RPUSH l", numbers());
    call_with(&mut client, "HSET h", pairs());
    call_with(&mut client, "ZADD z", pairs());
    client.run("XGROUP CREATE x g 0 MKSTREAM");
    client.pipeline(vec!["XADD x * f v"; ITEMS]);
    client.run("XREADGROUP GROUP g c STREAMS x >");

    let repeated = [
        "LRANGE l 0 -1",
        "HGETALL h",
        "ZRANGE z 0 -1 WITHSCORES",
        "XPENDING x g - + 100000",
        "XINFO STREAM x FULL COUNT 0",
    ];
    let transaction = |line| format!("MULTI\r\n{}EXEC\r\n", format!("{line}\r\n").repeat(60));
    let growth = growth_for_unread(&server, &repeated.map(|line| transaction(line).into()));
    assert!(growth < 64 << 20, "the heap grew by {growth} bytes");
}

#[test]
fn long_replies_show_collections_as_they_were() {
    let server = Server::start();
    let mut client = server.client();
    let names: Vec<_> = (0..ITEMS / 3).map(name).collect();
    let pairs = || (names.iter().cloned()).flat_map(|name| [name.clone(), name]);
    call_with(&mut client, "RPUSH l", names.iter().cloned());
    call_with(&mut client, "HSET h", pairs());
    call_with(&mut client, "ZADD z", pairs());
    let fields = call_with(&mut client, "HMGET h", names.iter().cloned());
    assert!(texts(&fields) == names);
    client.pipeline(names.iter().map(|name| format!("SET {name} v")));

    let [list, set, reversed, popped, hash, keys] = read_and_flush(
        &mut client,
        [
            "LRANGE l 0 -1",
            "ZRANGE z 1 -1",
            "ZRANGE z 0 -1 REV",
            "RPOP l 100000",
            "HGETALL h",
            "KEYS 0*",
        ],
    );
    assert!(texts(&list) == names && texts(&set) == names[1..]);
    for backwards in [reversed, popped] {
        assert!(texts(&backwards).iter().eq(names.iter().rev()));
    }
    assert!(texts(&hash).chunks(2).all(|pair| pair[0] == pair[1]));
    for (unordered, step) in [(hash, 2), (keys, 1)] {
        let mut found: Vec<_> = texts(&unordered).into_iter().step_by(step).collect();
        found.sort_unstable();
        assert!(found == names);
    }
}

#[test]
fn long_replies_show_groups_as_they_were() {
    let server = Server::start();
    let mut client = server.client();
    let all: Vec<_> = (1..=ITEMS / 2).map(|ms| format!("{ms}-0")).collect();
    let idle: Vec<_> = (0..3000).map(name).collect();
    client.run("XGROUP CREATE x g 0 MKSTREAM");
    client.pipeline(all.iter().map(|id| format!("XADD x {id} id {id}")));
    client.pipeline((idle.iter()).map(|name| format!("XGROUP CREATECONSUMER x g {name}")));
    client.run("XREADGROUP GROUP g c STREAMS x >");
    let (last, kept) = all.split_last().unwrap();
    client.run(&format!("XDEL x {last}"));

    let [history, pending, consumers, full, claimed, claimed_ids] = read_and_flush(
        &mut client,
        [
            "XREADGROUP GROUP g c STREAMS x 0",
            "XPENDING x g - + 100000",
            "XINFO CONSUMERS x g",
            "XINFO STREAM x FULL COUNT 0",
            "XAUTOCLAIM x g d 0 0 COUNT 100000",
            "XAUTOCLAIM x g c 0 0 COUNT 100000 JUSTID",
        ],
    );
    let history = &history.items()[0].items()[1];
    assert!(ids(history) == all && ids(&pending) == all);
    let (deleted, entries) = history.items().split_last().unwrap();
    assert!(deleted.items()[1].is_null());
    assert!((entries.iter().map(Reply::items)).all(|entry| entry[1].items()[1] == entry[0]));
    assert!(claimed.items()[1].items() == entries);
    assert_eq!(texts(&claimed.items()[2]), [last]);
    assert!(texts(&claimed_ids.items()[1]) == kept);

    let group = &full.field("groups").items()[0];
    assert!(ids(group.field("pending")) == all);
    for consumers in [&consumers, group.field("consumers")] {
        let names = consumers.items().iter().map(|row| row.field("name").text());
        assert!(names.eq(idle.iter().map(String::as_str).chain(["c"])));
    }
    let busy = group.field("consumers").items().last().unwrap();
    assert!(ids(busy.field("pending")) == all);
}

#[test]
fn subscribers_share_a_message() {
    let server = Server::start();
    let subscribe = |number: usize| {
        let mut client = server.client();
        client.run(&format!("PSUBSCRIBE {}", "*".repeat(1 + number % 50)));
        client
    };
    let mut subscribers: Vec<_> = (0..100).map(subscribe).collect();
    let (before, large) = (heap_bytes(&server), "v".repeat(8 << 20));
    let mut client = server.client();
    assert_eq!(client.call_args(&["PUBLISH", "c", &large]).integer(), 100);
    client.run("PUBLISH c small");
    let growth = heap_bytes(&server).saturating_sub(before);
    assert!(growth < 128 << 20, "the heap grew by {growth} bytes");
    assert!(texts(&subscribers[0].receive()) == ["pmessage", "*", "c", &large]);
    assert_eq!(subscribers[0].receive().items()[3].text(), "small");
}

#[test]
fn a_reply_that_cannot_be_left_for_later_is_limited() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["XADD s * f v"; 2000]);
    let streams = ["s", "0"].map(|word| std::iter::repeat_n(word.to_owned(), 5000));
    let refusal = call_with(&mut client, "XREAD STREAMS", streams.into_iter().flatten());
    assert!(refusal.error().contains("more than 256 MB"));

    // The writes of a transaction are not cut short with its reply.
    let script = encode(&["EVAL", "return string.rep('v', 100 * 2^20)", "0"]);
    client.send_raw(&[&b"MULTI\r\n"[..], &script.repeat(3), b"INCR n\r\nEXEC\r\n"].concat());
    let replies = (0..6).map(|_| client.receive()).last().unwrap();
    let [_, second, third, count] = replies.items() else {
        panic!("EXEC gave no array of four");
    };
    assert_eq!(second.bytes().len(), 100 << 20);
    assert!(third.error().starts_with("ERR the command ran, but"));
    assert_eq!(count.integer(), 1);

    let refusal = client.call_args(&["CLIENT", "SETNAME", &"n".repeat(4097)]);
    assert!(refusal.error().contains("longer than 4 KB"));
}
