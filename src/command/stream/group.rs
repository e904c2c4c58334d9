//! XGROUP.

use std::sync::Arc;

use super::{add, ids};
use crate::command::{Args, Context, Failure, Outcome, Store};
use crate::state::stream::{Group, Stream};
use crate::state::{EntryId, GroupChange};

struct Position<'a> {
    id: &'a [u8],
    entries_read: Option<u64>,
    makes_stream: bool,
}

impl<'a> Position<'a> {
    fn parse(mut args: Args<'a>, is_create: bool) -> Outcome<Self> {
        let mut position = Self {
            id: args.bytes()?,
            entries_read: None,
            makes_stream: false,
        };
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"MKSTREAM" if is_create => position.makes_stream = true,
                b"ENTRIESREAD" if !args.is_done() => match args.integer()? {
                    ..-1 => {
                        return Err(Failure::new("value for ENTRIESREAD must be positive or -1"));
                    }
                    count => position.entries_read = u64::try_from(count).ok(),
                },
                _ => return Err(args.misuse()),
            }
        }
        Ok(position)
    }

    fn in_stream(
        &self,
        stream: Option<&Stream>,
        parse: fn(&[u8]) -> Outcome<EntryId>,
    ) -> Outcome<GroupChange<'static>> {
        let (last_id, added) = stream.map_or((EntryId::MIN, 0), |stream| {
            (stream.last_id, stream.entries_added)
        });
        let last_delivered = if self.id == b"$" {
            last_id
        } else {
            parse(self.id)?
        };
        Ok(GroupChange::Positioned {
            last_delivered,
            entries_read: self.entries_read.map(|read| read.min(added)),
        })
    }
}

fn no_key() -> Failure {
    Failure::new(
        "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.",
    )
}

pub fn group_of<'a>(stream: &'a Stream, key: &[u8], name: &[u8]) -> Outcome<&'a Arc<Group>> {
    stream.group(name).ok_or_else(|| {
        Failure::quoting(
            "NOGROUP No such consumer group '{}' for key name '{}'",
            &[name, key],
        )
    })
}

fn find<'a>(store: &'a Store, key: &[u8], name: &[u8]) -> Outcome<(&'a Stream, &'a Group)> {
    let stream = store.stream(key)?.ok_or_else(no_key)?;
    Ok((stream, group_of(stream, key, name)?))
}

pub fn create(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let position = Position::parse(args, true)?;
    let stream = cx.store.stream(key)?;
    if stream.is_none() && !position.makes_stream {
        return Err(no_key());
    } else if args.len() > 4 {
        return Err(args.misuse());
    }
    let change = position.in_stream(stream, ids::parse_id)?;
    match stream.map(|stream| stream.group(name)) {
        Some(Some(_)) => {
            return Err(Failure::coded(
                "BUSYGROUP Consumer Group name already exists",
            ));
        }
        Some(None) => {}
        None => add::create(&mut cx.store, cx.services, key, 0)?,
    }
    cx.store.commit_group(key, name, change);
    cx.services.policies.stamp_group(&mut cx.store, key, name);
    cx.reply.ok();
    Ok(())
}

pub fn setid(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let position = Position::parse(args, false)?;
    let (stream, _) = find(&cx.store, key, name)?;
    if args.len() > 3 {
        return Err(args.misuse());
    }
    let change = position.in_stream(Some(stream), |id| ids::parse_bound(id, 0))?;
    cx.store.commit_group(key, name, change);
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let exists = cx
        .store
        .stream(key)?
        .ok_or_else(no_key)?
        .group(name)
        .is_some();
    if exists {
        cx.store.commit_group(key, name, GroupChange::Destroyed);
    }
    cx.reply.boolean(exists);
    Ok(())
}

pub fn create_consumer(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let is_new = find(&cx.store, key, name)?.1.owner(consumer).is_none();
    if is_new {
        cx.store.commit_group(
            key,
            name,
            GroupChange::ConsumerSeen {
                consumer,
                at_ms: cx.store.now_ms,
            },
        );
    }
    cx.reply.boolean(is_new);
    Ok(())
}

pub fn delete_consumer(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (_, group) = find(&cx.store, key, name)?;
    let pending = group
        .owner(consumer)
        .and_then(|owner| group.consumer(owner))
        .map(|consumer| consumer.pending);
    if pending.is_some() {
        cx.store
            .commit_group(key, name, GroupChange::ConsumerDeleted { consumer });
    }
    cx.reply.integer(pending.unwrap_or(0));
    Ok(())
}
