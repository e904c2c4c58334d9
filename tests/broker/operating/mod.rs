//! Setting the broker up and keeping strangers out.

mod listeners;
mod protected_mode;
mod settings;
mod tls;
mod users;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{Port, millrace, redis_server_path, wait_until};

/// A scratch folder and a free port, for tests that spell out the whole command line.
struct Scratch {
    folder: TempDir,
    port: Port,
}

impl Scratch {
    fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            port: Port::reserve(),
        }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// The binary, run in the folder, with the free port as its default.
    fn millrace(&self, arguments: &[&str]) -> Command {
        let mut command = millrace();
        command.args(arguments).current_dir(&self.folder);
        command.env(
            "MILLRACE_DEFAULTS",
            format!("--port {}", self.port.number()),
        );
        command
    }

    /// Starts the broker, and waits until `millrace ping` with the same arguments finds it.
    fn start(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Process {
        let mut broker = self.millrace(arguments);
        let mut broker = Process::spawn(broker.envs(variables.iter().copied()));
        let mut ping = self.millrace(&[&["ping"], arguments].concat());
        ping.envs(variables.iter().copied());
        wait_until("the broker answers a ping", || {
            assert!(!broker.has_exited(), "{}", broker.errors());
            ping.output().unwrap().status.success()
        });
        broker
    }
}

/// A child that is killed when dropped.
struct Process {
    child: Child,
    errors: tempfile::NamedTempFile,
}

impl Process {
    fn spawn(command: &mut Command) -> Self {
        let errors = tempfile::NamedTempFile::new().unwrap();
        command
            .stdout(Stdio::null())
            .stderr(errors.reopen().unwrap());
        let child = command.spawn().unwrap();
        Self { child, errors }
    }

    fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    fn errors(&self) -> String {
        fs::read_to_string(&self.errors).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Checks that `command` fails with one line that holds all the `parts`, and returns the line.
#[track_caller]
fn assert_refuses(command: &mut Command, parts: &[&str]) -> String {
    let mut process = Process::spawn(command);
    wait_until("the command gives up", || process.has_exited());
    let errors = process.errors();
    assert_eq!(process.child.wait().unwrap().code(), Some(1), "{errors}");
    let start = errors.find("error: ").expect(&errors);
    let line = errors[start..].trim_end();
    let complete = parts.iter().all(|part| line.contains(part));
    assert!(complete && !line.contains('\n'), "{parts:?} in {errors}");
    line.to_owned()
}

/// What `command` prints on both outputs.
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat());
    text.unwrap().trim().to_owned()
}

fn redis_cli_path() -> PathBuf {
    redis_server_path().with_file_name("redis-cli")
}
