//! Idempotent XADD's options, XCFGSET and XIDMPRECORD.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::parse_id;
use crate::command::args::Keyword;
use crate::command::{Args, Context, Failure, Outcome};
use crate::state::StreamChange;

/// Who sends a message, and what it calls it. With no name, the content is the name.
pub struct Identity<'a> {
    producer: &'a [u8],
    message: Option<&'a [u8]>,
}

impl<'a> Identity<'a> {
    /// Takes the option if it is IDMP or IDMPAUTO.
    pub fn parse(slot: &mut Option<Self>, option: &Keyword, args: &mut Args<'a>) -> Outcome<bool> {
        let (name, is_named) = match option.upper() {
            b"IDMP" if args.len() >= 2 => ("IDMP", true),
            b"IDMPAUTO" if !args.is_done() => ("IDMPAUTO", false),
            _ => return Ok(false),
        };
        if slot.is_some() {
            return Err(Failure::new(
                "syntax error, IDMP/IDMPAUTO specified multiple times",
            ));
        }
        let mut non_empty = |what: &str| {
            let empty = || {
                Failure::new(format_args!(
                    "syntax error, {name} requires a non-empty {what} ID"
                ))
            };
            args.next()
                .filter(|word| !word.is_empty())
                .ok_or_else(empty)
        };
        let producer = non_empty("producer")?;
        *slot = Some(Self {
            producer,
            message: is_named.then(|| non_empty("idempotent")).transpose()?,
        });
        Ok(true)
    }

    pub fn resolve(self, fields: Args) -> (&'a [u8], Cow<'a, [u8]>) {
        (
            self.producer,
            self.message
                .map_or_else(|| content_hash(fields).into(), Cow::from),
        )
    }
}

/// The order of the pairs does not count.
fn content_hash(mut fields: Args) -> Vec<u8> {
    let mut pairs: Vec<_> = std::iter::from_fn(|| Some([fields.next()?, fields.next()?])).collect();
    pairs.sort_unstable();
    let mut hasher = Sha256::new();
    for word in pairs.as_flattened() {
        hasher.update((word.len() as u32).to_le_bytes());
        hasher.update(word);
    }
    hasher.finalize()[..16].to_vec()
}

pub fn xcfgset(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let old = cx.store.existing_stream(key)?.idempotence.limits;
    let (mut duration_s, mut per_producer) = (None, None);
    while let Some(option) = args.keyword() {
        let (name, slot, most, unit) = match option.upper() {
            _ if args.is_done() => return Err(Failure::syntax()),
            b"IDMP-DURATION" => ("IDMP-DURATION", &mut duration_s, 86_400, "seconds"),
            b"IDMP-MAXSIZE" => ("IDMP-MAXSIZE", &mut per_producer, 10_000, "entries"),
            _ => return Err(Failure::syntax()),
        };
        if slot.is_some() {
            return Err(Failure::new(format_args!(
                "{name} specified multiple times"
            )));
        }
        let value = u64::try_from(args.integer()?)
            .ok()
            .filter(|value| (1..=most).contains(value));
        *slot = Some(value.ok_or_else(|| {
            Failure::new(format_args!("{name} must be between 1 and {most} {unit}"))
        })?);
    }
    duration_s
        .or(per_producer)
        .ok_or_else(|| Failure::new("At least one parameter must be specified"))?;
    let mut new = old;
    (new.duration_s, new.per_producer) = (
        duration_s.unwrap_or(old.duration_s),
        per_producer.unwrap_or(old.per_producer),
    );
    if new != old {
        cx.store
            .commit_stream(key, StreamChange::IdempotenceSet(new));
    }
    cx.reply.ok();
    Ok(())
}

pub fn xidmprecord(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, producer, message, id) = (
        args.bytes()?,
        args.bytes()?,
        args.bytes()?,
        parse_id(args.bytes()?)?,
    );
    if producer.is_empty() {
        return Err(Failure::new("producer ID must be non-empty"));
    } else if message.is_empty() {
        return Err(Failure::new("idempotent ID must be non-empty"));
    }
    let stream = cx.store.existing_stream(key)?;
    stream
        .entries
        .find(cx.store.segments(), id)?
        .ok_or_else(|| Failure::new("No such message in stream"))?;
    match stream.idempotence.find(producer, message) {
        None => cx.store.commit_stream(
            key,
            StreamChange::Remembered {
                producer,
                message,
                id,
            },
        ),
        Some(known) if known == id => {}
        Some(_) => {
            return Err(Failure::new(
                "IID already exists for this producer with a different stream ID",
            ));
        }
    }
    cx.reply.ok();
    Ok(())
}
