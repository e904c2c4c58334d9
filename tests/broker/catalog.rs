//! COMMAND, and the list of commands in the manual.

use std::fmt::Write;
use std::{env, fs};

use crate::keys::converse;
use crate::support::{Reply, Server};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const MARKER: &str = "<!-- The rest comes from the command table: UPDATE_DOCS=1 cargo test --test broker catalog -->\n";

fn pairs(map: &Reply) -> &[(Reply, Reply)] {
    match map {
        Reply::Map(pairs) => pairs,
        _ => panic!("expected a map, got {map}"),
    }
}

fn optional<'a>(map: &'a Reply, name: &str) -> Option<&'a Reply> {
    pairs(map)
        .iter()
        .find(|(key, _)| key.text() == name)
        .map(|(_, value)| value)
}

/// The arguments of a command or of a block, written back as a manual gives them.
fn arguments(docs: &Reply) -> Vec<String> {
    let arguments = optional(docs, "arguments").map_or(&[][..], Reply::items);
    arguments.iter().map(argument).collect()
}

fn argument(docs: &Reply) -> String {
    let flags = optional(docs, "flags").map_or(&[][..], Reply::items);
    let has = |name| flags.iter().any(|flag| flag.text() == name);
    let token = optional(docs, "token").map_or("", Reply::text);
    let mut text = match docs.field("type").text() {
        "pure-token" => String::new(),
        "block" => arguments(docs).join(" "),
        "oneof" if has("optional") && token.is_empty() => arguments(docs).join(" | "),
        "oneof" => format!("<{}>", arguments(docs).join(" | ")),
        _ => docs.field("name").text().to_owned(),
    };
    if has("multiple") {
        text = format!("{text} [{text} ...]");
    }
    text = format!("{token} {text}").trim().to_owned();
    if has("optional") {
        format!("[{text}]")
    } else {
        text
    }
}

fn write_rows(manual: &mut String, name: &Reply, docs: &Reply) {
    let subcommands = optional(docs, "subcommands").map_or(&[][..], pairs);
    let summary = docs.field("summary").text();
    if subcommands.is_empty() || !summary.is_empty() {
        let name = name.text().to_uppercase().replace('|', " ");
        let usage = [vec![name], arguments(docs)].concat().join(" ");
        writeln!(manual, "| `{}` | {summary} |", usage.replace('|', "\\|")).unwrap();
    }
    for (name, docs) in subcommands {
        write_rows(manual, name, docs);
    }
}

#[test]
fn the_manual_lists_every_command() {
    let server = Server::start();
    let mut client = server.client();
    client.run("HELLO 3");
    let all = client.run("COMMAND DOCS");
    let stored = fs::read_to_string(MANUAL).unwrap();
    let mut manual = format!("{}{MARKER}", stored.split_once(MARKER).unwrap().0);
    let mut groups = Vec::new();
    for (_, docs) in pairs(&all) {
        let group = docs.field("group").text();
        groups.extend((!groups.contains(&group)).then_some(group));
    }
    for group in groups {
        let title = match group {
            "generic" => "Keys".to_owned(),
            "pubsub" => "Pub/Sub".to_owned(),
            _ => group[..1].to_uppercase() + &group[1..].replace('-', " "),
        };
        write!(
            manual,
            "\n## {title}\n\n| Command | What it does |\n| --- | --- |\n"
        )
        .unwrap();
        let members = pairs(&all)
            .iter()
            .filter(|(_, docs)| docs.field("group").text() == group);
        members.for_each(|(name, docs)| write_rows(&mut manual, name, docs));
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(MANUAL, manual).unwrap();
    } else {
        assert!(
            stored == manual,
            "docs/commands.md is stale: run this test with UPDATE_DOCS=1"
        );
    }
}

#[test]
fn docs_give_tokens_choices_and_repeats_as_a_tree() {
    let server = Server::start();
    let mut client = server.client();
    client.run("HELLO 3");
    let docs = client.run("COMMAND DOCS xread nonesuch XGROUP|Create");
    let xread = docs.field("xread").field("arguments");
    assert_eq!(
        xread[0],
        r#"{"name": "count", "type": "string", "token": "COUNT", "flags": ~[+optional], "display_text": "count"}"#
    );
    assert_eq!(
        xread[2],
        r#"{"name": "key", "type": "key", "token": "STREAMS", "flags": ~[+multiple], "display_text": "key"}"#
    );
    assert_eq!(
        arguments(docs.field("xgroup|create")),
        [
            "key",
            "group",
            "<id | $>",
            "[MKSTREAM]",
            "[ENTRIESREAD entries-read]"
        ]
    );
}

#[test]
fn command_describes_flags_and_finds_keys() {
    let server = Server::start();
    let mut client = server.client();
    let xadd = client.run("COMMAND INFO xadd");
    assert_eq!(
        format!("{:?}", &xadd[0].items()[..7]),
        r#"["xadd", -5, [+write, +denyoom, +fast], 1, 1, 1, [+@write, +@stream, +@fast]]"#
    );
    let rename = client.run("COMMAND INFO rename");
    assert_eq!(format!("{:?}", &rename[0].items()[3..6]), "[1, 2, 1]");
    assert_eq!(
        client.run("COMMAND").items().len() as i64,
        client.run("COMMAND COUNT").integer()
    );
    converse(
        &mut client,
        &[
            ("COMMAND INFO nonesuch", "[$-1]"),
            (
                "COMMAND LIST FILTERBY PATTERN XREAD*",
                r#"["xread", "xreadgroup"]"#,
            ),
            (
                "COMMAND GETKEYS XREAD COUNT 1 STREAMS a b 0 0",
                r#"["a", "b"]"#,
            ),
            ("COMMAND GETKEYS XGROUP DESTROY k g", r#"["k"]"#),
            (
                "COMMAND GETKEYS XREAD a b c",
                "-ERR Invalid arguments specified for command",
            ),
            (
                "COMMAND GETKEYS XADD k",
                "-ERR Invalid number of arguments specified for command",
            ),
            (
                "COMMAND GETKEYS PING",
                "-ERR The command has no key arguments",
            ),
        ],
    );
}

#[test]
#[ignore = "needs Redis 8.8"]
fn scripts_and_pubsub_have_the_flags_and_categories_that_they_have_in_redis() {
    // These are about states and feeds that Millrace lacks.
    const ABSENT: [&str; 3] = ["loading", "stale", "skip_monitor"];
    let servers = [Server::redis(&[]), Server::start()];
    let mut clients = servers.each_ref().map(Server::client);
    let names = "eval eval_ro evalsha evalsha_ro script|load script|exists script|flush publish \
        subscribe psubscribe unsubscribe punsubscribe pubsub|channels pubsub|numsub pubsub|numpat";
    for name in names.split_whitespace() {
        let [expected, actual] = clients.each_mut().map(|client| {
            let info = client.run(&format!("COMMAND INFO {name}"));
            let mut labels = [info[0][2].items(), info[0][6].items()].concat();
            labels.retain(|label| !ABSENT.contains(&label.text()));
            labels.sort();
            (info[0][1].integer(), labels)
        });
        assert_eq!(actual, expected, "{name}");
    }
}
