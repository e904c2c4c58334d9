//! What a copy has to match.

use std::collections::BTreeMap;

use crate::support::{Client, Reply, split};

/// All that a client can learn about a key, with the moments apart from what must match exactly.
#[derive(Debug, Default, PartialEq)]
pub struct Content {
    facts: Vec<Reply>,
    moments_ms: Vec<i64>,
}

pub fn contents(client: &mut Client) -> BTreeMap<Reply, Content> {
    let keys = client.run("KEYS *").items().to_vec();
    let keys = keys
        .into_iter()
        .filter(|key| !key.bytes().starts_with(b"millrace:copy:"));
    keys.map(|key| (key.clone(), content(client, key.bytes())))
        .collect()
}

fn content(client: &mut Client, key: &[u8]) -> Content {
    let mut ask = |before: &str, after: &str| {
        client.call_args(&[split(before), vec![key.to_vec()], split(after)].concat())
    };
    let kind = ask("TYPE", "");
    let mut content = Content::default();
    content.moments_ms.push(ask("PEXPIRETIME", "").integer());
    match kind.text() {
        "stream" => describe_stream(&ask("XINFO STREAM", "FULL COUNT 0"), &mut content),
        "string" => content.facts.push(ask("GET", "")),
        "list" => content.facts.push(ask("LRANGE", "0 -1")),
        "zset" => content.facts.push(ask("ZRANGE", "0 -1 WITHSCORES")),
        _ => {
            let hash = ask("HGETALL", "");
            content.facts.extend(
                hash.items()
                    .chunks(2)
                    .map(|pair| Reply::Array(pair.to_vec())),
            );
            content.facts.sort();
        }
    }
    content.facts.push(kind);
    content
}

fn describe_stream(stream: &Reply, content: &mut Content) {
    let fields = |reply: &Reply, names: &str| {
        Reply::Array(
            names
                .split(' ')
                .map(|name| reply.field(name).clone())
                .collect(),
        )
    };
    let state =
        "length last-generated-id max-deleted-entry-id entries-added idmp-duration idmp-maxsize";
    content.facts.push(fields(stream, state));
    content
        .facts
        .extend_from_slice(stream.field("entries").items());
    for group in stream.field("groups").items() {
        content.facts.push(fields(
            group,
            "name last-delivered-id entries-read nacked-count",
        ));
        for pending in group.field("pending").items() {
            content
                .facts
                .push(Reply::Array([0, 1, 3].map(|n| pending[n].clone()).into()));
            content.moments_ms.push(pending[2].integer());
        }
        let consumers = group.field("consumers").items().iter();
        content
            .facts
            .extend(consumers.map(|consumer| fields(consumer, "name pel-count")));
    }
}

#[track_caller]
pub fn assert_same(copy: &BTreeMap<Reply, Content>, original: &BTreeMap<Reply, Content>) {
    assert_eq!(Vec::from_iter(copy.keys()), Vec::from_iter(original.keys()));
    for ((key, copy), original) in copy.iter().zip(original.values()) {
        for (copy, original) in copy.facts.iter().zip(&original.facts) {
            assert_eq!(copy, original, "in {key}");
        }
        assert_eq!(copy.facts.len(), original.facts.len(), "in {key}");
        for (copy, original) in copy.moments_ms.iter().zip(&original.moments_ms) {
            assert!(
                copy.abs_diff(*original) <= 1000,
                "{copy} for {original} in {key}"
            );
        }
    }
}
