//! What `/metrics` reports. tests/console checks its form with promtool.

use rustix::process::Signal;

use super::{Site, seconds_ago_ms};
use crate::support::wait_until;

const GROUP: &str = r#"{db="0",stream="s",group="g"}"#;

#[track_caller]
fn value(metrics: &str, name: &str, labels: &str) -> f64 {
    let start = format!("millrace_{name}{labels} ");
    let found = metrics.lines().find_map(|line| line.strip_prefix(&start));
    let found = found.unwrap_or_else(|| panic!("no {start}in {metrics}"));
    found.parse().unwrap()
}

#[test]
fn clients_that_write_together_share_a_sync() {
    let site = Site::start(&[]);
    let mut clients: Vec<_> = (0..50).map(|_| site.server.client()).collect();
    clients
        .iter_mut()
        .for_each(|client| drop(client.run("PING")));
    site.server.signal(Signal::STOP);
    clients
        .iter_mut()
        .for_each(|client| client.send("XADD s * f v"));
    site.server.signal(Signal::CONT);
    assert!(
        clients
            .iter_mut()
            .all(|client| !client.receive().is_error())
    );
    let syncs = value(
        &site.get("/metrics").body,
        "sync_duration_seconds_count",
        "",
    );
    assert!((1.0..=10.0).contains(&syncs), "{syncs} syncs");
}

#[test]
fn streams_and_groups_are_measured_exactly_before_and_after_a_restart() {
    let mut site = Site::start(&[]);
    for age_s in [9000, 7000, 5000, 3000, 1000] {
        site.run(&[&format!("XADD s {}-0 f v", seconds_ago_ms(age_s))]);
    }
    let mut client = site.server.client();
    let third = client.run("XRANGE s - +").items()[2].items()[0].clone();
    site.run(&[
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g c COUNT 2 STREAMS s >",
        &format!("XDEL s {}", third.text()),
        "SELECT 3",
        "XADD s * f v",
    ]);
    let metrics = site.get("/metrics").body;
    assert!(value(&metrics, "sync_duration_seconds_count", "") >= 9.0);
    assert!(value(&metrics, "commit_batch_bytes_sum", "") > 100.0);
    assert!(value(&metrics, "disk_used_bytes", "") > 100.0);
    assert!(value(&metrics, "clients", "") >= 1.0);
    site.run(&["SAVE"]);
    site.server.restart();
    for metrics in [metrics, site.get("/metrics").body] {
        let stream = |name| value(&metrics, name, r#"{db="0",stream="s"}"#);
        assert_eq!(stream("stream_length"), 4.0);
        assert_eq!(stream("stream_entries_added_total"), 5.0);
        assert_eq!(stream("stream_bytes"), 72.0);
        assert_eq!(
            value(&metrics, "stream_length", r#"{db="3",stream="s"}"#),
            1.0
        );
        let group = |name| value(&metrics, name, GROUP);
        assert_eq!((group("group_lag"), group("group_pending")), (2.0, 2.0));
        assert!((3000.0..4000.0).contains(&group("group_oldest_unread_age_seconds")));
        assert!((9000.0..10_000.0).contains(&group("group_oldest_pending_age_seconds")));
        assert!(group("group_longest_idle_seconds") < 1000.0);
    }
}

#[test]
fn what_policies_do_is_counted() {
    let site = Site::start(&[]);
    site.run(&[
        "XGROUP CREATE s g 0 MKSTREAM",
        "XPOLICY SET s MAX-LEN 1",
        "XPOLICY SET s GROUP g ACK-TIMEOUT 1 MAX-DELIVERIES 2 DEAD-LETTER dead",
        "XADD s * f v",
    ]);
    let mut client = site.server.client();
    assert!(client.call("XADD s * f v").is_error());
    wait_until("the entry is dead-lettered", || {
        client.run("XREADGROUP GROUP g c STREAMS s >");
        client.run("XLEN dead").integer() == 1
    });
    let metrics = site.get("/metrics").body;
    assert_eq!(
        value(&metrics, "stream_refused_total", r#"{db="0",stream="s"}"#),
        1.0
    );
    assert_eq!(value(&metrics, "group_redelivered_total", GROUP), 1.0);
    assert_eq!(value(&metrics, "group_dead_lettered_total", GROUP), 1.0);
}

#[test]
fn past_the_limit_the_worst_keep_their_series_and_totals_count_all() {
    let site = Site::start(&["--metrics-limit", "3"]);
    let create = (0..200).map(|n| format!("XGROUP CREATE a{} g{n} 0 MKSTREAM", n / 2));
    site.server.client().pipeline(create);
    site.run(&["XADD s 1-1 f v", "XGROUP CREATE s g 0"]);
    let metrics = site.get("/metrics").body;
    assert_eq!(metrics.matches("millrace_stream_length{").count(), 3);
    assert_eq!(metrics.matches("millrace_group_lag{").count(), 3);
    assert_eq!(value(&metrics, "group_stuck", GROUP), 1.0);
    let totals = ["streams", "omitted_streams", "groups", "omitted_groups"];
    assert_eq!(
        totals.map(|name| value(&metrics, name, "")),
        [101.0, 98.0, 201.0, 198.0]
    );
}

#[test]
fn every_name_gets_a_label_of_its_own() {
    let site = Site::start(&[]);
    let long = "n".repeat(5000);
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let names: [(&[u8], &str); 7] = [
        (b"a\"} 1\n", r#"a\"} 1\\x0a""#),
        (b"\xff", r#"\\xff""#),
        (br"\xff", r#"\\x5cxff""#),
        ("App\\Köln".as_bytes(), r#"App\\Köln""#),
        (b"", "\""),
        (long_a.as_bytes(), &long[..256]),
        (long_b.as_bytes(), &long[..256]),
    ];
    let mut client = site.server.client();
    for (name, _) in names {
        client.call_args(&[b"XADD", name, b"*", b"f", b"v"]);
    }
    let metrics = site.get("/metrics").body;
    let labels: std::collections::HashSet<_> = (metrics.lines())
        .filter_map(|line| line.strip_prefix(r#"millrace_stream_length{db="0",stream=""#))
        .collect();
    assert_eq!(labels.len(), names.len());
    assert!(labels.iter().all(|label| label.len() < 300));
    for (_, start) in names {
        assert!(
            labels.iter().any(|label| label.starts_with(start)),
            "{start} in {labels:?}"
        );
    }
}
