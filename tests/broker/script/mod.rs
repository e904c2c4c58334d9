//! Scripts of commands that run on both Millrace and Redis: the cases, and the random ones.
//!
//! A script has one shell-quoted command a line, `#` comments, and these directives:
//!
//! - `@with NAME VALUE` starts both servers with that setting.
//! - `@sleep MS` waits.
//! - `@restart` kills Millrace and starts it again. Redis keeps running; its client reconnects.

mod normalize;

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use crate::support::{Client, Reply, Server, encode, join, split};
use normalize::Normalizer;
pub use normalize::visit_fields;

/// Commands in flight at once: enough to be quick, few enough for background work to interleave.
const PIPELINE_DEPTH: usize = 64;

/// Flags that make Millrace seal, checkpoint and compact all the time.
pub const TINY_SEGMENTS: &[&str] = &["--segment-size", "4kb"];

/// The end of a Lua script that runs its arguments as a command, and returns the reply.
pub const FORWARD: &str = "(unpack(ARGV))";

#[derive(Clone)]
pub struct Command(pub Vec<Vec<u8>>);

impl Command {
    pub fn parse(line: &str) -> Self {
        Self(split(line))
    }

    /// The word at `index` in upper case; empty if there is none.
    pub fn keyword(&self, index: usize) -> String {
        let word = self.0.get(index).map_or(&[][..], Vec::as_slice);
        String::from_utf8_lossy(word).to_ascii_uppercase()
    }

    /// The command whose reply this one gets.
    fn answered(&self) -> Self {
        match &self.0[..] {
            [_, source, _, words @ ..] if source.ends_with(FORWARD.as_bytes()) => {
                Self(words.into())
            }
            _ => self.clone(),
        }
    }

    pub fn has(&self, keyword: &str) -> bool {
        (self.0.iter()).any(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
    }
}

#[derive(Clone)]
pub enum Line {
    Command(Command),
    With(String, String),
    Sleep(u64),
    Restart,
}

impl Line {
    pub fn parse(line: &str) -> Self {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["@with", name, value] => Self::With(name.into(), value.into()),
            ["@sleep", ms] => Self::Sleep(ms.parse().expect("milliseconds")),
            ["@restart"] => Self::Restart,
            _ => Self::Command(Command::parse(line)),
        }
    }

    fn command(&self) -> Option<&Command> {
        match self {
            Self::Command(command) => Some(command),
            _ => None,
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Command(command) => f.write_str(&join(&command.0)),
            Self::With(name, value) => write!(f, "@with {name} {value}"),
            Self::Sleep(ms) => write!(f, "@sleep {ms}"),
            Self::Restart => f.write_str("@restart"),
        }
    }
}

pub struct Script(pub Vec<Line>);

/// What each line of a script gave, normalized. A directive gives nothing unless it went wrong.
pub type Outcomes = Vec<Option<Reply>>;

impl Script {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(lines.map(Line::parse).collect())
    }

    /// What Millrace should answer: Redis's replies, with the documented differences applied.
    pub fn run_on_redis(&self) -> Outcomes {
        // Millrace's blocks have no byte limit. A high `hz` makes short timeouts end promptly.
        let flags = ["--stream-node-max-bytes", "0", "--hz", "500"];
        let server = self.start(Server::redis, &flags);
        self.run(server, Normalizer::for_redis, |_| None)
    }

    pub fn run_on_millrace(&self, flags: &[&str]) -> Outcomes {
        let server = self.start(Server::start_with, flags);
        self.run(server, Normalizer::default, restart_unchanged)
    }

    fn start(&self, start: fn(&[&str]) -> Server, flags: &[&str]) -> Server {
        let mut settings = Vec::new();
        for line in &self.0 {
            if let Line::With(name, value) = line {
                settings.extend([format!("--{name}"), value.clone()]);
            }
        }
        let settings: Vec<_> = settings.iter().map(String::as_str).collect();
        start(&[flags, &settings].concat())
    }

    fn run(
        &self,
        mut server: Server,
        new_normalizer: fn() -> Normalizer,
        restart: fn(&mut Server) -> Option<Reply>,
    ) -> Outcomes {
        let (mut client, mut normalizer) = (server.client(), new_normalizer());
        let mut outcomes = Vec::new();
        while let Some(line) = self.0.get(outcomes.len()) {
            match line {
                Line::With(..) => outcomes.push(None),
                Line::Sleep(ms) => {
                    sleep(Duration::from_millis(*ms));
                    outcomes.push(None);
                }
                Line::Restart => {
                    outcomes.push(restart(&mut server));
                    let Ok(reconnected) = Client::connect(server.port()) else {
                        break;
                    };
                    (client, normalizer) = (reconnected, new_normalizer());
                }
                Line::Command(_) => {
                    let batch = self.0[outcomes.len()..].iter().map_while(Line::command);
                    let requests = normalizer.requests(batch.take(PIPELINE_DEPTH));
                    let bytes: Vec<_> = requests.iter().map(|r| encode(&r.command.0)).collect();
                    client.send_raw(&bytes.concat());
                    for request in requests {
                        let Ok(reply) = client.try_receive() else {
                            outcomes.push(Some(failure("no reply", &server)));
                            return outcomes;
                        };
                        outcomes.extend(normalizer.apply(request, reply).map(Some));
                    }
                }
            }
        }
        outcomes
    }

    /// The script with each outcome under its line.
    pub fn transcript(&self, outcomes: &Outcomes) -> String {
        let lines = self.0.iter().zip(outcomes);
        let lines = lines.map(|(line, outcome)| match outcome {
            Some(reply) => format!("{line}\n    {reply}\n"),
            None => format!("{line}\n"),
        });
        lines.collect()
    }
}

fn failure(what: &str, server: &Server) -> Reply {
    Reply::Error(format!("{what}; the server printed:\n{}", server.log()))
}

/// Kills and starts the server, and reports anything that changed, clocks included.
fn restart_unchanged(server: &mut Server) -> Option<Reply> {
    let before = contents(server);
    if server.try_restart().is_err() {
        return Some(failure("no start", server));
    }
    let after = contents(server);
    (before != after).then(|| Reply::Error(format!("changed\nfrom {before:?}\n  to {after:?}")))
}

/// Every key of the databases that scripts use, with its expiry, and every stream in full.
fn contents(server: &Server) -> Vec<Reply> {
    let mut client = server.client();
    client.run("HELLO 3");
    let mut contents = Vec::new();
    for database in 0..2 {
        client.run(&format!("SELECT {database}"));
        let mut keys = client.run("KEYS *").items().to_vec();
        keys.sort();
        for key in keys {
            let name = join(&[key.bytes()]);
            let expiry = client.call(&format!("PEXPIRETIME {name}"));
            let mut stream = client.call(&format!("XINFO STREAM {name} FULL COUNT 0"));
            visit_fields(&mut stream, &mut |name, value| {
                if name == "seen-time" || name.starts_with("radix-tree") {
                    *value = Reply::Null;
                }
            });
            contents.extend([key, expiry, stream]);
        }
    }
    contents
}
