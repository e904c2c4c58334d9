//! RETAIN, MAX-AGE, MAX-LEN and MAX-BYTES.
//!
//! An entry is *finished* when every group has read and acknowledged it. The search for such
//! entries looks at each once, and again only when a group acknowledges it.

use std::collections::BTreeSet;

use super::NEVER;
use crate::command::stream::delete::remove;
use crate::command::stream::trim::{maybe_finished, trim_before};
use crate::command::{Failure, Outcome, Services, Store};
use crate::state::EntryId;
use crate::state::stream::{Direction, Located, Stream, StreamPolicy};

const LOOKS_PER_SLICE: usize = 4096;

/// How much a stream has to lose.
#[derive(Clone, Copy)]
struct Excess {
    entries: u64,
    bytes: u64,
}

impl Excess {
    const ALL: Self = Self {
        entries: u64::MAX,
        bytes: 0,
    };

    /// With an entry of this length added, if there is one.
    fn of(stream: &Stream, incoming: Option<u32>) -> Self {
        let over = |size: u64, most: Option<u64>| size.saturating_sub(most.unwrap_or(u64::MAX));
        Self {
            entries: over(
                stream.entries.len() + u64::from(incoming.is_some()),
                stream.policy.max_len,
            ),
            bytes: over(
                stream.entries.payload_bytes() + u64::from(incoming.unwrap_or(0)),
                stream.policy.max_bytes,
            ),
        }
    }

    fn is_met(self) -> bool {
        self.entries == 0 && self.bytes == 0
    }

    fn lose(&mut self, entry: Located) {
        self.entries = self.entries.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(entry.payload_len().into());
    }
}

/// Refuses an entry that would not fit even in an empty stream.
pub fn admit_size(policy: StreamPolicy, payload_len: u32) -> Outcome {
    match policy.max_bytes {
        Some(most) if u64::from(payload_len) > most => Err(Failure::no_room(
            "The entry alone is larger than the stream's MAX-BYTES.",
        )),
        _ => Ok(()),
    }
}

/// Makes room under MAX-LEN and MAX-BYTES for an entry, or refuses it.
pub fn make_room(store: &mut Store, key: &[u8], payload_len: u32) -> Outcome {
    admit_size(store.existing_stream(key)?.policy, payload_len)?;
    match shrink(store, key, Some(payload_len), usize::MAX)? {
        Shrunk::Fits => Ok(()),
        _ => Err(Failure::no_room(
            "The stream is at its MAX-LEN or MAX-BYTES, with entries that are not yet read and acknowledged.",
        )),
    }
}

#[derive(PartialEq)]
enum Shrunk {
    Fits,
    StillFull,
    OutOfLooks,
}

fn shrink(store: &mut Store, key: &[u8], incoming: Option<u32>, looks: usize) -> Outcome<Shrunk> {
    let excess = Excess::of(store.existing_stream(key)?, incoming);
    if excess.is_met() {
        return Ok(Shrunk::Fits);
    } else if remove_finished(store, key, excess, looks)? {
        return Ok(Shrunk::OutOfLooks);
    }
    let stream = store.existing_stream(key)?;
    let mut excess = Excess::of(stream, incoming);
    if excess.is_met() {
        return Ok(Shrunk::Fits);
    } else if !stream.policy.drop_oldest {
        return Ok(Shrunk::StillFull);
    }
    let mut before = 0;
    for entry in stream
        .entries
        .walk(store.segments(), stream.entries.all(), Direction::Forward)
        .take(looks)
    {
        let entry = entry?;
        excess.lose(entry);
        before = entry.ordinal() + 1;
        if excess.is_met() {
            break;
        }
    }
    drop_before(store, key, before)?;
    Ok(if excess.is_met() {
        Shrunk::Fits
    } else {
        Shrunk::OutOfLooks
    })
}

/// Removes finished entries, the oldest first, until the excess is met. True if it ran out of looks.
fn remove_finished(
    store: &mut Store,
    key: &[u8],
    mut excess: Excess,
    mut looks: usize,
) -> Outcome<bool> {
    let stream = store.existing_stream(key)?;
    let (mut doomed, mut last) = (Vec::new(), None);
    for candidate in maybe_finished(store, stream, EntryId::MIN)? {
        if excess.is_met() || looks == 0 {
            break;
        }
        let (id, entry) = candidate?;
        (last, looks) = (Some(id), looks - 1);
        if let Some(entry) = entry.filter(|_| !stream.is_needed(id)) {
            excess.lose(entry);
            doomed.push((entry.ordinal(), entry.payload_len()));
        }
    }
    remove(store, key, doomed, EntryId::MIN);
    last.inspect(|&last| _ = store.annotate(key, |stream| stream.upkeep.looked_through(last)));
    Ok(looks == 0)
}

/// Removes the entries before an ordinal, read or not.
fn drop_before(store: &mut Store, key: &[u8], before: u64) -> Outcome {
    let stream = store.existing_stream(key)?;
    let unread = stream.entries.seek_after(
        store.segments(),
        stream.read_by_all().unwrap_or(EntryId::MAX),
    )?;
    let held = stream.groups().flat_map(|(_, group)| {
        group
            .held(&stream.entries)
            .take_while(|&held| held < before.min(unread))
    });
    let unread =
        stream.entries.count(&(unread..before)) + held.collect::<BTreeSet<_>>().len() as u64;
    trim_before(store, key, before)?;
    store.annotate(key, |stream| stream.upkeep.dropped_unread += unread);
    Ok(())
}

pub(super) fn tend(store: &mut Store, _: &Services, key: &[u8]) -> Outcome<u64> {
    let now_ms = store.now_ms;
    let stream = store.existing_stream(key)?;
    let (policy, allowed_ms) = (stream.policy, stream.upkeep.tidy_time(0));
    if policy == Default::default() {
        return Ok(NEVER);
    } else if allowed_ms > now_ms {
        return Ok(allowed_ms);
    }
    let expiry_ms = policy.max_age_ms.map_or(Ok(NEVER), |max_age_ms| {
        remove_expired(store, key, max_age_ms)
    })?;
    let has_more = policy.retain_unacked && remove_all_finished(store, key)?;
    if has_more || shrink(store, key, None, LOOKS_PER_SLICE)? == Shrunk::OutOfLooks {
        return Ok(now_ms);
    }
    let next_ms = store.annotate(key, |stream| {
        stream.upkeep.tidied_ms = now_ms;
        stream.upkeep.tidy_time(expiry_ms)
    });
    Ok(next_ms.unwrap_or(NEVER))
}

/// Returns when the oldest entry that is left expires.
fn remove_expired(store: &mut Store, key: &[u8], max_age_ms: u64) -> Outcome<u64> {
    let oldest_kept = EntryId::new((store.now_ms + 1).saturating_sub(max_age_ms), 0);
    drop_before(
        store,
        key,
        store
            .existing_stream(key)?
            .entries
            .seek(store.segments(), oldest_kept)?,
    )?;
    let first = store
        .existing_stream(key)?
        .entries
        .first(store.segments())?;
    Ok(first.map_or(NEVER, |first| first.id().ms.saturating_add(max_age_ms)))
}

/// True if there may be more.
fn remove_all_finished(store: &mut Store, key: &[u8]) -> Outcome<bool> {
    let stream = store.existing_stream(key)?;
    let Some(first) = stream.entries.first(store.segments())? else {
        return Ok(false);
    };
    // Nearly all of them stand at the front, where one record removes any number.
    let Some(needed) = stream
        .groups()
        .map(|(_, group)| group.first_needed(first.id()))
        .min()
    else {
        return Ok(false);
    };
    trim_before(store, key, stream.entries.seek(store.segments(), needed)?)?;
    remove_finished(store, key, Excess::ALL, LOOKS_PER_SLICE)
}
