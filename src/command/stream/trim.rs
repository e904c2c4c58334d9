//! Trimming, for XTRIM, XADD and the retention policies.

use std::ops::Range;

use super::delete::{self, References};
use super::parse_id;
use crate::command::args::Keyword;
use crate::command::{Args, Context, Failure, Outcome, Store};
use crate::config::Settings;
use crate::log::Damage;
use crate::state::stream::{Direction, Located, Stream};
use crate::state::{EntryId, StreamChange};

/// An ACKED trim looks at this many entries afresh. Past them, it skips what earlier trims kept.
const FRESH_LOOKS: u64 = 256;

/// An ID, and its entry unless that has been deleted.
type Candidate<'a> = Result<(EntryId, Option<Located<'a>>), Damage>;
/// Ordinals, each with the length of its payload.
type Doomed = Vec<(u64, u32)>;

#[derive(Clone, Copy)]
enum Threshold {
    MaxLen(u64),
    MinId(EntryId),
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

pub struct Trim {
    threshold: Threshold,
    options: TrimOptions,
}

impl TrimOptions {
    /// Takes the option if it is one of these.
    pub fn parse(&mut self, option: &Keyword, args: &mut Args) -> Outcome<bool> {
        match option.upper() {
            kind @ (b"MAXLEN" | b"MINID") if !args.is_done() => {
                if self.threshold.is_some() {
                    return Err(Failure::new(
                        "syntax error, MAXLEN and MINID options at the same time are not compatible",
                    ));
                }
                self.is_approximate = args.len() >= 2 && args.take_if("~");
                let _ = !self.is_approximate && args.len() >= 2 && args.take_if("=");
                self.threshold = Some(match kind {
                    b"MAXLEN" => {
                        Threshold::MaxLen(args.unsigned("The MAXLEN argument must be >= 0.")?)
                    }
                    _ => Threshold::MinId(parse_id(args.bytes()?)?),
                });
            }
            b"LIMIT" if !args.is_done() => {
                self.limit = Some(args.unsigned("The LIMIT argument must be >= 0.")?)
            }
            _ => return Ok(References::parse(&mut self.references, option)),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, is_required: bool) -> Outcome<Option<Trim>> {
        let misuse = match (self.threshold, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if is_required => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_approximate => {
                "LIMIT cannot be used without the special ~ option"
            }
            (threshold, _) => {
                return Ok(threshold.map(|threshold| Trim {
                    threshold,
                    options: self,
                }));
            }
        };
        Err(Failure::new(format_args!("syntax error, {misuse}")))
    }
}

pub fn block_len(settings: &Settings) -> u64 {
    Some(settings.stream_node_max_entries)
        .filter(|&len| len > 0)
        .unwrap_or(u64::MAX)
}

impl Trim {
    /// Returns how many entries were removed.
    pub fn run(&self, store: &mut Store, settings: &Settings, key: &[u8]) -> Outcome<u64> {
        let Some(stream) = store.stream(key)? else {
            return Ok(0);
        };
        let entries = &stream.entries;
        let excess = match self.threshold {
            Threshold::MaxLen(len) => entries.len().saturating_sub(len),
            Threshold::MinId(id) => entries.count(&(0..entries.seek(store.segments(), id)?)),
        };
        if excess == 0 {
            return Ok(0);
        }
        let blocks = Blocks {
            stream,
            len: block_len(settings),
            limit: self.limit(settings),
        };
        let references = self.options.references.unwrap_or_default();
        if references == References::Acked && stream.groups().len() > 0 {
            let end = if let Threshold::MinId(_) = self.threshold {
                entries.nth(excess)
            } else {
                entries.next_ordinal()
            };
            let (doomed, last_seen) = blocks.unneeded(store, end, excess)?;
            if let Some(last) = last_seen {
                store.annotate(key, |stream| stream.upkeep.looked_through(last));
            }
            return Ok(delete::remove(store, key, doomed, EntryId::MIN));
        }
        let is_by_block = self.options.is_approximate && references == References::Keep;
        let before = blocks.cut(entries.nth(excess), is_by_block);
        if references == References::Delete {
            delete::drop_references_before(store, key, before)?;
        }
        trim_before(store, key, before)
    }

    fn limit(&self, settings: &Settings) -> u64 {
        match (self.options.limit, settings.stream_node_max_entries) {
            _ if !self.options.is_approximate => u64::MAX,
            (Some(0), _) => u64::MAX,
            (Some(limit), _) => limit,
            (None, 0) => 10_000,
            (None, block_len) => block_len.saturating_mul(100).min(1_000_000),
        }
    }
}

/// A stream seen as blocks. A trim enters no block that could take it past its limit.
struct Blocks<'a> {
    stream: &'a Stream,
    len: u64,
    limit: u64,
}

impl Blocks<'_> {
    /// The block of a live entry, or an empty one at the end of the stream.
    fn of(&self, ordinal: u64) -> Range<u64> {
        if ordinal < self.stream.entries.next_ordinal() {
            self.stream.block_of(ordinal, self.len)
        } else {
            ordinal..ordinal
        }
    }

    /// Where to cut, given the first entry that must stay.
    fn cut(&self, kept: u64, is_by_block: bool) -> u64 {
        let wanted = if is_by_block {
            self.of(kept).start
        } else {
            kept
        };
        wanted.min(self.of(self.stream.entries.nth(self.limit)).start)
    }

    /// Up to `most` entries before `end` that no group needs. As in Redis, the search ends with
    /// the first block that could not go whole. If it was long, the last ID that it saw follows.
    fn unneeded(&self, store: &Store, end: u64, most: u64) -> Outcome<(Doomed, Option<EntryId>)> {
        let (entries, segments) = (&self.stream.entries, store.segments());
        let read = self.stream.read_by_all().unwrap_or(EntryId::MAX);
        let end = end.min(entries.seek_after(segments, read)?);
        let fresh = 0..end.min(entries.nth(FRESH_LOOKS));
        let rest = entries.at(segments, fresh.end)?.filter(|_| fresh.end < end);
        let rest = rest.map(|first| maybe_finished(store, self.stream, first.id()));
        let candidates = candidates(store, self.stream, fresh.clone());

        let (mut doomed, mut block, mut last_seen) = (Vec::new(), 0..0, None);
        let mut is_last_block = false;
        for candidate in candidates.chain(rest.transpose()?.into_iter().flatten()) {
            let (id, entry) = candidate?;
            let Some(entry) = entry else {
                last_seen = Some(id);
                continue;
            };
            let count = doomed.len() as u64;
            if !block.contains(&entry.ordinal()) {
                block = self.of(entry.ordinal());
                let with_block = count + entries.count(&block);
                if is_last_block || with_block > self.limit {
                    break;
                }
                is_last_block = with_block > most;
            }
            if count == most || entry.ordinal() >= end {
                break;
            } else if !self.stream.is_needed(id) {
                doomed.push((entry.ordinal(), entry.payload_len()));
            }
            last_seen = (entry.ordinal() >= fresh.end).then_some(id);
        }
        Ok((doomed, last_seen))
    }
}

fn candidates<'a>(
    store: &'a Store,
    stream: &'a Stream,
    ordinals: Range<u64>,
) -> impl Iterator<Item = Candidate<'a>> {
    let walk = (stream.entries).walk(store.segments(), ordinals, Direction::Forward);
    walk.map(|entry| entry.map(|entry| (entry.id(), Some(entry))))
}

/// In order from this ID on, the entries that every group has read, but for those that were found
/// to be needed and have not been acknowledged since.
pub fn maybe_finished<'a>(
    store: &'a Store,
    stream: &'a Stream,
    from: EntryId,
) -> Outcome<impl Iterator<Item = Candidate<'a>>> {
    let (entries, upkeep, segments) = (&stream.entries, &stream.upkeep, store.segments());
    let settled = (upkeep.settled_since.range(from..))
        .map(|&id| entries.find(segments, id).map(|entry| (id, entry)));
    let read = (stream.read_by_all()).map_or(Ok(0), |read| entries.seek_after(segments, read))?;
    let unseen = entries.seek(segments, upkeep.needed_below.max(from))?..read;
    Ok(settled.chain(candidates(store, stream, unseen)))
}

/// Removes the entries before an ordinal, and counts them.
pub fn trim_before(store: &mut Store, key: &[u8], before: u64) -> Outcome<u64> {
    let entries = &store.existing_stream(key)?.entries;
    let count = entries.count(&(0..before));
    if count > 0 {
        let payload_bytes = entries.payload_bytes_before(store.segments(), before)?;
        store.commit_stream(
            key,
            StreamChange::Trimmed {
                before,
                payload_bytes,
            },
        );
    }
    Ok(count)
}

pub fn xtrim(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let mut options = TrimOptions::default();
    while let Some(option) = args.keyword() {
        options
            .parse(&option, &mut args)?
            .then_some(())
            .ok_or_else(Failure::syntax)?;
    }
    let trim = options.finish(true)?.ok_or_else(Failure::syntax)?;
    cx.reply
        .integer(trim.run(&mut cx.store, &cx.services.settings, key)?);
    Ok(())
}
