//! XADD and XSETID, and the appending that schedules and dead letters share with XADD.

use super::idempotence::Identity;
use super::ids::{self, parse_id};
use super::trim::TrimOptions;
use crate::command::{Args, Context, Failure, Outcome, Services, Store, policy};
use crate::config::Settings;
use crate::state::stream::{IdempotenceLimits, Stream};
use crate::state::{Change, EntryId, StreamChange};

#[derive(Clone, Copy, PartialEq)]
pub enum NewId {
    Generated,
    NextIn { ms: u64 },
    Exactly(EntryId),
}

impl NewId {
    fn parse(word: &[u8]) -> Outcome<Self> {
        match word.strip_suffix(b"-*") {
            Some(ms) => Ok(Self::NextIn {
                ms: ids::parse_half(ms).ok_or_else(ids::invalid)?,
            }),
            None => parse_id(word).map(Self::Exactly),
        }
    }

    #[inline]
    fn after(self, last: EntryId, now_ms: u64) -> Outcome<EntryId> {
        let exhausted = || {
            Failure::new("The stream has exhausted the last possible ID, unable to add more items")
        };
        let generated = last.generate_next(now_ms).ok_or_else(exhausted)?;
        let id = match self {
            Self::Generated => generated,
            Self::NextIn { ms } if ms == last.ms => EntryId::new(ms, last.seq.wrapping_add(1)),
            Self::NextIn { ms } => EntryId::new(ms, 0),
            Self::Exactly(id) => id,
        };
        let too_low = || {
            Failure::new(
                "The ID specified in XADD is equal or smaller than the target stream top item",
            )
        };
        Some(id).filter(|&id| id > last).ok_or_else(too_low)
    }
}

/// Fields and values as they are stored: a RESP array, in parts.
pub struct Payload<'a> {
    count: itoa::Buffer,
    word_count: usize,
    words: &'a [u8],
}

impl<'a> Payload<'a> {
    /// From the rest of a command, if that is pairs.
    #[inline]
    pub fn of(args: &Args<'a>) -> Option<Self> {
        let is_pairs = !args.is_done() && args.len().is_multiple_of(2);
        is_pairs.then(|| Self {
            count: itoa::Buffer::new(),
            word_count: args.len(),
            words: args.encoded(),
        })
    }

    #[inline]
    pub fn parts(&mut self) -> [&[u8]; 4] {
        [
            b"*",
            self.count.format(self.word_count).as_bytes(),
            b"\r\n",
            self.words,
        ]
    }
}

#[inline]
pub fn payload_len(parts: &[&[u8]]) -> u32 {
    parts.iter().map(|part| part.len()).sum::<usize>() as u32
}

pub fn xadd(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let (mut trim, mut identity, mut may_create) = (TrimOptions::default(), None, true);
    let mut id = NewId::Generated;
    while !args.take_if("*") {
        let Some(option) = args.keyword() else { break };
        if option.upper() == b"NOMKSTREAM" {
            may_create = false;
        } else if !trim.parse(&option, &mut args)?
            && !Identity::parse(&mut identity, &option, &mut args)?
        {
            id = NewId::parse(option.word)?;
            break;
        }
    }
    if identity.is_some() && id != NewId::Generated {
        return Err(Failure::new(
            "syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
        ));
    }
    let trim = trim.finish(false)?;
    let mut payload = Payload::of(&args).ok_or_else(|| Failure::arity("xadd"))?;
    if id == NewId::Exactly(EntryId::MIN) {
        return Err(Failure::new(
            "The ID specified in XADD must be greater than 0-0",
        ));
    }
    if !may_create && cx.store.stream(key)?.is_none() {
        cx.reply.null();
        return Ok(());
    }

    let identity = identity.map(|identity| identity.resolve(args));
    if let Some((producer, message)) = &identity
        && let Some(first) = cx
            .store
            .stream(key)?
            .and_then(|stream| stream.idempotence.find(producer, message))
    {
        cx.store.commit_stream(key, StreamChange::DuplicateSeen);
        cx.reply.id(first);
        return Ok(());
    }
    let id =
        append(&mut cx.store, cx.services, key, id, &payload.parts()).inspect_err(|failure| {
            if failure.is_no_room() {
                cx.store.annotate(key, |stream| stream.upkeep.refused += 1);
            }
        })?;
    if let Some((producer, message)) = &identity {
        cx.store.commit_stream(
            key,
            StreamChange::Remembered {
                producer,
                message,
                id,
            },
        );
    }
    if let Some(trim) = trim {
        // The entry is added, so the reply is its ID. A trim fails only on a damaged index.
        let _ = trim.run(&mut cx.store, &cx.services.settings, key);
    }
    cx.reply.id(id);
    Ok(())
}

/// Adds an entry, creating the stream if need be.
#[inline]
pub fn append(
    store: &mut Store,
    services: &Services,
    key: &[u8],
    id: NewId,
    payload: &[&[u8]],
) -> Outcome<EntryId> {
    let Some(stream) = store.stream(key)? else {
        create(store, services, key, payload_len(payload))?;
        return append(store, services, key, id, payload);
    };
    let id = id.after(stream.last_id, store.now_ms)?;
    let (shelf, ordinal, payload_len) = (
        stream.entries.shelf(),
        stream.entries.next_ordinal(),
        payload_len(payload),
    );
    let restarts_blocks = is_last_block_dead(stream, &services.settings);
    if stream.policy.is_bounded() {
        policy::make_room(store, key, payload_len)?;
    }
    if restarts_blocks {
        store.commit_stream(key, StreamChange::BlocksRestarted);
    }
    store.commit_with_payload(
        key,
        Change::Added {
            shelf,
            ordinal,
            id,
            payload_len,
        },
        payload,
    );
    Ok(id)
}

#[inline]
fn is_last_block_dead(stream: &Stream, settings: &Settings) -> bool {
    let next = stream.entries.next_ordinal();
    next > 0 && !stream.entries.is_live(next - 1) && {
        let start = stream
            .block_of(next, super::trim::block_len(settings))
            .start;
        start < next && stream.entries.count(&(start..next)) == 0
    }
}

/// Creates an empty stream, with the policy that the configuration gives its name, unless that
/// would refuse the payload that it is created for.
pub fn create(store: &mut Store, services: &Services, key: &[u8], payload_len: u32) -> Outcome {
    let policy = services.policies.for_stream(key);
    policy::admit_size(policy.unwrap_or_default(), payload_len)?;
    let settings = &services.settings;
    let idempotence = IdempotenceLimits {
        duration_s: settings.stream_idmp_duration,
        per_producer: settings.stream_idmp_maxsize,
    };
    store.commit(
        key,
        Change::StreamCreated {
            shelf: store.engine.state().next_shelf(),
            idempotence,
        },
    );
    if let Some(policy) = policy {
        store.commit_stream(key, StreamChange::PolicySet(policy));
    }
    Ok(())
}

pub fn xsetid(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, last_id) = (args.bytes()?, parse_id(args.bytes()?)?);
    let smaller = |than: &str| {
        Err(Failure::new(format_args!(
            "The ID specified in XSETID is smaller than {than}"
        )))
    };
    let (mut entries_added, mut max_deleted_id) = (None, EntryId::MIN);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"ENTRIESADDED" => {
                entries_added = Some(args.unsigned("entries_added must be positive")?)
            }
            b"MAXDELETEDID" => max_deleted_id = parse_id(args.bytes()?)?,
            _ => return Err(Failure::syntax()),
        }
        if last_id < max_deleted_id {
            return smaller("the provided max_deleted_entry_id");
        }
    }
    let stream = cx.store.existing_stream(key)?;
    if last_id < stream.max_deleted_id {
        return smaller("current max_deleted_entry_id");
    } else if stream
        .entries
        .last(cx.store.segments())?
        .is_some_and(|top| last_id < top.id())
    {
        return smaller("the target stream top item");
    } else if entries_added.is_some_and(|added| added < stream.entries.len()) {
        return Err(Failure::new(
            "The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    let entries_added = entries_added.unwrap_or(stream.entries_added);
    let max_deleted_id = if max_deleted_id == EntryId::MIN {
        stream.max_deleted_id
    } else {
        max_deleted_id
    };
    cx.store.commit_stream(
        key,
        StreamChange::CountersSet {
            last_id,
            entries_added,
            max_deleted_id,
        },
    );
    cx.reply.ok();
    Ok(())
}
