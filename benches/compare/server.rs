//! Finds, starts and stops the servers under test. Dropping one ends it and removes its data.

use std::env;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::Result;
use crate::client::{Client, wait_for};
use crate::options::{Options, Peer};
use crate::process::{MemoryLimit, output_of};

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Millrace => "Millrace",
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
            Self::RedisVolatile => "Redis, no persistence",
            Self::Running => "Running server",
        }
    }

    pub fn program(self) -> PathBuf {
        let (variable, default) = match self {
            Self::Millrace | Self::Running => ("MILLRACE_SERVER", env!("CARGO_BIN_EXE_millrace")),
            Self::Redis | Self::RedisVolatile => ("REDIS_SERVER", "redis-server"),
            Self::Valkey => ("VALKEY_SERVER", "valkey-server"),
        };
        env::var_os(variable).unwrap_or(default.into()).into()
    }

    /// The peers asked for, or else those of `usual` that are installed. Prints their versions.
    pub fn chosen(options: &Options, usual: &[Self]) -> Result<Vec<Self>> {
        if options.port.is_some() {
            return Ok(vec![Self::Running]);
        }
        let optional = options.peers.is_empty();
        let mut found = Vec::new();
        for &peer in if optional { usual } else { &options.peers } {
            match output_of(Command::new(peer.program()).arg("--version")) {
                Ok(version) => {
                    eprintln!("{}: {}", peer.name(), version.trim());
                    found.push(peer);
                }
                Err(error) if optional && peer != Self::Millrace => {
                    eprintln!("{}: left out ({error})", peer.name());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

pub struct Server {
    pub port: u16,
    pub pid: u32,
    pub peer: Peer,
    flags: Vec<String>,
    preload: Option<PathBuf>,
    child: Option<Child>,
    home: TempDir,
}

impl Server {
    pub fn start(options: &Options, peer: Peer, extra_flags: &[&str]) -> Result<Self> {
        let home = scratch_dir()?;
        let flags = match peer {
            Peer::Millrace | Peer::Running => options.millrace_flags.split_whitespace().collect(),
            Peer::RedisVolatile => vec!["--save", "", "--appendonly", "no"],
            Peer::Redis | Peer::Valkey => {
                vec![
                    "--save",
                    "",
                    "--appendonly",
                    "yes",
                    "--appendfsync",
                    "always",
                ]
            }
        };
        let mut server = Self {
            port: options.port.map_or_else(free_port, Ok)?,
            pid: 0,
            peer,
            flags: flags
                .iter()
                .chain(extra_flags)
                .map(|&flag| flag.into())
                .collect(),
            preload: options
                .slow_sync
                .then(|| build_slow_sync(home.path()))
                .transpose()?,
            child: None,
            home,
        };
        // Otherwise this run would pay for writing out the last one.
        rustix::fs::sync();
        if peer == Peer::Running {
            server.adopt()?;
        } else {
            fs::create_dir(server.data_dir())?;
            server.launch(None)?;
        }
        Ok(server)
    }

    /// Takes over a running server, but only an empty one, as it is flushed on drop.
    fn adopt(&mut self) -> Result {
        let mut client = self.client()?;
        if client.info("keyspace", "db0")?.is_some() {
            return Err(format!("the server on port {} must be empty", self.port).into());
        }
        self.pid = client
            .info("server", "process_id")?
            .ok_or("INFO has no process_id")?
            .parse()?;
        Ok(())
    }

    /// Starts the process on the data directory as it stands, and waits for its first reply.
    pub fn launch(&mut self, limit: Option<&MemoryLimit>) -> Result {
        let (program, log_path) = (self.peer.program(), self.home.path().join("log"));
        let log = File::create(&log_path)?;
        let mut command =
            limit.map_or_else(|| Command::new(&program), |limit| limit.confine(&program));
        command
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &self.port.to_string(),
                "--dir",
            ])
            .arg(self.data_dir())
            .args(&self.flags)
            .env_remove("MILLRACE_SERVER")
            .envs(self.preload.iter().map(|library| ("LD_PRELOAD", library)))
            .stdout(log.try_clone()?)
            .stderr(log);
        let child = self.child.insert(command.spawn()?);
        self.pid = child.id();
        wait_for("the server to start", || {
            if let Some(status) = child.try_wait()? {
                return Err(format!("{status}: {}", fs::read_to_string(&log_path)?.trim()).into());
            }
            Ok(Client::connect(self.port)
                .and_then(|mut client| client.call("PING"))
                .is_ok())
        })
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) -> Result {
        self.end(Signal::KILL)
    }

    fn end(&mut self, signal: Signal) -> Result {
        if let Some(mut child) = self.child.take()
            && child.try_wait()?.is_none()
        {
            kill_process(Pid::from_child(&child), signal)?;
            child.wait()?;
        }
        Ok(())
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.port)
    }

    pub fn call(&self, command: &str) -> Result {
        self.client()?.call(command).map(drop)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.path().join("data")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let outcome = match self.peer {
            // Never adopted, so its data is not ours.
            Peer::Running if self.pid == 0 => Ok(()),
            Peer::Running => self.call("FLUSHDB"),
            Peer::Millrace => self.kill(),
            // SIGKILL would orphan a child that is rewriting the append-only file.
            _ => self.end(Signal::TERM),
        };
        if let Err(error) = outcome {
            eprintln!("cannot clean up after {}: {error}", self.peer.name());
        }
    }
}

/// Under `target/`, because the system's temporary directory is often in memory.
pub fn scratch_dir() -> Result<TempDir> {
    let parent = env!("CARGO_TARGET_TMPDIR");
    fs::create_dir_all(parent)?;
    Ok(TempDir::with_prefix_in("bench-", parent)?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

fn build_slow_sync(dir: &Path) -> Result<PathBuf> {
    let (source, library) = (dir.join("slow_sync.c"), dir.join("slow_sync.so"));
    fs::write(&source, include_str!("slow_sync.c"))?;
    output_of(
        Command::new("cc")
            .args(["-O2", "-shared", "-fPIC", "-o"])
            .args([&library, &source]),
    )?;
    Ok(library)
}
