//! Clients that are not on loopback. The broker runs in a network namespace of its own, so no test
//! opens a port to the real network.

use std::process::Command;

use super::{Process, Scratch, printed, redis_cli_path};
use crate::support::{millrace, wait_until};

const OUTSIDE: &str = "192.0.2.1";

struct Isolated {
    broker: Process,
    scratch: Scratch,
}

impl Isolated {
    fn start(flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let script = format!("ip link set lo up && ip addr add {OUTSIDE} dev lo && exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "sh", "-c", &script, "sh"]);
        command.arg(millrace().get_program()).args(flags);
        command.args(["--bind", "*", "--port", &scratch.port.number().to_string()]);
        let mut broker = Process::spawn(command.current_dir(&scratch.folder));
        wait_until("the broker listens", || {
            assert!(!broker.has_exited(), "{}", broker.errors());
            broker.errors().contains("ready for clients")
        });
        Self { broker, scratch }
    }

    /// The start of a command line that runs in the broker's namespace.
    fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target"]);
        command.arg(self.broker.child.id().to_string());
        command
    }

    fn http_get(&self, host: &str, path: &str) -> String {
        let request = format!("GET {path} HTTP/1.0\\r\\nHost: {host}\\r\\n\\r\\n");
        let script = format!("exec 3<>/dev/tcp/{host}/8080; printf '{request}' >&3; cat <&3");
        printed(self.enter().args(["bash", "-c", &script]))
    }

    fn redis_cli(&self, host: &str, arguments: &[&str]) -> String {
        let port = self.scratch.port.number();
        let mut command = self.enter();
        command.arg(redis_cli_path());
        command.args(["--no-auth-warning", "-h", host, "-p", &port.to_string()]);
        printed(command.args(arguments))
    }
}

#[test]
#[ignore = "needs Redis, iproute2 and root"]
fn with_no_password_outsiders_are_told_how_to_set_one() {
    let broker = Isolated::start(&[]);
    let refusal = broker.redis_cli(OUTSIDE, &["XADD", "s", "*", "f", "v"]);
    assert!(refusal.starts_with("DENIED"), "{refusal}");
    assert!(refusal.contains("--requirepass") && refusal.contains("MILLRACE_REQUIREPASS"));
    assert_eq!(broker.redis_cli("127.0.0.1", &["XLEN", "s"]), "0");
}

#[test]
#[ignore = "needs Redis, iproute2 and root"]
fn a_password_or_turning_protected_mode_off_lets_outsiders_in() {
    let broker = Isolated::start(&["--requirepass", "secret"]);
    assert!(broker.redis_cli(OUTSIDE, &["PING"]).starts_with("NOAUTH"));
    assert_eq!(broker.redis_cli(OUTSIDE, &["-a", "secret", "PING"]), "PONG");
    let broker = Isolated::start(&["--protected-mode", "no"]);
    assert_eq!(broker.redis_cli(OUTSIDE, &["PING"]), "PONG");
}

#[test]
#[ignore = "needs iproute2 and root"]
fn over_http_outsiders_get_only_the_health_check() {
    let broker = Isolated::start(&["--http-port", "8080"]);
    let refusal = broker.http_get(OUTSIDE, "/metrics");
    assert!(
        refusal.contains(" 403 ") && refusal.contains("--requirepass"),
        "{refusal}"
    );
    assert!(broker.http_get(OUTSIDE, "/healthz").ends_with("ok"));
    assert!(broker.http_get("127.0.0.1", "/metrics").contains(" 200 "));
    let broker = Isolated::start(&["--http-port", "8080", "--protected-mode", "no"]);
    assert!(broker.http_get(OUTSIDE, "/metrics").contains(" 200 "));
}
