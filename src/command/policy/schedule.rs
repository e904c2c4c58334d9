//! XSCHEDULE and XUNSCHEDULE. A due message is added and unscheduled in one unit of the log, so it
//! arrives exactly once.

use super::options::duration;
use super::{NEVER, RETRY_MS, admit_size};
use crate::command::stream::add::{self, NewId, Payload};
use crate::command::stream::parse_id;
use crate::command::{Args, Context, Failure, Outcome, Services, Store};
use crate::state::stream::Located;
use crate::state::{Change, EntryId, StreamChange};

const MESSAGES_PER_SLICE: usize = 256;
const BYTES_PER_SLICE: usize = 1 << 20;

pub(super) fn xschedule(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, now_ms) = (args.bytes()?, cx.store.now_ms);
    let due_ms = if args.take_if("AFTER") {
        let invalid =
            || Failure::new("AFTER takes a duration, in milliseconds or such as 30s, 5m, 2h or 7d");
        // The clock is cut to whole milliseconds, so one more keeps the message from being early.
        now_ms + 1 + duration(args.bytes()?).ok_or_else(invalid)?
    } else if args.take_if("AT") {
        args.unsigned("AT takes a Unix time in milliseconds")?
    } else {
        return Err(Failure::new(
            "syntax error, expected AFTER duration or AT unix-ms",
        ));
    };
    let mut payload = Payload::of(&args).ok_or_else(|| Failure::arity("xschedule"))?;
    let payload = payload.parts();
    let payload_len = add::payload_len(&payload);
    if cx.store.stream(key)?.is_none() {
        add::create(&mut cx.store, cx.services, key, payload_len)?;
    }
    let stream = cx.store.existing_stream(key)?;
    admit_size(stream.policy, payload_len)?;
    let (last_token, ordinal) = stream.schedule.as_ref().map_or((EntryId::MIN, 0), |s| {
        (s.last_token, s.messages.next_ordinal())
    });
    let token = last_token
        .generate_next(now_ms)
        .ok_or_else(|| Failure::new("the stream has run out of tokens"))?;
    let added = Change::Added {
        shelf: stream.entries.shelf().of_schedule(),
        ordinal,
        id: token,
        payload_len,
    };
    cx.store.commit_with_payload(key, added, &payload);
    cx.store
        .commit_stream(key, StreamChange::Scheduled { token, due_ms });
    cx.reply.id(token);
    Ok(())
}

pub(super) fn xscheduled(cx: &mut Context, mut args: Args) -> Outcome {
    let stream = cx.store.stream(args.bytes()?)?;
    let schedule = stream.and_then(|stream| stream.schedule.as_ref());
    cx.reply
        .integer(schedule.map_or(0, |schedule| schedule.messages.len()));
    Ok(())
}

pub(super) fn xunschedule(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, token) = (
        args.bytes()?,
        parse_id(args.bytes()?).map_err(|_| Failure::new("that is not a token from XSCHEDULE"))?,
    );
    let removal = find(&cx.store, key, token)?.map(unscheduled);
    cx.reply.boolean(removal.is_some());
    removal
        .into_iter()
        .for_each(|removal| cx.store.commit_stream(key, removal));
    Ok(())
}

fn find<'a>(store: &'a Store, key: &[u8], token: EntryId) -> Outcome<Option<Located<'a>>> {
    let Some(schedule) = store
        .stream(key)?
        .and_then(|stream| stream.schedule.as_ref())
    else {
        return Ok(None);
    };
    Ok(schedule.messages.find(store.segments(), token)?)
}

fn unscheduled(message: Located) -> StreamChange<'static> {
    StreamChange::Unscheduled {
        token: message.id(),
        ordinal: message.ordinal(),
        payload_len: message.payload_len(),
    }
}

/// Adds what is due. A message that cannot be added stays, and so do those behind it.
pub(super) fn tend(store: &mut Store, services: &Services, key: &[u8]) -> Outcome<u64> {
    let Some(schedule) = &store.existing_stream(key)?.schedule else {
        return Ok(NEVER);
    };
    let due: Vec<_> = schedule
        .due(store.now_ms)
        .take(MESSAGES_PER_SLICE)
        .collect();
    let policy = store.existing_stream(key)?.policy;
    let (mut bytes, mut has_oversized) = (0, false);
    for token in due {
        let message = find(store, key, token)?.ok_or_else(Failure::no_such_key)?;
        // MAX-BYTES was lowered after it was scheduled. The rest of the slice goes past it.
        if admit_size(policy, message.payload_len()).is_err() {
            has_oversized = true;
            continue;
        }
        let (payload, removal) = (
            store.engine.payload(message)?.to_vec(),
            unscheduled(message),
        );
        store.engine.admit_growth(payload.len())?;
        add::append(store, services, key, NewId::Generated, &[&payload])?;
        store.commit_stream(key, removal);
        bytes += payload.len();
        if bytes > BYTES_PER_SLICE {
            break;
        }
    }
    if has_oversized && bytes == 0 {
        return Ok(store.now_ms + RETRY_MS);
    }
    Ok(store
        .existing_stream(key)?
        .schedule
        .as_ref()
        .map_or(NEVER, |schedule| schedule.next_due_ms()))
}
