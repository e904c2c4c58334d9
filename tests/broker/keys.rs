//! Commands on keys and databases, and expiry.

use std::collections::BTreeSet;

use crate::support::{Client, Server, wait_until};

/// Runs each line, and compares its reply with the text beside it.
#[track_caller]
pub fn converse(client: &mut Client, exchanges: &[(&str, &str)]) {
    for &(line, expected) in exchanges {
        assert_eq!(client.call(line), expected, "{line}");
    }
}

#[test]
fn a_scan_meets_each_lasting_key_once_while_others_come_and_go() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(
        (0..300).flat_map(|n| [format!("XADD keep{n} 1 f v"), format!("XADD go{n} 1 f v")]),
    );
    let (mut cursor, mut found) = ("0".to_owned(), Vec::new());
    for round in 0.. {
        let page = client.run(&format!("SCAN {cursor} MATCH keep* COUNT 20 TYPE STREAM"));
        found.extend(page[1].items().iter().map(|key| key.text().to_owned()));
        cursor = page[0].text().to_owned();
        if cursor == "0" {
            break;
        }
        client.pipeline([
            format!("UNLINK go{round} go{}", 299 - round),
            format!("XADD new{round} 1 f v"),
        ]);
    }
    assert_eq!(found.len(), 300);
    assert_eq!(BTreeSet::from_iter(found).len(), 300);
    converse(
        &mut client,
        &[
            ("SCAN 0 COUNT 1000 TYPE hash", r#"["0", []]"#),
            ("SCAN 18446744073709551615", r#"["0", []]"#),
            ("SCAN -1", "-ERR invalid cursor"),
            ("SCAN 0 COUNT 0", "-ERR syntax error"),
            ("KEYS keep29[89]", r#"["keep298", "keep299"]"#),
        ],
    );
}

#[test]
fn renames_swaps_and_expiry_times_survive_a_kill() {
    let mut server = Server::start();
    converse(
        &mut server.client(),
        &[
            ("XADD a 1 f v", r#""1-0""#),
            ("XADD b 1 f v", r#""1-0""#),
            ("PEXPIREAT a 9000000000600", "1"),
            ("EXPIRE b 1000", "1"),
            ("PERSIST b", "1"),
            ("RENAMENX a b", "0"),
            ("RENAMENX a c", "1"),
            ("SWAPDB 3 0", "+OK"),
            ("SWAPDB 0 16", "-ERR DB index is out of range"),
            ("SWAPDB 0 x", "-ERR invalid second DB index"),
        ],
    );
    server.restart();
    converse(
        &mut server.client(),
        &[
            ("DBSIZE", "0"),
            ("SELECT 3", "+OK"),
            ("DBSIZE", "2"),
            ("PEXPIRETIME c", "9000000000600"),
            ("EXPIRETIME c", "9000000001"),
            ("TTL b", "-1"),
            ("PTTL a", "-2"),
        ],
    );
}

#[test]
fn an_expiry_is_set_only_if_its_conditions_hold() {
    let server = Server::start();
    converse(
        &mut server.client(),
        &[
            ("XADD k 1 f v", r#""1-0""#),
            ("EXPIREAT k 9000000000 XX", "0"),
            ("EXPIREAT k 9000000000 GT", "0"),
            ("EXPIREAT k 9000000000 LT", "1"),
            ("EXPIREAT k 9000000001 NX", "0"),
            ("EXPIREAT k 9000000000 GT", "0"),
            ("EXPIREAT k 9000000001 XX GT", "1"),
            (
                "EXPIRE k 1 GT LT",
                "-ERR GT and LT options at the same time are not compatible",
            ),
            ("EXPIRE k x soon", "-ERR Unsupported option soon"),
            (
                "PEXPIRE k 9223372036854775807",
                "-ERR invalid expire time in 'pexpire' command",
            ),
            ("EXPIRE k -1", "1"),
            ("EXISTS k", "0"),
        ],
    );
}

#[test]
fn a_key_expires_untouched_and_stays_gone() {
    let mut server = Server::start();
    let mut client = server.client();
    client.pipeline(["XADD k 1 f v", "PEXPIRE k 20"]);
    wait_until("the key expires", || client.info("expired_keys") == "1");
    server.restart();
    assert_eq!(server.client().run("DBSIZE"), "0");
}
