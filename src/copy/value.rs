//! Strings, hashes, lists and sorted sets.
//!
//! A value is built under a staging name, read back, and renamed into place, so the real key
//! never holds half of one.

use bytes::Bytes;

use super::key::{Existing, Job, Kind};
use super::ledger::{self, Fingerprint};
use super::server::{Command, Server, text};
use super::{Error, Side};
use crate::remote::{self, Reply};

const PAGE_ITEMS: usize = 1000;
/// How long a staging key outlives a run that was killed.
const STAGING_SECONDS: &[u8] = b"3600";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    String,
    Hash,
    List,
    SortedSet,
}

/// Takes one item, as the arguments that would write it.
type Visit<'a> = &'a mut dyn FnMut(&[Bytes]) -> Result<(), Error>;

pub(super) fn copy(job: &mut Job, shape: Shape, existing: &Existing) -> Result<(), Error> {
    if existing.kind == Kind::None {
        replace(job, shape)?;
    } else {
        let present = shape.fingerprint(&mut job.link.target, job.key)?;
        if present != shape.fingerprint(&mut job.link.source, job.key)? {
            if !existing.is_sealed_as(present) {
                return Err(existing.refusal());
            }
            replace(job, shape)?;
        } else if !job.is_sealed(existing, present) {
            job.seal(&[], present)?;
        }
    }
    if shape == Shape::Hash && job.run.has_field_expiry {
        check_field_expiry(job)?;
    }
    Ok(())
}

fn replace(job: &mut Job, shape: Shape) -> Result<(), Error> {
    let staging = text(format_args!(
        "{}staging:{:x}",
        ledger::PREFIX,
        fastrand::u128(..)
    ));
    let (source, target) = (&mut job.link.source, &mut job.link.target);
    let mut items = 0;
    let content = shape.read(source, job.key, &mut |item| {
        let mut command = vec![shape.write_command(), &staging];
        command.extend(item.iter().map(Bytes::as_ref));
        target.write(&command)?;
        if items % PAGE_ITEMS == 0 {
            target.write(&[b"EXPIRE", &staging, STAGING_SECONDS])?;
        }
        items += 1;
        Ok(())
    })?;
    // Only what came in one reply is known to be from one moment.
    let is_torn =
        items == 0 || items >= PAGE_ITEMS && shape.fingerprint(source, job.key)? != content;
    let outcome = if is_torn {
        Err(Error::Changed)
    } else if shape.fingerprint(target, &staging)? != content {
        Err(Error::Differs("content"))
    } else {
        job.seal(&[&[b"RENAME", &staging, job.key]], content)
    };
    if outcome.as_ref().is_err_and(|error| !error.ends_the_run()) {
        job.link.target.reset()?;
        job.link.target.call(&[b"DEL", &staging], |_| Ok(()))?;
    }
    outcome
}

/// Redis 7.4 lets single fields expire, and Millrace does not.
fn check_field_expiry(job: &mut Job) -> Result<(), Error> {
    // The job's connection is busy with the fields themselves.
    let mut second = Server::open(Side::Source, &job.run.options.source)?;
    let mut check = |item: &[Bytes]| {
        let command = [b"HPTTL", job.key, b"FIELDS", b"1", &item[0]];
        let left_ms = second.call(&command, |reply| reply.each(Reply::integer::<i64>))?;
        if left_ms.iter().any(|&left_ms| left_ms >= 0) {
            return Err(Error::Without("the expiry of its fields".to_owned()));
        }
        Ok(())
    };
    Shape::Hash
        .read(&mut job.link.source, job.key, &mut check)
        .map(drop)
}

impl Shape {
    pub fn fingerprint(self, server: &mut Server, key: &[u8]) -> Result<Fingerprint, Error> {
        self.read(server, key, &mut |_| Ok(()))
    }

    fn write_command(self) -> &'static [u8] {
        match self {
            Self::String => b"SET",
            Self::Hash => b"HSET",
            Self::List => b"RPUSH",
            Self::SortedSet => b"ZADD",
        }
    }

    /// Holds one item at a time, however long the reply.
    fn read(self, server: &mut Server, key: &[u8], visit: Visit) -> Result<Fingerprint, Error> {
        let mut content = Fingerprint::default();
        let mut seen = 0;
        loop {
            let items = self.ask_for_page(server, key, seen)?;
            for index in seen..seen + items {
                let Some(item) = self.take_item(server)? else {
                    continue;
                };
                visit(&item)?;
                let position = if self == Self::List { index as u64 } else { 0 }.to_le_bytes();
                let mut parts = vec![self.write_command(), &position];
                parts.extend(item.iter().map(Bytes::as_ref));
                content.add(&parts);
            }
            seen += items;
            if self == Self::Hash || items < PAGE_ITEMS {
                return Ok(content);
            }
        }
    }

    /// Returns how many items are then to be taken. A hash comes in one page.
    fn ask_for_page(self, server: &mut Server, key: &[u8], start: usize) -> Result<usize, Error> {
        let (first, last) = (text(start), text(start + PAGE_ITEMS - 1));
        let command: Command = match self {
            Self::String => &[b"GET", key],
            Self::Hash => &[b"HGETALL", key],
            Self::List => &[b"LRANGE", key, &first, &last],
            Self::SortedSet => &[b"ZRANGE", key, &first, &last, b"WITHSCORES"],
        };
        server.ask(&[command])?;
        Ok(match self {
            Self::String => 1,
            Self::List => server.answer_len()?,
            Self::Hash | Self::SortedSet => server.answer_len()? / 2,
        })
    }

    /// Gives none for a string that has just gone.
    fn take_item(self, server: &mut Server) -> Result<Option<Vec<Bytes>>, Error> {
        let Some(first) = server.answer(|reply| reply.optional(Reply::bytes))? else {
            return Ok(None);
        };
        Ok(Some(match self {
            Self::String | Self::List => vec![first],
            Self::Hash => vec![first, server.answer(Reply::bytes)?],
            Self::SortedSet => vec![server.answer(parse_score)?, first],
        }))
    }
}

/// Servers print one score with different digits, so it is printed again here. Adding zero turns
/// -0 into 0, as some servers do.
fn parse_score(reply: Reply) -> Result<Bytes, remote::Error> {
    Ok(format!("{:e}", reply.parse::<f64>()? + 0.0).into())
}
