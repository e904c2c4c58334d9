//! Servers that want a password or a certificate, or that run out of room.

use super::*;
use crate::support::{Certificates, Port};

#[test]
#[ignore = "needs Redis"]
fn a_read_only_user_is_enough_and_passwords_are_never_printed() {
    let mut pair = Pair::new(
        Server::redis(&[]),
        Server::start_with(&["--requirepass", "hunter2"]),
    );
    script(
        &mut pair.from,
        "XADD s 1-0 a b; XGROUP CREATE s g 0; XREADGROUP GROUP g c STREAMS s >; HSET h a 1;
         ACL SETUSER mover on >hunter@1 ~* +@read +@transaction +select +info +time",
    );
    let from = url(&pair.source).replace("//", "//mover:hunter%401@");
    for (password, code) in [("hunter3", 1), ("hunter2", 0)] {
        let mut command = copy_command(&from, &url(&pair.target), &[]);
        let output = exits_with(code, command.env("MILLRACE_TO_PASSWORD", password));
        assert!(!output.contains("hunter"), "{output}");
        assert_eq!(output.contains("target: WRONGPASS"), code == 1, "{output}");
    }
    pair.to.run("AUTH hunter2");
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}

#[test]
#[ignore = "needs Redis"]
fn a_run_that_filled_the_target_is_completed_later() {
    let mut pair = Pair::new(Server::start(), Server::redis(&[]));
    pair.from
        .pipeline((0..2000).map(|_| format!("XADD s * a {}", "x".repeat(4000))));
    let room = pair.to.info("used_memory").parse::<u64>().unwrap() + 4_000_000;
    pair.to.run(&format!("CONFIG SET maxmemory {room}"));
    let output = exits_with(1, &mut pair.command(&[]));
    assert!(output.contains("\"s\": target: OOM"), "{output}");
    pair.to.run("CONFIG SET maxmemory 0");
    pair.copy(&[]);
}

#[test]
#[ignore = "needs Redis"]
fn tls_needs_a_trusted_server_and_shows_a_client_certificate() {
    let (files, port) = (Certificates::generate(), Port::reserve());
    let port_text = port.number().to_string();
    let flags = [files.flags(), vec!["--tls-port", &port_text]].concat();
    let mut pair = Pair::new(Server::redis(&flags), Server::start());
    fill(&mut pair.from, "s", 3000);
    let (from, to) = (format!("rediss://127.0.0.1:{port_text}"), url(&pair.target));
    let flags = [
        "--from-cert",
        &files.cert,
        "--from-key",
        &files.key,
        "--from-ca",
        &files.ca,
    ];

    let output = exits_with(1, &mut copy_command(&from, &to, &flags[..4]));
    assert!(
        output.contains("source: invalid peer certificate"),
        "{output}"
    );
    exits_with(0, &mut copy_command(&from, &to, &flags));
    assert_same(&contents(&mut pair.to), &contents(&mut pair.from));
}
