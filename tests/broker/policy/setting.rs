use super::*;

fn shown(client: &mut Client, target: &str) -> String {
    let word = |item: &Reply| {
        if let Reply::Integer(number) = item {
            number.to_string()
        } else {
            item.text().to_owned()
        }
    };
    client
        .run(&format!("XPOLICY GET {target}"))
        .items()
        .iter()
        .map(word)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn bad_options_say_what_to_change_and_change_nothing() {
    let (_server, mut client) = with_group("ack-timeout 30S", 0);
    client.run("XGROUP CREATE back g 0 MKSTREAM");
    client.run("XPOLICY SET back GROUP g MAX-DELIVERIES 1 DEAD-LETTER s");
    for (options, advice) in [
        (
            "GROUP g ACK-TIMEOUT 1s MAX-DELIVERIES 3",
            "needs DEAD-LETTER",
        ),
        ("GROUP g DEAD-LETTER dead", "needs MAX-DELIVERIES"),
        ("GROUP g MAX-DELIVERIES 3 DEAD-LETTER s", "loop"),
        ("GROUP g MAX-DELIVERIES 3 DEAD-LETTER back", "loop"),
        ("GROUP g BACKOFF-MAX 1s", "at least ACK-TIMEOUT"),
        ("GROUP g ACK-TIMEOUT soon", "such as 30s"),
        ("GROUP g ACK-TIMEOUT 9223372036854775807d", "such as 30s"),
        ("GROUP g MAX-LEN 5", "without GROUP"),
        ("MAX-LEN 5 ACK-TIMEOUT 1s", "follow GROUP"),
        ("MAX-LEN 5 RETAIN", "all or unacked"),
        ("GROUP absent ACK-TIMEOUT 1s", "NOGROUP"),
    ] {
        let reply = client.call(&format!("XPOLICY SET s {options}"));
        assert!(reply.error().contains(advice), "{options}: {reply}");
    }
    assert_eq!(shown(&mut client, "s GROUP g"), "ack-timeout 30000");
    assert_eq!(shown(&mut client, "s"), "");
}

#[test]
fn the_file_sets_policies_for_what_is_created_and_a_restart_keeps_them() {
    let flags = "--policy orders:* retain unacked max-bytes 10gb \
                 --policy orders:* group * ack-timeout 30s max-deliveries 5 dead-letter dead:{stream}";
    let mut server = Server::start_with(&flags.split(' ').collect::<Vec<_>>());
    let mut client = server.client();
    client.run("XGROUP CREATE orders:eu g $ MKSTREAM");
    client.run("XADD other * n 1");
    client.run("XPOLICY SET orders:eu GROUP g ACK-TIMEOUT 1m");
    client.run("XPOLICY DEL orders:eu RETAIN");
    assert_eq!(shown(&mut client, "other"), "");

    server.restart_with(&["--policy", "*", "max-len", "1"]);
    let mut client = server.client();
    assert_eq!(shown(&mut client, "orders:eu"), "max-bytes 10737418240");
    assert_eq!(
        shown(&mut client, "orders:eu GROUP g"),
        "ack-timeout 60000 max-deliveries 5 dead-letter dead:orders:eu"
    );
}

#[test]
fn a_bad_policy_line_stops_start_up() {
    let port = crate::support::Port::reserve();
    let home = tempfile::TempDir::new().unwrap();
    let file = home.path().join("millrace.conf");
    for (line, advice) in [
        ("policy * group * max-deliveries 5 dead-letter dead", "loop"),
        ("policy * group * max-deliveries 5", "needs DEAD-LETTER"),
        ("policy * max-lenn 5", "unknown option 'max-lenn'"),
    ] {
        std::fs::write(&file, format!("port {}\n{line}\n", port.number())).unwrap();
        let output = crate::support::millrace()
            .arg(&file)
            .current_dir(&home)
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            message.contains("millrace.conf") && message.contains(advice),
            "{message}"
        );
    }
}

#[test]
fn the_examples_in_the_guide_run() {
    let server = Server::start();
    let mut client = server.client();
    let examples: Vec<_> = include_str!("../../../docs/policies.md")
        .lines()
        .filter_map(|line| line.strip_prefix("> "))
        .collect();
    assert!(examples.len() > 10);
    for line in examples {
        client.run(line);
    }
}

#[test]
fn an_entry_that_a_configured_policy_refuses_creates_no_stream() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("a.conf");
    std::fs::write(&file, "policy s max-bytes 10").unwrap();
    let server = Server::start_with(&[file.to_str().unwrap()]);
    let mut client = server.client();
    for line in ["XADD s * field value", "XSCHEDULE s AT 0 field value"] {
        assert!(client.call(line).error().contains("MAX-BYTES"), "{line}");
        assert_eq!(client.run("EXISTS s").integer(), 0, "{line}");
    }
}
