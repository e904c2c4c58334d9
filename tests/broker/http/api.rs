//! The answers from which the console draws its pages.

use serde_json::{Value, json};

use super::{Site, seconds_ago_ms};

fn column<'a>(page: &'a Value, name: &str) -> Vec<&'a str> {
    let rows = page["rows"].as_array().unwrap().iter();
    rows.map(|row| row[name].as_str().unwrap()).collect()
}

#[test]
fn each_kind_of_trouble_is_named_and_the_worst_comes_first() {
    let site = Site::start(&[]);
    for stream in [
        "abandoned",
        "crashed",
        "fine",
        "given-back",
        "patient",
        "poisoned",
        "slow",
    ] {
        site.run(&[
            &format!("XADD {stream} 1-1 f v"),
            &format!("XGROUP CREATE {stream} g 0"),
        ]);
        if stream != "abandoned" {
            site.run(&[&format!("XREADGROUP GROUP g c STREAMS {stream} >")]);
        }
    }
    site.run(&[
        "XCLAIM crashed g c 0 1-1 IDLE 600000",
        "XACK fine g 1-1",
        "XNACK given-back g FAIL IDS 1 1-1",
        "XPOLICY SET patient GROUP g ACK-TIMEOUT 1h",
        "XCLAIM patient g c 0 1-1 IDLE 600000",
        "XCLAIM poisoned g c 0 1-1 RETRYCOUNT 9",
        "XADD poisoned * f v",
        &format!("XADD slow {}-0 f v", seconds_ago_ms(11)),
    ]);
    let streams = &site.json("/api/streams")["streams"];
    let rows = streams["rows"].as_array().unwrap().iter();
    let verdicts = rows.map(|row| json!([row["name"], row["worst"]["figures"]["problem"]["kind"]]));
    let expected = json!([
        ["poisoned", "poison"],
        ["abandoned", "unattended"],
        ["crashed", "unacknowledged"],
        ["given-back", "unclaimed"],
        ["slow", "slow"],
        ["fine", null],
        ["patient", null],
    ]);
    assert_eq!(verdicts.collect::<Value>(), expected);
    let found = site.json("/api/streams?only=trouble&search=ON");
    assert_eq!(column(&found["streams"], "name"), ["poisoned", "abandoned"]);
}

#[test]
fn pages_of_messages_and_pending_entries_leave_nothing_out() {
    let site = Site::start(&["--segment-size", "4kb"]);
    let ids: Vec<_> = (1..=120).map(|n| format!("{n}-1")).collect();
    for id in &ids {
        site.run(&[&format!("XADD s {id} f {}", "v".repeat(100))]);
    }
    site.run(&[
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g c STREAMS s >",
        "XDEL s 60-1",
    ]);
    let follow = |path: &str, link: &str| {
        let (mut seen, mut from) = (Vec::new(), Some(String::new()));
        while let Some(id) = from {
            let page = site.json(&format!("{path}&from={id}"));
            seen.extend(column(&page, "id").into_iter().map(String::from));
            from = page[link].as_str().map(String::from);
        }
        seen
    };
    assert_eq!(follow("/api/pending?stream=s&group=g", "next"), ids);
    let live: Vec<_> = ids.into_iter().rev().filter(|id| id != "60-1").collect();
    assert_eq!(follow("/api/messages?stream=s", "older"), live);

    let page = site.json("/api/messages?stream=s&from=50");
    assert_eq!(column(&page, "id")[0], "50-1");
    assert_eq!([&page["newer"], &page["oldest"]], ["76-1", "25-1"]);
    assert_eq!(
        site.json("/api/messages?stream=s&from=0-0")["rows"],
        json!([])
    );
    assert_eq!(site.json("/api/streams?offset=999")["streams"]["offset"], 0);
    for (query, status) in [
        ("stream=s&from=x", 400),
        ("db=x&stream=s", 400),
        ("db=16&stream=s", 404),
    ] {
        assert_eq!(site.get(&format!("/api/messages?{query}")).status, status);
    }
}

#[test]
fn large_and_binary_messages_are_cut_to_size() {
    let site = Site::start(&[]);
    let large = "€".repeat(1 << 20);
    let mut words: Vec<&[u8]> = vec![b"XADD", b"\xff", b"*", b"raw", b"\x00\xfe"];
    words.extend([b"text", large.as_bytes()]);
    words.extend([b"f", b"v"].repeat(150).into_iter().map(|word| &word[..]));
    site.server.client().call_args(&words);
    let page = site.json("/api/messages?stream=%5Cxff");
    let (row, fields) = (&page["rows"][0], &page["rows"][0]["fields"]);
    assert_eq!(fields[0]["content"], "00fe");
    assert_eq!(
        [&fields[0]["is_binary"], &fields[1]["is_binary"]],
        [true, false]
    );
    assert_eq!(fields[1]["content"], "€".repeat(10_922));
    assert_eq!(fields[1]["bytes"], 3 << 20);
    assert_eq!(row["more_fields"], 52);
}
