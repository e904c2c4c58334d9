//! `millrace copy`.

mod content;
mod left_behind;
mod scenarios;
mod servers;

use std::process::Command;

use crate::support::{Client, Reply, Server, millrace};
use content::{assert_same, contents};

struct Pair {
    source: Server,
    target: Server,
    from: Client,
    to: Client,
}

impl Pair {
    fn new(source: Server, target: Server) -> Self {
        let (from, to) = (source.client(), target.client());
        Self {
            source,
            target,
            from,
            to,
        }
    }

    fn command(&self, flags: &[&str]) -> Command {
        copy_command(&url(&self.source), &url(&self.target), flags)
    }

    /// Copies, and checks that the target then equals a source that was not changed.
    #[track_caller]
    fn copy(&mut self, flags: &[&str]) -> String {
        let before = contents(&mut self.from);
        let output = exits_with(0, &mut self.command(flags));
        assert_eq!(contents(&mut self.from), before);
        assert_eq!(self.from.run("KEYS millrace:*"), "[]");
        assert_same(&contents(&mut self.to), &before);
        output
    }

    /// Copies, and checks that each of `keys` is refused for `reason` and the target unchanged.
    #[track_caller]
    fn refuses(&mut self, keys: &[&str], reason: &str) {
        let before = contents(&mut self.to);
        let output = exits_with(1, &mut self.command(&[]));
        for key in keys {
            assert!(
                output.contains(&format!("\"{key}\": {reason}")),
                "{key}: {output}"
            );
        }
        assert_eq!(contents(&mut self.to), before);
    }
}

fn url(server: &Server) -> String {
    format!("redis://127.0.0.1:{}", server.port())
}

fn copy_command(from: &str, to: &str, flags: &[&str]) -> Command {
    let mut command = millrace();
    command.args(["copy", from, to]).args(flags);
    command
}

#[track_caller]
fn exits_with(code: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// Runs commands separated by semicolons.
#[track_caller]
fn script(client: &mut Client, commands: &str) {
    for command in commands.split(';') {
        client.run(command.trim());
    }
}

/// Adds entries `1-0` to `count-0`.
fn fill(client: &mut Client, key: &str, count: usize) {
    let replies = client.pipeline((1..=count).map(|n| format!("XADD {key} {n}-0 n {n}")));
    assert!(!replies.iter().any(Reply::is_error));
}
