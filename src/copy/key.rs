//! One key: what each side has under its name, whether the target's is ours, and its expiry.
//!
//! The target's key is watched from the first look to the first write, so one that a client
//! creates or changes in between is not overwritten.

use bytes::Bytes;

use super::ledger::{Fingerprint, Record, State};
use super::server::{Command, parse_time, text};
use super::value::Shape;
use super::{Error, Link, Run, stream, value};
use crate::remote::{self, Reply};

pub enum Outcome {
    Verified,
    Removed,
    /// It went away after the scan saw it, and was never copied.
    Absent,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    None,
    Stream,
    Value(Shape),
    Other(Bytes),
}

impl Kind {
    fn parse(reply: Reply) -> Result<Self, remote::Error> {
        let name = reply.bytes()?;
        Ok(match &*name {
            b"none" => Self::None,
            b"stream" => Self::Stream,
            b"string" => Self::Value(Shape::String),
            b"hash" => Self::Value(Shape::Hash),
            b"list" => Self::Value(Shape::List),
            b"zset" => Self::Value(Shape::SortedSet),
            _ => Self::Other(name),
        })
    }
}

/// What the target has under the key's name.
pub struct Existing {
    pub kind: Kind,
    pub record: Option<Record>,
    expires: bool,
}

impl Existing {
    pub fn is_sealed_as(&self, content: Fingerprint) -> bool {
        self.record
            .as_ref()
            .is_some_and(|record| record.state == State::Sealed(content))
    }

    /// Why a key that is not as we left it stays as it is.
    pub fn refusal(&self) -> Error {
        if self.record.is_some() {
            Error::ChangedAtTarget
        } else {
            Error::Foreign
        }
    }
}

pub(super) struct Job<'a> {
    pub run: &'a Run<'a>,
    pub link: &'a mut Link,
    pub key: &'a [u8],
    expires_at_ms: Option<u64>,
}

impl<'a> Job<'a> {
    pub fn new(run: &'a Run<'a>, link: &'a mut Link, key: &'a [u8]) -> Self {
        Self {
            run,
            link,
            key,
            expires_at_ms: None,
        }
    }

    /// Makes the target's key equal to the source's.
    pub fn reconcile(&mut self) -> Result<Outcome, Error> {
        let kind = self.look_at_source()?;
        if let Kind::Other(name) = kind {
            return Err(Error::Unsupported(name.escape_ascii().to_string()));
        }
        let mut existing = self.look_at_target()?;
        let is_stale = existing.kind != Kind::None && existing.kind != kind;
        if is_stale {
            self.remove(&existing)?;
            existing = self.look_at_target()?;
        }
        match kind {
            Kind::Stream => stream::copy(self, &existing)?,
            Kind::Value(shape) => value::copy(self, shape, &existing)?,
            _ if is_stale => return Ok(Outcome::Removed),
            _ => return Ok(Outcome::Absent),
        }
        Ok(Outcome::Verified)
    }

    /// Reads the key's type, and notes its expiry for [`Self::seal`].
    pub fn look_at_source(&mut self) -> Result<Kind, Error> {
        let source = &mut self.link.source;
        // PEXPIRETIME would need Redis 7.
        source.transact(&[&[b"TIME"], &[b"PTTL", self.key], &[b"TYPE", self.key]])?;
        let now_ms = source.answer(parse_time)?;
        let left_ms = u64::try_from(source.answer(Reply::integer::<i64>)?).ok();
        self.expires_at_ms = left_ms.map(|left_ms| now_ms.saturating_add(left_ms));
        source.answer(Kind::parse)
    }

    pub fn look_at_target(&mut self) -> Result<Existing, Error> {
        let target = &mut self.link.target;
        target.ask(&[
            &[b"UNWATCH"],
            &[b"WATCH", self.key],
            &[b"TYPE", self.key],
            &[b"HGET", self.run.ledger.name(), self.key],
            &[b"PTTL", self.key],
        ])?;
        target.skip(2)?;
        let kind = target.answer(Kind::parse)?;
        let record = target.answer(|reply| Ok(Record::parse(reply)))?;
        Ok(Existing {
            record: record.filter(|_| kind != Kind::None),
            expires: target.answer(Reply::integer::<i64>)? >= 0,
            kind,
        })
    }

    /// Deletes the target's key, if it is as we left it and the source has not restarted.
    pub fn remove(&mut self, existing: &Existing) -> Result<(), Error> {
        let target = &mut self.link.target;
        let is_ours = match existing.kind {
            _ if existing.record.is_none() => false,
            Kind::Stream => stream::Summary::read(target, self.key)?.is_ours(existing),
            Kind::Value(shape) => existing.is_sealed_as(shape.fingerprint(target, self.key)?),
            Kind::None | Kind::Other(_) => false,
        };
        if !is_ours {
            return Err(existing.refusal());
        }
        if self.source_restarted_since(existing) {
            return Err(Error::LostAtSource);
        }
        let (target, ledger) = (&mut self.link.target, self.run.ledger.name());
        target.transact(&[&[b"DEL", self.key], &[b"HDEL", ledger, self.key]])?;
        target.settle()
    }

    pub fn source_restarted_since(&self, existing: &Existing) -> bool {
        let record = existing.record.as_ref();
        record.is_some_and(|record| self.run.ledger.source_restarted_since(record))
    }

    /// Whether sealing the key with this content would change nothing.
    pub fn is_sealed(&self, existing: &Existing, content: Fingerprint) -> bool {
        existing.is_sealed_as(content)
            && !self.source_restarted_since(existing)
            && !existing.expires
            && self.expires_at_ms.is_none()
    }

    /// Atomically runs `commands`, sets the expiry and records the key as finished.
    pub fn seal(&mut self, commands: &[Command], content: Fingerprint) -> Result<(), Error> {
        let expiry: Command = match self.expires_at_ms {
            Some(at_ms) => &[b"PEXPIREAT", self.key, &text(at_ms)],
            None => &[b"PERSIST", self.key],
        };
        self.commit(&[commands, &[expiry]].concat(), State::Sealed(content))
    }

    /// Atomically runs `commands` and records the key's state.
    pub fn commit(&mut self, commands: &[Command], state: State) -> Result<(), Error> {
        let ledger = &self.run.ledger;
        let record: Command = &[b"HSET", ledger.name(), self.key, &ledger.encode(state)];
        self.link.target.transact(&[commands, &[record]].concat())?;
        self.link.target.settle()
    }
}
