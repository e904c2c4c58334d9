//! A blocking client for set-up and checks. Commands are words separated by spaces.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

use crate::Result;
use crate::wire::{Inbox, put_command};

/// How long a server may keep us waiting before the row fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    pub socket: TcpStream,
    inbox: Inbox,
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let inbox = Inbox::default();
        Ok(Self { socket, inbox })
    }

    pub fn send(&mut self, command: &str) -> Result {
        let mut request = Vec::new();
        put_command(&mut request, command);
        Ok(self.socket.write_all(&request)?)
    }

    /// Returns the reply undecoded, so it may be RESP3.
    pub fn call(&mut self, command: &str) -> Result<Vec<u8>> {
        self.send(command)?;
        loop {
            if let Some(reply) = self.inbox.take()? {
                return Ok(reply.bytes.to_vec());
            }
            self.inbox.fill(&self.socket)?;
        }
    }

    pub fn integer(&mut self, command: &str) -> Result<u64> {
        match decode(&self.call(command)?)? {
            Some((OwnedFrame::Integer(value), _)) => Ok(value.try_into()?),
            other => Err(format!("{command} gave {other:?}").into()),
        }
    }

    pub fn info(&mut self, section: &str, field: &str) -> Result<Option<String>> {
        let Some((OwnedFrame::BulkString(text), _)) =
            decode(&self.call(&format!("INFO {section}"))?)?
        else {
            return Err("INFO gave no text".into());
        };
        let mut lines = str::from_utf8(&text)?.lines();
        Ok(lines.find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned())))
    }

    pub fn await_info(&mut self, section: &str, field: &str, value: &str) -> Result {
        let reached = || Ok(self.info(section, field)?.as_deref() == Some(value));
        wait_for(&format!("{field}:{value}"), reached)
    }
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result {
    let start = Instant::now();
    while !condition()? {
        if start.elapsed() > PATIENCE {
            return Err(format!("gave up waiting for {what}").into());
        }
        sleep(Duration::from_millis(2));
    }
    Ok(())
}
