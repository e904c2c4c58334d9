//! Strings, hashes, sorted sets and lists: what the recorded cases cannot show with one client.

use crate::support::{Client, Reply, Server, wait_until};

/// Sends `line` on a new connection, and returns once it has blocked.
fn block(server: &Server, line: &str) -> Client {
    let (mut control, mut client) = (server.client(), server.client());
    let before = control.info("blocked_clients");
    client.send(line);
    wait_until("the pop blocks", || {
        control.info("blocked_clients") != before
    });
    client
}

#[test]
fn blocked_pops_are_served_in_order_and_see_a_push_whole() {
    let server = Server::start();
    let [mut first, mut second, mut third] =
        ["BRPOP other q 0", "BLPOP q 0", "BLPOP q 0"].map(|line| block(&server, line));
    let mut client = server.client();
    assert_eq!(client.run("RPUSH q a b").integer(), 2);
    assert_eq!(first.receive(), r#"["q", "b"]"#);
    assert_eq!(second.receive(), r#"["q", "a"]"#);
    assert_eq!(client.run("EXISTS q").integer(), 0);
    client.pipeline(["RPUSH draft c", "RENAME draft q"]);
    assert_eq!(third.receive(), r#"["q", "c"]"#);
}

#[test]
fn a_blocked_pop_outlasts_a_key_of_another_type() {
    let server = Server::start();
    let mut waiter = block(&server, "BLPOP q 0");
    let others = ["SET q text", "DEL q", "XADD q * f v", "DEL q", "RPUSH q a"];
    server.client().pipeline(others);
    assert_eq!(waiter.receive(), r#"["q", "a"]"#);
}

#[test]
fn a_blocked_move_feeds_the_next_waiter_and_survives_a_kill() {
    let mut server = Server::start();
    let mut last = block(&server, "BLMOVE taken done LEFT LEFT 0");
    let mut first = block(&server, "BLMOVE jobs taken RIGHT LEFT 0");
    server.client().run("LPUSH jobs a b");
    assert_eq!([first.receive().text(), last.receive().text()], ["a"; 2]);
    server.restart();
    let ranges = ["jobs", "taken", "done"].map(|key| format!("LRANGE {key} 0 -1"));
    let lists = Reply::Array(server.client().pipeline(ranges));
    assert_eq!(lists, r#"[["b"], [], ["a"]]"#);
}

#[test]
fn a_blocked_move_onto_another_type_fails_and_leaves_the_element() {
    let server = Server::start();
    let mut mover = block(&server, "BLMOVE q text LEFT LEFT 0");
    let mut popper = block(&server, "BLPOP q 0");
    server.client().pipeline(["SET text x", "RPUSH q a"]);
    assert!(mover.receive().error().starts_with("WRONGTYPE"));
    assert_eq!(popper.receive(), r#"["q", "a"]"#);
}

#[test]
fn large_values_survive_a_checkpoint_and_the_changes_after_it() {
    let mut server = Server::start();
    let mut client = server.client();
    let text = "x".repeat(1 << 20);
    client.call_args(&["SET", "text", &text]);
    client.pipeline((0..3000).flat_map(|n| {
        let score = n * 7 % 3000;
        [
            format!("HSET h f{n} {n}"),
            format!("ZADD z {score} m{score}"),
            format!("RPUSH l {n}"),
        ]
    }));
    client.run("SAVE");
    client.pipeline([
        "HDEL h f7",
        "ZREMRANGEBYSCORE z 10 (2000",
        "LPOP l 1500",
        "LREM l 0 1600",
    ]);
    server.restart();
    let mut client = server.client();
    assert_eq!(client.run("GET text").text(), text);
    assert_eq!(client.run("HLEN h").integer(), 2999);
    assert_eq!(client.run("HGET h f2999").text(), "2999");
    assert_eq!(client.run("ZRANGE z 9 10"), r#"["m9", "m2000"]"#);
    assert_eq!(client.run("ZCOUNT z 5 2500").integer(), 506);
    assert_eq!(client.run("LRANGE l 99 100"), r#"["1599", "1601"]"#);
}

#[test]
fn an_acknowledgement_and_its_result_survive_a_kill_together() {
    const JOBS: i64 = 2000;
    let mut server = Server::start();
    let mut client = server.client();
    client.pipeline((1..=JOBS).map(|n| format!("XADD jobs {n} f v")));
    client.pipeline([
        "XGROUP CREATE jobs g 0",
        "XREADGROUP GROUP g ana STREAMS jobs >",
    ]);
    let finish = |n| format!("MULTI\r\nXACK jobs g {n}\r\nSET result:{n} done\r\nEXEC\r\n");
    client.send_raw((1..=JOBS).map(finish).collect::<String>().as_bytes());
    let confirmed = 100;
    (0..4 * confirmed).for_each(|_| drop(client.receive()));
    server.restart();
    let mut client = server.client();
    let results = client.run("KEYS result:*").items().len() as i64;
    assert!(results >= confirmed);
    assert_eq!(client.run("XPENDING jobs g")[0].integer(), JOBS - results);
}

#[test]
fn every_type_counts_towards_maxmemory_until_it_is_removed() {
    let server = Server::start_with(&["--maxmemory", "1mb"]);
    let mut client = server.client();
    let large = "x".repeat(2 << 20);
    for (fill, shrink) in [
        (format!("SET k {large}"), "GETDEL k"),
        (format!("HSET k small 1 large {large}"), "HDEL k large"),
        (format!("ZADD k 2 small 1 {large}"), "ZPOPMIN k"),
        (format!("RPUSH k small {large}"), "RPOP k"),
    ] {
        client.run(&fill);
        assert!(client.call("INCR n").error().starts_with("OOM"));
        client.run(shrink);
        client.run("INCR n");
        client.run("DEL k");
    }
}

#[test]
fn set_shows_the_old_value_only_to_a_user_who_may_read_it() {
    let server = Server::start_with(&["--user", "writer on >secret %W~* +@all"]);
    let mut client = server.client();
    client.run("AUTH writer secret");
    client.run("SET k first");
    assert!(
        client
            .call("SET k second GET")
            .error()
            .starts_with("NOPERM")
    );
}
