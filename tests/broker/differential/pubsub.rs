//! Pub/Sub, which needs several connections, and gives them more than one reply to a command.
//!
//! After each step every client sends a PING, and all that it hears before the answer is compared.

use super::dice::Dice;
use crate::support::{Client, Reply, Server, encode, split};

const CLIENTS: usize = 3;
const STEPS_PER_SEED: usize = 500;
const MARKER: &str = "end-of-step";

/// `CHANNEL` and `PATTERN` stand for names, and `TEXT` for a message unlike any other.
const COMMANDS: [&str; 12] = [
    "SUBSCRIBE CHANNEL [CHANNEL CHANNEL]",
    "PSUBSCRIBE PATTERN [PATTERN]",
    "<UNSUBSCRIBE CHANNEL [CHANNEL]|PUNSUBSCRIBE PATTERN [PATTERN]>",
    "PUBLISH CHANNEL TEXT",
    "PUBLISH CHANNEL TEXT",
    "PUBLISH CHANNEL TEXT",
    r#"EVAL "return redis.call('publish', unpack(ARGV))" 0 CHANNEL TEXT"#,
    "PUBSUB NUMSUB [CHANNEL] [CHANNEL CHANNEL]",
    "PUBSUB <NUMPAT|NUMPAT x|NOTHING>",
    "<PING|PING {value}|ECHO {value}|INCR n|XLEN s>",
    "<SUBSCRIBE|PSUBSCRIBE|PUBLISH CHANNEL|PUBLISH CHANNEL a b|PUBSUB|NOTHING>",
    "SELECT <0|1>",
];
/// Their replies are in no fixed order, which is only made up for outside a transaction.
const UNORDERED: &str = "<UNSUBSCRIBE|PUNSUBSCRIBE|PUBSUB CHANNELS [PATTERN]>";
const CHANNELS: [&str; 6] = ["a", "ab", "b", "a*", "''", r#""A\x00\r\n""#];
const PATTERNS: [&str; 8] = ["*", "a*", "?", "a", "[ab]", "[^a]*", r"'a\*'", "''"];

pub fn compare(seed: u64) -> usize {
    let servers = [Server::redis(&[]), Server::start()];
    let mut clients = servers
        .each_ref()
        .map(|s| [(); CLIENTS].map(|()| s.client()));
    let (mut dice, mut history) = (Dice::new(seed), Vec::new());
    for _ in 0..STEPS_PER_SEED {
        let (actor, lines) = (dice.index(CLIENTS), step(&mut dice, history.len()));
        history.extend(lines.iter().map(|line| format!("client {actor}: {line}")));
        for listener in (actor..actor + CLIENTS).map(|index| index % CLIENTS) {
            let lines = if listener == actor { &lines[..] } else { &[] };
            let [expected, actual] = clients.each_mut().map(|c| hear(&mut c[listener], lines));
            assert!(
                actual == expected,
                "seed {seed}:\n\n{}\n\nclient {listener} of\nRedis:    {expected:?}\nMillrace: {actual:?}",
                history.join("\n")
            );
        }
    }
    history.len()
}

fn step(dice: &mut Dice, number: usize) -> Vec<String> {
    let mut templates: Vec<_> = (0..dice.number(1..=3))
        .map(|_| dice.pick(&COMMANDS))
        .collect();
    match dice.number(0..=19) {
        0..3 => templates = [&["MULTI"], &templates[..], &["<EXEC|EXEC|DISCARD>"]].concat(),
        3..8 => templates = vec![UNORDERED],
        8 | 9 => templates = vec!["<RESET|HELLO 2|HELLO 3|HELLO 3>"],
        _ => {}
    }
    let line = |(index, template)| {
        let line = dice.fill(template);
        let words = line.split(' ').map(|word| match word {
            "CHANNEL" => dice.pick(&CHANNELS).into(),
            "PATTERN" => dice.pick(&PATTERNS).into(),
            "TEXT" => format!("m{}", number + index),
            other => other.to_owned(),
        });
        words.collect::<Vec<_>>().join(" ")
    };
    templates.into_iter().enumerate().map(line).collect()
}

/// Sends the lines, and returns all that the client gets up to the answer to a PING after them.
fn hear(client: &mut Client, lines: &[String]) -> Vec<Reply> {
    let requests = lines.iter().map(|line| encode(&split(line)));
    let requests: Vec<_> = requests.chain([encode(&["PING", MARKER])]).collect();
    client.send_raw(&requests.concat());
    let mut heard = Vec::new();
    while !heard
        .last()
        .is_some_and(|last: &Reply| last.to_string().contains(MARKER))
    {
        heard.push(client.receive());
    }
    if let [line] = lines {
        settle_order(line, &mut heard);
    }
    // The patterns that match one message come in any order.
    let is_same_message = |a: &Reply, b: &Reply| match (parts(a), parts(b)) {
        ([kind, _, _, a], [_, _, _, b]) => *kind == Reply::bulk("pmessage") && a == b,
        _ => false,
    };
    heard.chunk_by_mut(is_same_message).for_each(<[_]>::sort);
    heard
}

fn parts(reply: &Reply) -> &[Reply] {
    match reply {
        Reply::Array(parts) | Reply::Push(parts) => parts,
        _ => &[],
    }
}

fn settle_order(line: &str, heard: &mut [Reply]) {
    match heard {
        [reply, _] if line.starts_with("HELLO") && !reply.is_error() => {
            *reply = reply.field("proto").clone();
        }
        [Reply::Array(names), _] if line.starts_with("PUBSUB CHANNELS") => names.sort(),
        [confirmations @ .., _] if line.ends_with("UNSUBSCRIBE") => {
            let mut names: Vec<_> = confirmations.iter().map(|c| parts(c)[1].clone()).collect();
            names.sort();
            for (confirmation, name) in confirmations.iter_mut().zip(names) {
                if let Reply::Array(parts) | Reply::Push(parts) = confirmation {
                    parts[1] = name;
                }
            }
        }
        _ => {}
    }
}
