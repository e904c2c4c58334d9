use super::*;

fn add(client: &mut Client, first: u64, values: &str) {
    client.pipeline(
        (first..)
            .zip(values.chars())
            .map(|(n, value)| format!("XADD s {n} k {value}")),
    );
}

#[test]
fn one_entry_of_each_value_is_out_at_a_time() {
    let (mut server, mut client) = with_group("ORDER-BY k", 0);
    add(&mut client, 1, "aabacb");
    client.run("XADD s 7 other field");
    assert_eq!(read(&mut client, "x"), [1, 3, 5, 7]);
    assert!(read(&mut client, "y").is_empty());
    assert_eq!(client.run("XINFO GROUPS s")[0].field("lag").integer(), 3);
    client.run("XACK s g 1 3");
    client.run("SAVE");
    assert_eq!(read(&mut client, "y COUNT 1"), [2]);
    let mut client = restarted(&mut server);
    assert_eq!(read(&mut client, "y"), [6]);

    let mut waiting = server.client();
    waiting.send("XREADGROUP GROUP g z BLOCK 0 STREAMS s >");
    wait_until("it blocks", || client.info("blocked_clients") == "1");
    client.run("XACK s g 2");
    assert_eq!(numbers(&waiting.receive()[0][1]), [4]);
}

#[test]
fn dead_letters_and_deletions_free_a_value() {
    let (_server, mut client) = with_group("ORDER-BY k MAX-DELIVERIES 1 DEAD-LETTER dead", 0);
    add(&mut client, 1, "aaa");
    assert_eq!(read(&mut client, "x"), [1]);
    client.run("XDEL s 2");
    client.run("XNACK s g FATAL IDS 1 1");
    assert_eq!(read(&mut client, "x BLOCK 0"), [3]);
}

#[test]
fn held_entries_count_as_unread_and_outlast_the_policy() {
    let (_server, mut client) = with_group("", 0);
    add(&mut client, 1, "aaab");
    assert_eq!(read(&mut client, "x COUNT 1"), [1]);
    client.run("XPOLICY SET s GROUP g ORDER-BY k");
    assert_eq!(read(&mut client, "x"), [4]);
    client.run("XACK s g 4");
    client.run("XTRIM s MAXLEN 0 ACKED");
    assert_eq!(stored(&mut client), [1, 2, 3]);
    client.run("XPOLICY DEL s GROUP g ORDER-BY");
    assert_eq!(read(&mut client, "x"), [2, 3]);
}

#[test]
fn look_ahead_is_bounded() {
    let (_server, mut client) = with_group("ORDER-BY k", 0);
    add(&mut client, 1, &("a".repeat(10_002) + "b"));
    assert_eq!(read(&mut client, "x"), [1]);
    client.run("XACK s g 1");
    assert_eq!(read(&mut client, "x"), [2, 10_003]);
}

#[test]
fn a_rewind_replays_an_entry_that_was_pending() {
    let (_server, mut client) = with_group("ORDER-BY k", 0);
    add(&mut client, 1, "aa");
    assert_eq!(read(&mut client, "x"), [1]);
    client.run("XGROUP SETID s g 0");
    assert!(read(&mut client, "x").is_empty());
    client.run("XACK s g 1");
    assert_eq!(read(&mut client, "x"), [1]);
}
