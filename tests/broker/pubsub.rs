//! Publish and subscribe.

use crate::support::{Client, Server, encode, wait_until};

fn subscriber(server: &Server, line: &str) -> Client {
    let mut client = server.client();
    client.run(line);
    client
}

#[test]
fn a_message_reaches_each_matching_subscription_in_its_own_protocol() {
    let server = Server::start();
    let mut old = subscriber(&server, "SUBSCRIBE news");
    let mut new = subscriber(&server, "HELLO 3");
    assert_eq!(new.call("SUBSCRIBE news"), r#">["subscribe", "news", 1]"#);
    assert_eq!(new.call("PSUBSCRIBE n*"), r#">["psubscribe", "n*", 2]"#);
    let mut publisher = server.client();
    assert_eq!(publisher.call("PUBLISH sport no"), "0");
    assert_eq!(publisher.call("PUBLISH news hi"), "3");
    assert_eq!(old.receive(), r#"["message", "news", "hi"]"#);
    assert_eq!(new.receive(), r#">["message", "news", "hi"]"#);
    assert_eq!(new.receive(), r#">["pmessage", "n*", "news", "hi"]"#);
}

#[test]
fn a_resp2_subscriber_may_only_listen() {
    let server = Server::start();
    let mut client = subscriber(&server, "SUBSCRIBE a");
    assert!(
        client
            .call("XLEN s")
            .error()
            .starts_with("ERR Can't execute 'xlen'")
    );
    assert_eq!(client.call("PING"), r#"["pong", ""]"#);
    assert_eq!(client.call("UNSUBSCRIBE"), r#"["unsubscribe", "a", 0]"#);
    assert_eq!(client.call("XLEN s"), "0");
}

#[test]
fn a_message_never_follows_the_end_of_its_subscription() {
    let server = Server::start();
    let mut client = subscriber(&server, "HELLO 3");
    let replies = client
        .exchange(b"SUBSCRIBE a\nPUBLISH a x\nUNSUBSCRIBE\n", 4)
        .unwrap();
    assert_eq!(
        format!("{replies:?}"),
        r#"[>["subscribe", "a", 1], 1, >["message", "a", "x"], >["unsubscribe", "a", 0]]"#
    );
}

#[test]
fn subscriptions_end_with_the_connection() {
    let server = Server::start();
    drop([
        subscriber(&server, "SUBSCRIBE a"),
        subscriber(&server, "PSUBSCRIBE *"),
    ]);
    let mut client = server.client();
    wait_until("nobody listens", || client.call("PUBLISH a x") == "0");
    assert_eq!(client.call("PUBSUB CHANNELS"), "[]");
    assert_eq!(client.call("PUBSUB NUMPAT"), "0");
}

#[test]
fn reset_ends_subscriptions() {
    let server = Server::start();
    let mut client = subscriber(&server, "SUBSCRIBE a");
    client.run("PSUBSCRIBE *");
    assert_eq!(client.call("RESET"), "+RESET");
    assert_eq!(client.call("PUBLISH a x"), "0");
}

#[test]
fn a_change_that_a_subscriber_heard_of_survives_a_kill() {
    let mut server = Server::start();
    let mut listener = subscriber(&server, "SUBSCRIBE a");
    let mut publisher = server.client();
    // The write follows the message, and is long enough to be caught in flight.
    let write = encode(&["XADD", "s", "*", "f", &"x".repeat(16 << 20)]);
    publisher.send_raw(&[b"MULTI\nPUBLISH a added\n", &write[..], b"EXEC\n"].concat());
    assert_eq!(listener.receive()[2], r#""added""#);
    server.restart();
    assert_eq!(server.client().call("XLEN s"), "1");
}

#[test]
fn only_a_subscriber_that_does_not_read_is_disconnected() {
    let server = Server::start_with(&["--subscriber-buffer-limit", "1mb"]);
    let mut stalled = subscriber(&server, "SUBSCRIBE a");
    let mut reading = subscriber(&server, "SUBSCRIBE a");
    let (mut publisher, payload) = (server.client(), "x".repeat(256 << 10));
    let is_dropped = (0..1000).any(|_| {
        let receivers = publisher.call_args(&["PUBLISH", "a", &payload]);
        assert_eq!(reading.receive()[2].text(), payload);
        receivers == "1"
    });
    assert!(is_dropped);
    while stalled.try_receive().is_ok() {}
    assert!(stalled.is_closed());
    assert!(server.log().contains("subscriber-buffer-limit"));
}

#[test]
fn channels_need_permission() {
    let server = Server::start_with(&["--user", "ann", "on", ">secret", "&a*", "+@all"]);
    let mut client = subscriber(&server, "AUTH ann secret");
    for line in [
        "PUBLISH b a",
        "SUBSCRIBE a b",
        "PSUBSCRIBE *",
        "PSUBSCRIBE ab*",
    ] {
        assert_eq!(
            client.call(line),
            "-NOPERM No permissions to access a channel"
        );
    }
    assert_eq!(client.call("PUBLISH ab b"), "0");
    assert_eq!(client.call("PSUBSCRIBE a*"), r#"["psubscribe", "a*", 1]"#);
}

#[test]
fn subscribing_is_refused_when_memory_is_full() {
    let server = Server::start();
    let mut client = server.client();
    client.run("SET k v");
    client.run("CONFIG SET maxmemory 1");
    for line in ["SUBSCRIBE a", "PSUBSCRIBE a*"] {
        assert!(client.call(line).error().starts_with("OOM "));
    }
    assert_eq!(client.call("PUBLISH a x"), "0");
}

#[test]
#[ignore = "needs Redis 8.8"]
fn replies_are_those_of_redis() {
    let lines = "UNSUBSCRIBE\nPUNSUBSCRIBE x\nSUBSCRIBE a a b\nPSUBSCRIBE a*\nPING\nPING x\n\
        PING x y\nXLEN s\nXLEN\nNOPE\nUNSUBSCRIBE b c\nPUBSUB NUMSUB a b\nPUBSUB NUMSUB\n\
        PUBSUB CHANNELS\nPUBSUB CHANNELS b*\nPUBSUB channels a b\nPUBSUB NUMPAT\nPUBLISH a x\n\
        UNSUBSCRIBE\nUNSUBSCRIBE\nPUNSUBSCRIBE\nPUBLISH a x\n\
        MULTI\nSUBSCRIBE a\nXLEN s\nPING\nPUBLISH a x\nEXEC\nQUIT\n";
    for protocol in ["HELLO 2", "HELLO 3"] {
        let [expected, actual] = [Server::redis(&[]), Server::start()].map(|server| {
            let mut client = subscriber(&server, protocol);
            client.send_raw(lines.as_bytes());
            std::iter::from_fn(|| client.try_receive().ok()).collect::<Vec<_>>()
        });
        assert_eq!(actual, expected, "{protocol}");
    }
}
