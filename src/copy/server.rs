//! One end of the copy: a connection that batches writes and knows how many values it is owed.
//!
//! Because of that count, any step can fail halfway and [`Server::reset`] gets back in step.

use std::time::Duration;

use super::{Error, Side};
use crate::remote::{self, Address, Connection, Pipeline, Reply, TlsFiles};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Few enough that the replies to two batches fit in the socket's buffers while we write.
const BATCH_COMMANDS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

pub type Command<'a> = &'a [&'a [u8]];

pub struct Endpoint {
    pub address: Address,
    pub tls: TlsFiles,
}

pub struct Server {
    side: Side,
    connection: Connection,
    batch: Pipeline,
    owed: usize,
}

/// A number or an ID as an argument.
pub fn text(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}

/// The reply to TIME, in milliseconds.
pub fn parse_time(reply: Reply) -> Result<u64, remote::Error> {
    let [seconds, micros] = reply.tuple()?;
    let (seconds, micros): (u64, u64) = (seconds.parse()?, micros.parse()?);
    Ok(seconds.saturating_mul(1000).saturating_add(micros / 1000))
}

impl Server {
    pub fn open(side: Side, endpoint: &Endpoint) -> Result<Self, Error> {
        let connection = Connection::open(&endpoint.address, &endpoint.tls, TIMEOUT);
        Ok(Self {
            side,
            connection: connection.map_err(|cause| side.blame(cause))?,
            batch: Pipeline::default(),
            owed: 0,
        })
    }

    /// Puts this server's name on a reply of the wrong shape.
    pub fn check<T>(&self, outcome: Result<T, remote::Error>) -> Result<T, Error> {
        outcome.map_err(|cause| self.side.blame(cause))
    }

    /// Queues a command whose reply matters only if it is an error, which a later call returns.
    pub fn write(&mut self, command: Command) -> Result<(), Error> {
        self.write_with_encoded(command, 0, &[])
    }

    pub fn write_with_encoded(
        &mut self,
        command: Command,
        count: usize,
        encoded: &[u8],
    ) -> Result<(), Error> {
        self.batch.push_with_encoded(command, count, encoded);
        if self.batch.commands() < BATCH_COMMANDS && self.batch.bytes().len() < BATCH_BYTES {
            return Ok(());
        }
        // This batch stays in flight, so the server works on it while we fetch the next.
        let earlier = self.owed;
        self.send()?;
        self.skip(earlier)
    }

    /// Waits for every queued write.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.send()?;
        self.skip(self.owed)
    }

    /// Sends commands whose replies the caller then takes, in order.
    pub fn ask(&mut self, commands: &[Command]) -> Result<(), Error> {
        self.settle()?;
        commands.iter().for_each(|command| self.batch.push(command));
        self.send()
    }

    pub fn answer<T>(
        &mut self,
        parse: impl FnOnce(Reply) -> Result<T, remote::Error>,
    ) -> Result<T, Error> {
        self.take(|connection| parse(connection.receive()?))
    }

    /// Opens an array, whose items are then taken as answers.
    pub fn answer_len(&mut self) -> Result<usize, Error> {
        let len = self.take(Connection::receive_array_len)?;
        self.owed = self.owed.saturating_add(len);
        Ok(len)
    }

    pub fn answer_encoded(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        self.take(|connection| connection.receive_encoded(out))
    }

    pub fn skip(&mut self, answers: usize) -> Result<(), Error> {
        let mut scratch = Vec::new();
        (0..answers).try_for_each(|_| {
            scratch.clear();
            self.answer_encoded(&mut scratch)
        })
    }

    pub fn call<T>(
        &mut self,
        command: Command,
        parse: impl FnOnce(Reply) -> Result<T, remote::Error>,
    ) -> Result<T, Error> {
        self.ask(&[command])?;
        self.answer(parse)
    }

    /// Runs commands atomically, and leaves their replies to be taken. Fails if a watched key
    /// was written.
    pub fn transact(&mut self, commands: &[Command]) -> Result<(), Error> {
        let (multi, exec): (Command, Command) = (&[b"MULTI"], &[b"EXEC"]);
        self.ask(&[&[multi], commands, &[exec]].concat())?;
        self.skip(1 + commands.len())?;
        if self.answer_len()? == commands.len() {
            Ok(())
        } else {
            Err(Error::ChangedAtTarget)
        }
    }

    pub fn reset(&mut self) -> Result<(), Error> {
        self.batch.clear();
        while self.owed > 0 {
            match self.skip(1) {
                Err(error) if error.ends_the_run() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn now_ms(&mut self) -> Result<u64, Error> {
        self.call(&[b"TIME"], parse_time)
    }

    pub fn info(&mut self, section: &str, field: &str) -> Result<Option<String>, Error> {
        let info = self.call(&[b"INFO", section.as_bytes()], Reply::bytes)?;
        let info = String::from_utf8_lossy(&info);
        let value = info
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.map(str::to_owned))
    }

    pub fn is_millrace(&mut self) -> Result<bool, Error> {
        Ok(self.info("server", "millrace_version")?.is_some())
    }

    fn send(&mut self) -> Result<(), Error> {
        let outcome = self.connection.send(&self.batch);
        self.owed += self.batch.commands();
        self.batch.clear();
        self.check(outcome)
    }

    fn take<T>(
        &mut self,
        read: impl FnOnce(&mut Connection) -> Result<T, remote::Error>,
    ) -> Result<T, Error> {
        self.owed = self.owed.saturating_sub(1);
        let outcome = read(&mut self.connection);
        self.check(outcome)
    }
}
