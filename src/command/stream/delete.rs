//! Deleting entries by ID: XDEL, XDELEX and XACKDEL.

use super::ids::{admit_records, ascending, parse_ids};
use crate::command::args::Keyword;
use crate::command::{Args, Context, Failure, Outcome, Store};
use crate::resp::parse_integer;
use crate::state::stream::{Direction, Group};
use crate::state::{EntryId, GroupChange, StreamChange};

/// What a deletion does about the groups that refer to an entry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum References {
    #[default]
    Keep,
    Delete,
    /// The entry stays while any group needs it.
    Acked,
}

impl References {
    /// Takes the option if it is one of these, and the first.
    pub fn parse(slot: &mut Option<Self>, option: &Keyword) -> bool {
        *slot = Some(match option.upper() {
            _ if slot.is_some() => return false,
            b"KEEPREF" => Self::Keep,
            b"DELREF" => Self::Delete,
            b"ACKED" => Self::Acked,
            _ => return false,
        });
        true
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Missing = -1,
    Deleted = 1,
    Needed = 2,
}

pub fn xdel(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let ids = if cx.store.stream(key)?.is_some() {
        parse_ids(args)?
    } else {
        Vec::new()
    };
    admit_records(&cx.store, &[key], ids.iter().copied())?;
    let mut deleted = 0;
    for ids in ascending(&ids) {
        deleted += delete(&mut cx.store, key, ids, References::Keep)?
            .iter()
            .filter(|&&fate| fate == Fate::Deleted)
            .count();
    }
    cx.reply.integer(deleted);
    Ok(())
}

pub fn xdelex(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let exists = cx.store.stream(key)?.is_some();
    let (references, ids) = parse_options(cx, args, exists)?;
    admit_records(&cx.store, &[key], ids.iter().copied())?;
    for ids in ascending(&ids) {
        delete(&mut cx.store, key, ids, references)?
            .into_iter()
            .for_each(|fate| cx.reply.integer(fate as i8));
    }
    Ok(())
}

pub fn xackdel(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let exists = cx.store.group(key, name)?.is_some();
    let (references, ids) = parse_options(cx, args, exists)?;
    admit_records(&cx.store, &[key, key, name], ids.iter().copied())?;
    for ids in ascending(&ids) {
        let acked = super::pending::acknowledge(&mut cx.store, key, name, ids)?;
        let fates = delete(&mut cx.store, key, &acked, references)?;
        for id in ids {
            cx.reply
                .integer(match acked.binary_search(id).map(|at| fates[at]) {
                    Err(_) => Fate::Missing,
                    Ok(Fate::Needed) => Fate::Needed,
                    Ok(_) => Fate::Deleted,
                } as i8);
        }
    }
    Ok(())
}

/// Parses the options and begins the reply. If there is nothing to work on, it ends the reply too.
fn parse_options(
    cx: &mut Context,
    mut args: Args,
    exists: bool,
) -> Outcome<(References, Vec<EntryId>)> {
    let (mut references, mut words) = (None, None);
    while let Some(option) = args.keyword() {
        if option.upper() == b"IDS" && !args.is_done() {
            let messages = [
                "Number of IDs must be a positive integer",
                "The `numids` parameter must match the number of arguments",
            ];
            words = Some(counted(&mut args, i64::MAX, messages)?);
        } else if !References::parse(&mut references, &option) {
            return Err(Failure::syntax());
        }
    }
    let words = words.ok_or_else(|| Failure::new("IDS option is required"))?;
    cx.reply.array(words.len());
    if !exists {
        words.for_each(|_| cx.reply.integer(Fate::Missing as i8));
        return Ok(Default::default());
    }
    Ok((references.unwrap_or_default(), parse_ids(words)?))
}

/// `numids id ...`, with the highest count, and the messages for a bad one and for too few IDs.
pub fn counted<'a>(
    args: &mut Args<'a>,
    most: i64,
    messages: [&str; 2],
) -> Outcome<std::iter::Take<Args<'a>>> {
    let count = parse_integer(args.bytes()?)
        .filter(|count| (1..=most).contains(count))
        .ok_or_else(|| Failure::new(messages[0]))? as usize;
    let words = (*args).take(count);
    args.nth(count - 1)
        .ok_or_else(|| Failure::new(messages[1]))?;
    Ok(words)
}

/// `ids` ascend.
fn delete(
    store: &mut Store,
    key: &[u8],
    ids: &[EntryId],
    references: References,
) -> Outcome<Vec<Fate>> {
    let stream = store.existing_stream(key)?;
    let (mut fates, mut doomed, mut highest) =
        (Vec::with_capacity(ids.len()), Vec::new(), EntryId::MIN);
    for &id in ids {
        fates.push(if references == References::Acked && stream.is_needed(id) {
            Fate::Needed
        } else if let Some(entry) = stream.entries.find(store.segments(), id)? {
            doomed.push((entry.ordinal(), entry.payload_len()));
            highest = id;
            Fate::Deleted
        } else {
            Fate::Missing
        });
    }
    if references == References::Delete {
        drop_references(store, key, |_, group| Ok(group.pending.among(ids)))?;
    }
    remove(store, key, doomed, highest);
    Ok(fates)
}

/// Removes these ordinals, with these payload lengths, and counts them. The stream's highest
/// deleted ID rises to `highest`.
pub fn remove(store: &mut Store, key: &[u8], entries: Vec<(u64, u32)>, highest: EntryId) -> u64 {
    let count = entries.len() as u64;
    if let Ok(stream) = store.existing_stream(key)
        && count > 0
    {
        let max_deleted_id = stream.max_deleted_id.max(highest);
        store.commit_stream(
            key,
            StreamChange::Removed {
                entries,
                max_deleted_id,
            },
        );
    }
    count
}

/// Takes the live entries before an ordinal off every pending list.
pub fn drop_references_before(store: &mut Store, key: &[u8], before: u64) -> Outcome {
    drop_references(store, key, |store, group| {
        let entries = &store.existing_stream(key)?.entries;
        let first = entries
            .first(store.segments())?
            .map_or(EntryId::MAX, |first| first.id());
        let mut doomed = entries.walk(store.segments(), 0..before, Direction::Backward);
        let last = doomed.next().transpose()?.map(|last| last.id());
        let mut ids = Vec::new();
        for pending in (group.pending.iter_from(first)).take_while(|found| Some(found.id) <= last) {
            ids.extend(
                entries
                    .find(store.segments(), pending.id)?
                    .map(|entry| entry.id()),
            );
        }
        Ok(ids)
    })
}

fn drop_references(
    store: &mut Store,
    key: &[u8],
    find: impl Fn(&Store, &Group) -> Outcome<Vec<EntryId>>,
) -> Outcome {
    let groups = store.existing_stream(key)?.groups();
    let found = groups
        .map(|(name, group)| Ok((name.clone(), find(store, group)?)))
        .collect::<Outcome<Vec<_>>>()?;
    for (name, ids) in found.into_iter().filter(|(_, ids)| !ids.is_empty()) {
        admit_records(store, &[key, &name], ids.iter().copied())?;
        store.commit_group(key, &name, GroupChange::Settled { ids: ids.into() });
    }
    Ok(())
}
