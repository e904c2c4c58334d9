//! Hashes.

use serde_bytes::Bytes;

use super::{GROWS, READS, SHRINKS, bulk_or_null, incremented, removal_of, reply_count};
use crate::acl::Access;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Reply, Store};
use crate::state::data::{Addition, Blob, Hash};

pub const COMMANDS: &[Command] = &[
    Command::new("hset", -4, hset, GROWS)
        .key(1, Access::WRITE)
        .doc(
            "key field value [field value ...]",
            "Sets fields of a hash.",
        ),
    Command::new("hsetnx", 4, hsetnx, GROWS)
        .key(1, Access::WRITE)
        .doc("key field value", "Sets a field unless it exists."),
    Command::new("hincrby", 4, hincrby, GROWS)
        .key(1, Access::READ_WRITE)
        .doc("key field increment", "Adds to the counter in a field."),
    Command::new("hget", 3, hget, READS)
        .key(1, Access::READ)
        .doc("key field", "Returns a field's value."),
    Command::new("hmget", -3, hmget, READS)
        .key(1, Access::READ)
        .doc("key field [field ...]", "Returns several fields' values."),
    Command::new("hgetall", 2, hgetall, &[Flags::READ])
        .key(1, Access::READ)
        .doc("key", "Returns all fields with their values."),
    Command::new("hexists", 3, hexists, READS)
        .key(1, Access::METADATA)
        .doc("key field", "Says whether a field exists."),
    Command::new("hlen", 2, hlen, READS)
        .key(1, Access::METADATA)
        .doc("key", "Counts the fields of a hash."),
    Command::new("hdel", -3, hdel, SHRINKS)
        .key(1, Access::WRITE)
        .doc("key field [field ...]", "Deletes fields of a hash."),
];

fn field_count(store: &Store, key: &[u8]) -> Outcome<usize> {
    Ok(store.hash(key)?.map_or(0, Hash::count))
}

fn field_value<'a>(store: &'a Store, key: &[u8], field: &[u8]) -> Outcome<Option<&'a Blob>> {
    Ok(store.hash(key)?.and_then(|hash| hash.get(field)))
}

fn set_field(store: &mut Store, key: &[u8], field: &[u8], value: &[u8]) -> Outcome {
    let fields = vec![(Bytes::new(field), Bytes::new(value))];
    store.add(key, field_count(store, key)?, Addition::Fields(fields));
    Ok(())
}

fn hset(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    if !args.len().is_multiple_of(2) {
        return Err(Failure::arity("hset"));
    }
    let before = field_count(&cx.store, key)?;
    let mut words = args.map(Bytes::new);
    let fields = std::iter::from_fn(|| words.next().zip(words.next())).collect();
    cx.store.add(key, before, Addition::Fields(fields));
    reply_count(cx, field_count(&cx.store, key)? - before)
}

fn hsetnx(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, field, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let is_new = field_value(&cx.store, key, field)?.is_none();
    if is_new {
        set_field(&mut cx.store, key, field, value)?;
    }
    cx.reply.boolean(is_new);
    Ok(())
}

fn hincrby(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, field, by) = (args.bytes()?, args.bytes()?, args.integer()?);
    let not_integer = || Failure::new("hash value is not an integer");
    let sum = incremented(field_value(&cx.store, key, field)?, by, not_integer)?;
    let mut text = itoa::Buffer::new();
    set_field(&mut cx.store, key, field, text.format(sum).as_bytes())?;
    cx.reply.integer(sum);
    Ok(())
}

fn hget(cx: &mut Context, mut args: Args) -> Outcome {
    let value = field_value(&cx.store, args.bytes()?, args.bytes()?)?;
    bulk_or_null(cx.reply, value);
    Ok(())
}

fn hmget(cx: &mut Context, mut args: Args) -> Outcome {
    let hash = cx.store.hash(args.bytes()?)?;
    cx.reply.array(args.len());
    let values = args.map(|field| Some(hash?.get(field)?.shared()));
    cx.reply.values(values);
    Ok(())
}

fn hgetall(cx: &mut Context, mut args: Args) -> Outcome {
    let hash = cx.store.hash(args.bytes()?)?;
    cx.reply.map(hash.map_or(0, Hash::count));
    match hash {
        Some(hash) if cx.reply.has_room_for(hash.heap_bytes()) => {
            (hash.iter()).for_each(|(field, value)| write_field(cx.reply, field, value));
        }
        Some(hash) => cx.reply.later(0, hash.snapshot(), |reply, (field, value)| {
            write_field(reply, &field, &value);
        }),
        None => {}
    }
    Ok(())
}

fn write_field(reply: &mut Reply, field: &Blob, value: &Blob) {
    reply.value(field.shared());
    reply.value(value.shared());
}

fn hexists(cx: &mut Context, mut args: Args) -> Outcome {
    let value = field_value(&cx.store, args.bytes()?, args.bytes()?)?;
    cx.reply.boolean(value.is_some());
    Ok(())
}

fn hlen(cx: &mut Context, mut args: Args) -> Outcome {
    reply_count(cx, field_count(&cx.store, args.bytes()?)?)
}

fn hdel(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let Some(hash) = cx.store.hash(key)? else {
        return reply_count(cx, 0);
    };
    let removal = removal_of(args, |field| hash.get(field).is_some());
    let removed = cx.store.remove(key, hash.count(), removal);
    reply_count(cx, removed)
}
