//! A server process with its own port, directory and log. It is killed when dropped.

use std::env;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Client, wait_until};

/// A port of 127.0.0.1 that no other test can be given, even while its server is down.
///
/// The socket is bound but never listens. That keeps the kernel from handing the port out, while
/// a server that sets `SO_REUSEADDR` can still listen on it.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

/// The binary under test, for subcommands and for start-ups that are meant to fail.
/// `TESTED_BINARY` names another build than Cargo's.
pub fn millrace() -> Command {
    let built = || env!("CARGO_BIN_EXE_millrace").into();
    Command::new(env::var_os("TESTED_BINARY").unwrap_or_else(built))
}

/// The reference Redis: `REDIS_SERVER`, or else the one on PATH.
pub fn redis_server_path() -> PathBuf {
    env::var_os("REDIS_SERVER").map_or_else(|| "redis-server".into(), PathBuf::from)
}

pub struct Server {
    program: PathBuf,
    flags: Vec<String>,
    port: Port,
    home: TempDir,
    process: Option<Child>,
}

impl Server {
    /// Millrace with its default settings.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Millrace with `flags` before its `--port` and `--dir`.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::launch(millrace().get_program().into(), flags)
    }

    /// The reference Redis, keeping nothing on disk.
    pub fn redis(flags: &[&str]) -> Self {
        let flags = [&["--bind", "127.0.0.1", "--save", ""], flags].concat();
        Self::launch(redis_server_path(), &flags)
    }

    fn launch(program: PathBuf, flags: &[&str]) -> Self {
        let mut server = Self {
            program,
            flags: Vec::new(),
            port: Port::reserve(),
            home: TempDir::new().unwrap(),
            process: None,
        };
        fs::create_dir(server.dir()).unwrap();
        server.restart_with(flags);
        server
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The data directory.
    pub fn dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running server").id()
    }

    /// All that the server has printed, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into()
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join("output")
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port()).expect("connecting to the server")
    }

    /// Sends SIGKILL, if the server is running, and waits for it to die.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("a running server");
        kill_process(Pid::from_child(process), signal).unwrap();
    }

    /// Waits for the server to exit by itself.
    pub fn wait(&mut self) -> ExitStatus {
        let mut status = None;
        wait_until("the server exits", || {
            status = self.exit_status();
            status.is_some()
        });
        status.unwrap()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let process = self.process.as_mut().expect("a running server");
        let status = process.try_wait().unwrap()?;
        self.process = None;
        Some(status)
    }

    /// Kills the server if it is running, and starts it on the same directory and port.
    #[track_caller]
    pub fn restart(&mut self) {
        if let Err(status) = self.try_restart() {
            panic!("the server did not start ({status})");
        }
    }

    /// Like `restart`, with these flags in place of the earlier ones.
    #[track_caller]
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(ToString::to_string).collect();
        self.restart();
    }

    /// Like `restart`, for a server that may refuse to start.
    pub fn try_restart(&mut self) -> Result<(), ExitStatus> {
        self.kill();
        let mut append = File::options();
        let log = append.create(true).append(true).open(self.log_path());
        let log = log.unwrap();
        let process = Command::new(&self.program)
            .args(&self.flags)
            .args(["--port", &self.port().to_string(), "--dir"])
            .arg(self.dir())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", self.program.display()));
        self.process = Some(process);

        let mut exit = None;
        wait_until("the server answers", || {
            exit = self.exit_status();
            exit.is_some() || self.answers()
        });
        exit.map_or(Ok(()), Err)
    }

    /// Asks with QUIT, which needs no password and leaves no client behind to be counted.
    fn answers(&self) -> bool {
        Client::connect(self.port())
            .is_ok_and(|mut client| client.try_call("QUIT").is_ok() && client.is_closed())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("--- last output of {}\n{tail}", self.program.display());
        }
    }
}
