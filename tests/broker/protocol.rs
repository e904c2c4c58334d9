//! The wire: inline commands, any bytes, pipelines, split requests, and malformed ones.

use std::net::Shutdown;

use crate::support::{Reply, Server, encode};

#[test]
fn inline_commands_take_quotes_and_either_line_ending() {
    let server = Server::start();
    let mut client = server.client();
    client.send_raw(b"\r\n  xadd  s 1 'a b' \"\\x00\\n\"\n\n*0\r\n*-1\r\nXRANGE s - +\r\n");
    assert_eq!(client.receive(), r#""1-0""#);
    assert_eq!(client.receive(), r#"[["1-0", ["a b", "\x00\n"]]]"#);
}

#[test]
fn keys_names_and_values_are_any_bytes() {
    let mut server = Server::start();
    let all: Vec<u8> = (0..=255).collect();
    let (any, bulk) = (all.as_slice(), Reply::bulk(&all));
    let mut client = server.client();
    client.call_args(&[b"XADD", any, b"1", any, any, b"", b""]);
    client.call_args(&[b"XGROUP", &b"CREATE"[..], any, any, b"0"]);
    client.call_args(&[
        b"XREADGROUP",
        &b"GROUP"[..],
        any,
        any,
        b"STREAMS",
        any,
        b">",
    ]);

    server.restart();
    let history = [
        b"XREADGROUP",
        &b"GROUP"[..],
        any,
        any,
        b"STREAMS",
        any,
        b"0",
    ];
    let reply = server.client().call_args(&history);
    assert_eq!(reply[0][0], bulk);
    let fields = [bulk.clone(), bulk, Reply::bulk(""), Reply::bulk("")];
    assert_eq!(reply[0][1][0][1].items(), fields);
}

#[test]
fn a_large_value_comes_back_whole() {
    let server = Server::start();
    let mut rng = fastrand::Rng::with_seed(1);
    let value: Vec<u8> = (0..5_000_000).map(|_| rng.u8(..)).collect();
    let mut client = server.client();
    client.call_args(&[b"XADD", &b"s"[..], b"1", b"f", &value]);
    assert!(client.run("XRANGE s - +")[0][1][1].bytes() == value);
}

#[test]
fn a_long_pipeline_is_answered_in_order() {
    let server = Server::start();
    let lines = (1..=10_000).flat_map(|n| [format!("XADD s {n} f v"), "XLEN s".into()]);
    let replies = server.client().pipeline(lines);
    for (pair, n) in replies.chunks(2).zip(1..) {
        assert_eq!(pair, [Reply::bulk(format!("{n}-0")), Reply::Integer(n)]);
    }
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let server = Server::start();
    let (mut slow, mut other) = (server.client(), server.client());
    for byte in [
        encode(&["XADD", "s", "1", "f", "\r\n"]),
        b"XLEN s\r\n".into(),
    ]
    .concat()
    {
        slow.send_raw(&[byte]);
        // The round trip lets the server see each byte by itself.
        assert_eq!(other.call("PING"), "+PONG");
    }
    assert_eq!(slow.receive(), r#""1-0""#);
    assert_eq!(slow.receive(), "1");
}

#[test]
fn a_request_cut_short_does_nothing() {
    let server = Server::start();
    let mut client = server.client();
    let request = encode(&["XADD", "s", "1", "f", "value"]);
    client.send_raw(&request[..request.len() - 3]);
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert!(client.is_closed());
    assert_eq!(server.client().call("EXISTS s"), "0");
}

#[test]
fn a_malformed_request_gets_an_error_after_the_earlier_replies() {
    let server = Server::start();
    for (request, problem) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("ECHO \"a\r\n", "unbalanced quotes in request"),
        ("ECHO \"a\"b\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client.send_raw(format!("PING\r\n{request}").as_bytes());
        assert_eq!(client.receive(), "+PONG");
        let expected = format!("ERR Protocol error: {problem}");
        assert_eq!(client.receive().error(), expected, "{request:?}");
        assert!(client.is_closed(), "{request:?}");
    }
}

#[test]
fn nothing_runs_after_quit() {
    let server = Server::start();
    let mut client = server.client();
    client.send_raw(b"QUIT\r\nXADD s 1 f v\r\n");
    assert_eq!(client.receive(), "+OK");
    assert!(client.is_closed());
    assert_eq!(server.client().call("EXISTS s"), "0");
}

#[test]
fn hello_switches_the_protocol_within_a_pipeline() {
    let server = Server::start();
    let read = "XREAD STREAMS s 0";
    let replies = server
        .client()
        .pipeline([read, "HELLO 3", read, "HELLO 2", read]);
    assert_eq!(replies[0], "*-1");
    assert!(matches!(replies[1], Reply::Map(_)));
    assert_eq!(*replies[1].field("proto"), "3");
    assert_eq!(*replies[1].field("version"), r#""8.8.0""#);
    assert_eq!(replies[2], "_");
    assert!(matches!(replies[3], Reply::Array(_)));
    assert_eq!(replies[4], "*-1");
}

#[test]
fn a_password_guards_every_command() {
    let server = Server::start_with(&["--requirepass", "sesame"]);
    for login in [
        "AUTH sesame",
        "AUTH default sesame",
        "HELLO 3 AUTH default sesame",
    ] {
        let mut client = server.client();
        let wrong = client.call(&login.replace("sesame", "barley"));
        assert!(wrong.error().starts_with("WRONGPASS"), "{wrong}");
        assert!(client.call("HELLO 3").error().starts_with("NOAUTH"));
        assert_eq!(client.call("XLEN s"), "-NOAUTH Authentication required.");
        client.run(login);
        assert_eq!(client.call("XLEN s"), "0");
    }
}

#[test]
fn commands_run_while_earlier_replies_are_unread() {
    let server = Server::start();
    let (mut stalled, mut other) = (server.client(), server.client());
    stalled.call_args(&["XADD", "large", "*", "f", &"x".repeat(1 << 20)]);
    (0..30).for_each(|_| stalled.send("XRANGE large - +"));
    for len in 1..=20 {
        stalled.send("XADD s * f v");
        crate::support::wait_until("it is added", || other.run("XLEN s").integer() == len);
    }
}

#[test]
fn commands_behind_a_save_are_answered_after_a_half_close() {
    let server = Server::start();
    let mut client = server.client();
    client.send_raw(b"SAVE\r\nXADD s 1-1 f v\r\n");
    client.socket().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!([client.receive(), client.receive()], ["+OK", "\"1-1\""]);
}
