//! ORDER-BY: deciding which entries go out and which are held. See [`crate::state::stream::Lanes`].

use foldhash::HashSet;

use crate::command::stream::deliver::{Demand, Reader};
use crate::command::{Context, Outcome, Store};
use crate::resp::bulk_strings;
use crate::state::stream::{Direction, Group, Lane, Located, Stream};
use crate::state::{EntryId, GroupChange};

/// A group looks no further ahead once it holds this many entries.
const MAX_HELD: usize = 10_000;

/// An entry without the field is in no lane, and waits for nothing.
fn lane_of(store: &Store, entry: Located, field: &[u8]) -> Outcome<Option<Lane>> {
    let mut words = bulk_strings(store.engine.payload(entry)?);
    let mut pairs = std::iter::from_fn(|| words.next().zip(words.next()));
    Ok(pairs
        .find(|(name, _)| *name == field)
        .map(|(_, value)| Lane::of(value)))
}

/// Answers with entries whose lanes are free, and counts them.
pub fn take_in_order(cx: &mut Context, reader: Reader, demand: Demand) -> Outcome<u64> {
    let mut len = 0;
    // Each round can free more: behind a deleted entry, or one that needs no acknowledgement.
    while let Some(taken) = take_ready(cx, reader, demand.after(len))? {
        len += taken;
    }
    Ok(len + take_unread(cx, reader, demand.after(len))?)
}

fn take_ready(cx: &mut Context, reader: Reader, demand: Demand) -> Outcome<Option<u64>> {
    let (stream, group) = reader.find(&cx.store)?;
    let (mut len, mut pending, mut done) = (0, Vec::new(), Vec::new());
    for (id, held) in group
        .lanes
        .iter()
        .flat_map(|lanes| lanes.ready())
        .take(demand.count as usize)
    {
        let entry = stream.entries.at(cx.store.segments(), held.ordinal)?;
        if let Some(entry) = entry {
            demand.write(cx.reply, &cx.store, entry, None)?;
            len += 1;
        }
        if entry.is_some() && !demand.is_noack {
            &mut pending
        } else {
            &mut done
        }
        .push(id);
    }
    if pending.is_empty() && done.is_empty() {
        return Ok(None);
    }
    reader.advance(&mut cx.store, &[], &pending)?;
    reader.settle(&mut cx.store, &done);
    Ok(Some(len))
}

fn take_unread(cx: &mut Context, reader: Reader, demand: Demand) -> Outcome<u64> {
    let (stream, group) = reader.find(&cx.store)?;
    let Some(lanes) = group.lanes.as_ref().filter(|_| demand.count > 0) else {
        return Ok(0);
    };
    let (entries, segments) = (&stream.entries, cx.store.segments());
    let ahead = entries.seek_after(segments, group.last_delivered)?..entries.next_ordinal();
    let (mut passed, mut delivered, mut pending, mut held) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut taken = HashSet::default();
    for entry in entries.walk(segments, ahead, Direction::Forward) {
        let entry = entry?;
        let lane = group
            .policy
            .order_by
            .as_ref()
            .map(|field| lane_of(&cx.store, entry, field))
            .transpose()?
            .flatten();
        match lane {
            Some(lane) if lanes.is_taken(lane) || (!demand.is_noack && !taken.insert(lane)) => {
                if lanes.held().len() + held.len() >= MAX_HELD {
                    break;
                }
                held.push((entry.id(), entry.ordinal(), lane));
            }
            _ => {
                demand.write(cx.reply, &cx.store, entry, None)?;
                delivered.push(entry.id());
                pending.extend(
                    lane.filter(|_| !demand.is_noack)
                        .map(|lane| (entry.id(), lane)),
                );
            }
        }
        passed.push(entry.id());
        if delivered.len() as u64 == demand.count {
            break;
        }
    }
    if !passed.is_empty() {
        reader.advance(&mut cx.store, &passed, demand.pending_among(&delivered))?;
        reader.commit(&mut cx.store, GroupChange::Laned { pending, held });
    }
    Ok(delivered.len() as u64)
}

/// The lanes, by a new field, of all that is already pending or held.
pub(super) fn assign_lanes(
    store: &Store,
    stream: &Stream,
    group: &Group,
    field: &[u8],
) -> Outcome<GroupChange<'static>> {
    let laned = |id| -> Outcome<Option<(u64, Lane)>> {
        let Some(entry) = stream.entries.find(store.segments(), id)? else {
            return Ok(None);
        };
        Ok(lane_of(store, entry, field)?.map(|lane| (entry.ordinal(), lane)))
    };
    let (mut pending, mut held) = (Vec::new(), Vec::new());
    for id in group
        .pending
        .iter_from(EntryId::MIN)
        .map(|pending| pending.id)
    {
        pending.extend(laned(id)?.map(|(_, lane)| (id, lane)));
    }
    for &id in group.lanes.iter().flat_map(|lanes| lanes.held().keys()) {
        held.extend(laned(id)?.map(|(ordinal, lane)| (id, ordinal, lane)));
    }
    Ok(GroupChange::Laned { pending, held })
}
