//! Policies, and what only one of the two servers can hold.

use super::*;

const POLICIES: &str = "XGROUP CREATE s g 0 MKSTREAM; XPOLICY SET s MAX-LEN 9 RETAIN UNACKED; \
    XPOLICY SET s GROUP g ACK-TIMEOUT 1h ORDER-BY who; XADD s 1 who ana; XADD s 2 who ana";

#[test]
fn a_final_run_carries_policies() {
    let mut pair = Pair::new(Server::start(), Server::start());
    script(&mut pair.from, POLICIES);
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(
        output.contains("without its policies, which a run with --final sets"),
        "{output}"
    );
    assert_eq!(pair.to.run("XPOLICY GET s"), "[]");
    pair.copy(&["--final"]);
    for question in ["XPOLICY GET s", "XPOLICY GET s GROUP g"] {
        assert_eq!(pair.to.run(question), pair.from.run(question));
    }
}

#[test]
fn scheduled_messages_and_held_entries_are_listed_as_left_behind() {
    let mut pair = Pair::new(Server::start(), Server::start());
    script(&mut pair.from, POLICIES);
    let more = "XREADGROUP GROUP g c STREAMS s >; XADD s 3 who ben; XSCHEDULE s AFTER 1h f v";
    script(&mut pair.from, more);
    let output = exits_with(1, &mut pair.command(&["--final"]));
    for part in ["1 entries that ORDER-BY holds back", "1 scheduled messages"] {
        assert!(output.contains(part), "{output}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn policies_are_listed_as_left_behind_on_the_way_to_redis() {
    let mut pair = Pair::new(Server::start(), Server::redis(&[]));
    script(&mut pair.from, POLICIES);
    let output = exits_with(1, &mut pair.command(&["--final"]));
    assert!(
        output.contains("without its policies, which the target lacks"),
        "{output}"
    );
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}

#[test]
#[ignore = "needs Redis"]
fn what_millrace_cannot_hold_is_listed() {
    let mut pair = Pair::new(Server::redis(&[]), Server::start());
    script(
        &mut pair.from,
        "SADD tags a; XADD s 1-0 a b; HSET plain a 1; HSET fading a 1; HEXPIRE fading 900 FIELDS 1 a",
    );
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(
        output.contains("\"tags\": keys of type set are not supported"),
        "{output}"
    );
    assert!(
        output.contains("\"fading\": copied without the expiry of its fields"),
        "{output}"
    );
    assert!(output.contains("error: 2 keys"), "{output}");
    assert_eq!(pair.to.run("EXISTS s plain fading"), "3");
}
