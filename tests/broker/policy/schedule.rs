use std::time::SystemTime;

use super::*;

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[test]
fn messages_arrive_by_their_times_and_never_early() {
    let (_server, mut client) = with_group("", 0);
    let began_ms = now_ms();
    client.pipeline([
        "MULTI",
        "XSCHEDULE s AFTER 120 n late",
        "XSCHEDULE s AFTER 40ms n soon",
        "EXEC",
    ]);
    assert!(read(&mut client, "a COUNT 1 BLOCK 0")[0] >= began_ms + 40);
    assert!(read(&mut client, "a BLOCK 0")[0] >= began_ms + 120);
    assert_eq!(texts(&client.run("XRANGE s - +")[1][1]), ["n", "late"]);
}

#[test]
fn a_token_cancels_once_even_after_a_checkpoint_and_a_rename() {
    let mut server = Server::start();
    let mut client = server.client();
    let token = client.run("XSCHEDULE s AFTER 7d n 1");
    client.run("SAVE");
    client.run("RENAME s t");
    let cancel = format!("XUNSCHEDULE t {}", token.text());
    assert_eq!(restarted(&mut server).run(&cancel).integer(), 1);
    assert_eq!(restarted(&mut server).run(&cancel).integer(), 0);
}

#[test]
fn each_message_arrives_once_whatever_is_killed() {
    let mut server = Server::start_with(&["--segment-size", "4kb"]);
    let first_ms = now_ms() + 100;
    server
        .client()
        .pipeline((0..1000).map(|n| format!("XSCHEDULE s AT {} n {n}", first_ms + n)));
    while restarted(&mut server).run("XLEN s").integer() < 1000 {}
    let mut client = server.client();
    client.run("XSCHEDULE s AFTER 0 n 1000");
    wait_for_len(&mut client, "s", 1001);
    let arrived = client.run("XRANGE s - +");
    assert!(
        arrived
            .items()
            .iter()
            .map(|entry| entry[1][1].text().parse::<u64>().unwrap())
            .eq(0..=1000)
    );
}

#[test]
fn a_due_message_waits_for_room() {
    let (_server, mut client) = with_group("", 1);
    client.run("XPOLICY SET s MAX-LEN 1");
    client.run("XSCHEDULE s AT 0 n waited");
    assert_eq!(read(&mut client, "a"), [1]);
    client.run("XACK s g 1");
    assert_eq!(read(&mut client, "a BLOCK 0").len(), 1);
}

#[test]
fn a_message_that_no_longer_fits_holds_up_no_other() {
    let (_server, mut client) = with_group("", 0);
    let large = format!("XSCHEDULE s AT 1 n {}", "x".repeat(100));
    client.pipeline([
        "MULTI",
        &large,
        "XSCHEDULE s AT 2 n small",
        "XPOLICY SET s MAX-BYTES 50",
        "EXEC",
    ]);
    wait_for_len(&mut client, "s", 1);
    assert_eq!(client.run("XSCHEDULED s").integer(), 1);
}
