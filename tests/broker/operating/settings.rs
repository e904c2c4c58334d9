//! Where settings come from, and what stops start-up.

use std::fs;

use super::{Scratch, assert_refuses};
use crate::support::{Client, Server, wait_until};

fn setting(client: &mut Client, name: &str) -> String {
    client.run(&format!("CONFIG GET {name}"))[1].text().into()
}

fn connect(scratch: &Scratch) -> Client {
    Client::connect(scratch.port.number()).unwrap()
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let scratch = Scratch::new();
    let file = scratch.write("a.conf", "timeout 901\nmaxclients 91\nslowlog-max-len 11");
    let variables = [
        ("MILLRACE_MAXCLIENTS", "92"),
        ("MILLRACE_SLOWLOG_MAX_LEN", "12"),
    ];
    let _broker = scratch.start(&[&file, "--slowlog-max-len=13"], &variables);
    let mut client = connect(&scratch);
    assert_eq!(setting(&mut client, "timeout"), "901");
    assert_eq!(setting(&mut client, "maxclients"), "92");
    assert_eq!(setting(&mut client, "slowlog-max-len"), "13");
}

#[test]
fn a_file_saved_on_windows_reads_like_any_other_and_includes_others_in_order() {
    let scratch = Scratch::new();
    scratch.write("part-2.conf", "timeout 902");
    scratch.write("part-1.conf", "timeout 901\nmaxclients 91");
    let text = b"\xef\xbb\xbf# caf\xe9\r\n\r\n\tMaxMemory  \"2GB\" \r\ninclude part-*.conf\r\n";
    let _broker = scratch.start(&[&scratch.write("a.conf", text)], &[]);
    let mut client = connect(&scratch);
    assert_eq!(setting(&mut client, "maxmemory"), "2147483648");
    assert_eq!(setting(&mut client, "timeout"), "902");
    assert_eq!(setting(&mut client, "maxclients"), "91");
}

#[test]
fn a_compose_command_for_redis_works_and_logs_what_it_ignored_once() {
    let command = "redis-server --appendonly yes --save 60 1 --save 9 9 --cluster-enabled no";
    let server = Server::start_with(&command.split(' ').collect::<Vec<_>>());
    let log = server.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("save")).collect();
    assert!(matches!(lines[..], [line] if line.ends_with(": appendonly save cluster-enabled")));
}

#[test]
#[ignore = "needs Redis"]
fn every_setting_that_redis_reports_is_accepted() {
    let redis = Server::redis(&[]);
    let reply = redis.client().run("CONFIG GET *");
    let line = |pair: &[crate::support::Reply]| format!("{} {}\n", pair[0].text(), pair[1]);
    let lines = reply.items().chunks(2).map(line);
    // Redis reports "no primary" as an empty value, which it does not accept either.
    let text: String = lines.filter(|line| !line.ends_with("of \"\"\n")).collect();
    let scratch = Scratch::new();
    let server = Server::start_with(&[&scratch.write("redis.conf", text)]);
    assert_eq!(setting(&mut server.client(), "appendfsync"), "everysec");
}

#[test]
fn a_bad_line_stops_start_up_and_is_named() {
    let scratch = Scratch::new();
    for (line, cause) in [
        ("requirepas hunter2", "did you mean requirepass?"),
        ("requirepass hunter2 hunter2", "quote a value"),
        ("requirepass \"hunter2", "unbalanced quotes"),
        ("port 65536", "between 0 and 65535"),
        ("timeout 5 # seconds", "a comment needs a line of its own"),
        ("appendfsync sometimes", "everysec, always, no"),
        ("segment-size 1", "between 4096 and 1073741824"),
        ("databases 17", "between 1 and 16"),
        ("bind 127.0.0.1.1", "not an IP address"),
        ("dir", "needs a value"),
        ("replicaof 127.0.0.1 1", "no replication"),
        ("rename-command FLUSHALL \"\"", "user line"),
        ("notify-keyspace-events KEA", "no keyspace events"),
        ("include missing.conf", "cannot read missing.conf"),
        ("include a.conf", "without end"),
        ("# old Mac\rrequirepass hunter2", "line ends"),
        ("user app on hunter2", "rule 2 of app: not a rule"),
        ("user app on >hunter2 -flushal", "no command \"flushal\""),
    ] {
        scratch.write("a.conf", format!("# Comment\n\n{line}\n"));
        let mut command = scratch.millrace(&["a.conf"]);
        let error = assert_refuses(&mut command, &["a.conf, line 3: ", cause]);
        assert!(!error.contains("hunter2"), "{error}");
        assert!(!fs::exists(scratch.path("data")).unwrap(), "{line}");
    }
}

#[test]
fn a_bad_flag_or_variable_stops_start_up_and_is_named() {
    let scratch = Scratch::new();
    let parts = ["command line: prot", "did you mean port?"];
    assert_refuses(&mut scratch.millrace(&["--prot", "1"]), &parts);
    for variable in ["MILLRACE_TIMEOUT", "MILLRACE_REQUIRE_PASS"] {
        assert_refuses(scratch.millrace(&[]).env(variable, "x"), &[variable]);
    }
}

#[test]
fn variables_from_kubernetes_and_empty_ones_change_nothing() {
    let scratch = Scratch::new();
    let variables = [
        ("MILLRACE_PORT", "tcp://127.0.0.1:1"),
        ("MILLRACE_SERVICE_PORT", "1"),
        ("MILLRACE_REQUIREPASS", ""),
    ];
    let _broker = scratch.start(&[&scratch.write("a.conf", "requirepass x")], &variables);
    assert!(connect(&scratch).call("PING").error().starts_with("NOAUTH"));
}

#[test]
fn a_password_can_come_from_a_file_and_is_never_shown() {
    let scratch = Scratch::new();
    let file = scratch.write("password", "hunter 2\r\n");
    let server = Server::start_with(&["--requirepass-file", &file, "--loglevel", "debug"]);
    let mut client = server.client();
    client.run("AUTH 'hunter 2'");
    let mut monitor = server.client();
    monitor.run("AUTH 'hunter 2'");
    client.run("CONFIG SET slowlog-log-slower-than 0");
    monitor.run("MONITOR");
    client.run("AUTH default 'hunter 2'");
    client.run("HELLO 2 AUTH default 'hunter 2'");
    client.run("ECHO end");
    let mut shown = String::new();
    while !shown.contains("ECHO") {
        shown += &monitor.receive().to_string();
    }
    for line in ["CONFIG GET *", "ACL LIST", "SLOWLOG GET"] {
        shown += &client.run(line).to_string();
    }
    assert!(!(shown + &server.log()).contains("hunter"));

    let empty = ["--requirepass-file", &scratch.write("empty", "\n")];
    assert_refuses(&mut scratch.millrace(&empty), &["must hold the password"]);
}

#[test]
fn the_log_can_be_json_in_a_file_that_is_rotated() {
    let scratch = Scratch::new();
    let (log, rotated) = (scratch.path("log"), scratch.path("log.1"));
    let mut server = Server::start_with(&["--log-format", "json", "--logfile", &log]);
    wait_until("start-up is logged", || {
        fs::metadata(&log).unwrap().len() > 0
    });
    fs::rename(&log, &rotated).unwrap();
    server.terminate();
    for file in [rotated, log] {
        for line in fs::read_to_string(file).unwrap().lines() {
            let event: serde_json::Value = serde_json::from_str(line).unwrap();
            assert!(event["level"].is_string() && event["message"].is_string());
        }
    }
    assert_eq!(server.log(), "");
}
