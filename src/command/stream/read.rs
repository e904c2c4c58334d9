//! XREAD and XREADGROUP: their options, their replies and their blocking.

use std::ops::Range;

use super::deliver::{Demand, Reader};
use super::{parse_id, range};
use crate::command::args::Keyword;
use crate::command::blocking::{Resume, Wait, parse_deadline};
use crate::command::reply::Mark;
use crate::command::{Args, Context, Failure, Outcome, Reply};
use crate::engine::Line;
use crate::resp::Request;
use crate::state::stream::Direction;
use crate::state::{EntryId, Name};

struct Options<'a> {
    count: Option<u64>,
    /// With BLOCK: the deadline, if there is one.
    block: Option<Option<u64>>,
    group: Option<(&'a [u8], &'a [u8])>,
    min_idle_ms: Option<u64>,
    is_noack: bool,
    /// The keys, and then their IDs.
    streams: Args<'a>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, in_group: bool, now_ms: u64) -> Outcome<Self> {
        let mut options = Self {
            count: None,
            block: None,
            group: None,
            min_idle_ms: None,
            is_noack: false,
            streams: args,
        };
        loop {
            let option = args.keyword().ok_or_else(Failure::syntax)?;
            let only_in_group = |name: &str| {
                let misuse = || {
                    Failure::new(format_args!(
                        "The {name} option is only supported by XREADGROUP. You called XREAD instead."
                    ))
                };
                in_group.then_some(()).ok_or_else(misuse)
            };
            match (option.upper(), args.len()) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", 1..) => {
                    options.count = u64::try_from(args.integer()?)
                        .ok()
                        .filter(|&count| count > 0)
                }
                (b"BLOCK", 1..) => options.block = Some(parse_deadline(&mut args, now_ms)?),
                (b"GROUP", 2..) => {
                    options.group = Some((only_in_group("GROUP").and(args.bytes())?, args.bytes()?))
                }
                (b"NOACK", _) => options.is_noack = only_in_group("NOACK").map(|()| true)?,
                (b"CLAIM", 1..) => {
                    let idle_ms = only_in_group("CLAIM")
                        .and(args.integer_or("min-idle-time is not an integer or out of range"))?;
                    let negative = |_| Failure::new("min-idle-time must be a positive integer");
                    options.min_idle_ms = Some(u64::try_from(idle_ms).map_err(negative)?);
                }
                _ => return Err(Failure::syntax()),
            }
        }
        if !args.len().is_multiple_of(2) {
            let (name, ids) = if in_group {
                ("xreadgroup", "an ID or '>'")
            } else {
                ("xread", "an ID, '+', or '$'")
            };
            return Err(Failure::new(format_args!(
                "Unbalanced '{name}' list of streams: for each stream key {ids} must be specified."
            )));
        }
        Ok(Self {
            streams: args,
            ..options
        })
    }

    fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.streams.zip(self.streams.skip(self.streams.len() / 2))
    }

    /// Ends the reply, or blocks if there is nothing in it.
    fn finish(
        &self,
        cx: &mut Context,
        start: Mark,
        served: usize,
        retry_ms: Option<u64>,
        resume: impl FnOnce() -> Resume,
    ) {
        if served > 0 {
            let kind = if cx.reply.is_resp3() { b'%' } else { b'*' };
            return cx.reply.close(start, kind, served);
        }
        cx.reply.truncate(start);
        let Some(deadline_ms) = self.block else {
            return cx.reply.null_array();
        };
        let group = self.group.map(|(group, _)| Name::from(group));
        let line = |(key, _): (&[u8], _)| Line::Key {
            db: cx.store.db,
            key: key.into(),
            group: group.clone(),
        };
        let lines = if cx.resumed.is_none() {
            self.streams().map(line).collect()
        } else {
            Vec::new()
        };
        let is_choosy = group.is_none() || self.min_idle_ms.is_some();
        cx.block(Wait {
            lines,
            is_choosy,
            deadline_ms,
            retry_ms,
            resume: resume(),
            on_timeout: |reply| reply.null_array(),
        });
    }
}

pub fn key_positions(request: Request) -> Range<usize> {
    let mut at = 1;
    while let Some(word) = request.word(at) {
        at += match Keyword::new(word).upper() {
            b"STREAMS" => return at + 1..at + 1 + (request.word_count() - at - 1) / 2,
            b"GROUP" => 3,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 2,
            _ => 1,
        };
    }
    0..0
}

fn begin_stream(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}

pub fn xread(cx: &mut Context, args: Args) -> Outcome {
    let options = Options::parse(args, false, cx.store.now_ms)?;
    let positions = match &cx.resumed {
        Some(Resume::After(positions)) => positions.clone(),
        _ => options
            .streams()
            .map(|(key, id)| resolve_position(cx, key, id))
            .collect::<Outcome<_>>()?,
    };
    let (start, mut served) = (cx.reply.open(), 0);
    for ((key, _), after) in options.streams().zip(&*positions) {
        let Some(first) = after.next() else { continue };
        let selected = range::select(
            &cx.store,
            key,
            first..=EntryId::MAX,
            options.count.unwrap_or(u64::MAX),
            Direction::Forward,
        );
        // A reader that is already blocked outlasts a key of another type.
        let selected = selected.or_else(|failure| {
            if cx.resumed.is_some() && failure == Failure::wrong_type() {
                Ok(None)
            } else {
                Err(failure)
            }
        })?;
        if let Some((entries, ordinals)) =
            selected.filter(|(entries, ordinals)| entries.count(ordinals) > 0)
        {
            begin_stream(cx.reply, key);
            cx.reply
                .entries(&cx.store, entries, ordinals, Direction::Forward)?;
            served += 1;
        }
    }
    options.finish(cx, start, served, None, || Resume::After(positions));
    Ok(())
}

/// The ID after which XREAD reads.
fn resolve_position(cx: &Context, key: &[u8], word: &[u8]) -> Outcome<EntryId> {
    let object = cx.store.object_as_of(key, |object| object.reshaped_at);
    let stream = object.map(crate::command::store::as_stream).transpose()?;
    let last_id = stream.map_or(EntryId::MIN, |stream| stream.last_id);
    match (word, stream) {
        (b"+", Some(stream)) => Ok(stream
            .entries
            .last(cx.store.segments())?
            .and_then(|last| last.id().previous())
            .unwrap_or(last_id)),
        (b"$" | b"+", _) => Ok(last_id),
        (b">", _) => Err(Failure::new(
            "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
        )),
        _ => parse_id(word),
    }
}

pub fn xreadgroup(cx: &mut Context, args: Args) -> Outcome {
    let options = Options::parse(args, true, cx.store.now_ms)?;
    let (group, consumer) = options
        .group
        .ok_or_else(|| Failure::new("Missing GROUP option for XREADGROUP"))?;
    for (key, id) in options.streams() {
        let missing = || {
            Failure::quoting(
                "NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option",
                &[key, group],
            )
        };
        cx.store.group(key, group)?.ok_or_else(missing)?;
        parse_history_start(id)?;
    }
    let (start, mut served, mut retry_ms) = (cx.reply.open(), 0, None);
    let mut min_idle_ms = options.min_idle_ms;
    for (key, id) in options.streams() {
        let reader = Reader {
            key,
            group,
            consumer,
        };
        let before = cx.reply.mark();
        begin_stream(cx.reply, key);
        if let Some(after) = parse_history_start(id)? {
            reader.read_history(cx, after, options.count.unwrap_or(u64::MAX))?;
            // As in Redis, a history ID turns CLAIM off for the streams after it too.
            min_idle_ms = None;
        } else {
            let most = cx.services.settings.xreadgroup_max_entries as u64;
            let demand = Demand {
                count: options.count.unwrap_or(most),
                is_noack: options.is_noack,
                with_counts: min_idle_ms.is_some(),
            };
            if reader.read_new(cx, demand, min_idle_ms)? == 0 {
                cx.reply.truncate(before);
                let claimable_ms = min_idle_ms
                    .map(|idle_ms| reader.next_claimable_ms(&cx.store, idle_ms))
                    .transpose()?;
                retry_ms = retry_ms.into_iter().chain(claimable_ms.flatten()).min();
                continue;
            }
        }
        served += 1;
    }
    options.finish(cx, start, served, retry_ms, || {
        Resume::Consumer(consumer.into())
    });
    Ok(())
}

/// The ID after which a consumer reads its history, or `None` for new entries.
fn parse_history_start(word: &[u8]) -> Outcome<Option<EntryId>> {
    match word {
        b">" => Ok(None),
        b"$" | b"+" => Err(Failure::quoting(
            "ERR The {} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by specifying a proper ID, or use the > ID to get new messages. The {} ID would just return an empty result set.",
            &[word, word],
        )),
        _ => Ok(Some(parse_id(word)?).filter(|&id| id != EntryId::MAX)),
    }
}
