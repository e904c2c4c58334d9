//! Commands on keys of any type, and on whole databases.

use super::connection::database_index;
use super::table::Keys;
use super::{Args, Command, Context, Failure, Flags, Outcome, Reply};
use crate::acl::Access;
use crate::glob;
use crate::state::{Change, DATABASES, Object};

const ALL_KEYS: Keys = Keys::Range { first: 1, last: -1 };
const TWO_KEYS: Keys = Keys::Range { first: 1, last: 2 };

pub const COMMANDS: &[Command] = &[
    Command::new("del", -2, del, &[Flags::FREE])
        .keys(ALL_KEYS, Access::WRITE)
        .doc("key [key ...]", "Deletes keys."),
    Command::new("unlink", -2, del, &[Flags::FREE, Flags::FAST])
        .keys(ALL_KEYS, Access::WRITE)
        .doc("key [key ...]", "The same as DEL, which never stalls."),
    Command::new("exists", -2, exists, &[Flags::READ, Flags::FAST])
        .keys(ALL_KEYS, Access::METADATA)
        .doc("key [key ...]", "Counts the keys that exist."),
    Command::new("type", 2, type_of, &[Flags::READ, Flags::FAST])
        .key(1, Access::METADATA)
        .doc("key", "Names a key's type."),
    Command::new("rename", 3, rename, &[Flags::WRITE])
        .keys(TWO_KEYS, Access::READ_WRITE)
        .doc(
            "key newkey",
            "Renames a key, replacing any that has the new name.",
        ),
    Command::new("renamenx", 3, renamenx, &[Flags::WRITE, Flags::FAST])
        .keys(TWO_KEYS, Access::READ_WRITE)
        .doc("key newkey", "Renames a key, unless the new name is taken."),
    Command::new("keys", 2, keys, &[Flags::READ, Flags::DANGEROUS])
        .doc("pattern", "Lists the keys that match, all at once."),
    Command::new("scan", -2, scan, &[Flags::READ]).doc(
        "cursor [MATCH pattern] [COUNT count] [TYPE type]",
        "Lists keys, a few at a time.",
    ),
    Command::new("dbsize", 1, dbsize, &[Flags::READ, Flags::FAST])
        .doc("", "Counts the database's keys."),
    Command::new(
        "swapdb",
        3,
        swapdb,
        &[Flags::WRITE, Flags::FAST, Flags::DANGEROUS],
    )
    .doc("index1 index2", "Exchanges two databases."),
    Command::new("flushdb", -1, flushdb, &[Flags::FREE, Flags::DANGEROUS])
        .doc("[ASYNC | SYNC]", "Empties the database."),
    Command::new("flushall", -1, flushall, &[Flags::FREE, Flags::DANGEROUS])
        .doc("[ASYNC | SYNC]", "Empties every database."),
];

fn del(cx: &mut Context, keys: Args) -> Outcome {
    let mut deleted = 0;
    for key in keys {
        if cx.store.object(key).is_some() {
            cx.store.commit(key, Change::Deleted);
            deleted += 1;
        }
    }
    cx.reply.integer(deleted);
    Ok(())
}

fn exists(cx: &mut Context, keys: Args) -> Outcome {
    cx.reply
        .integer(keys.filter(|key| cx.store.object(key).is_some()).count());
    Ok(())
}

fn type_of(cx: &mut Context, mut args: Args) -> Outcome {
    cx.reply.status(
        cx.store
            .object(args.bytes()?)
            .map_or("none", |object| object.value.type_name()),
    );
    Ok(())
}

fn rename(cx: &mut Context, mut args: Args) -> Outcome {
    let (from, to) = (args.bytes()?, args.bytes()?);
    cx.store.object(from).ok_or_else(Failure::no_such_key)?;
    if from != to {
        cx.store.commit(from, Change::Renamed { to });
    }
    cx.reply.ok();
    Ok(())
}

fn renamenx(cx: &mut Context, mut args: Args) -> Outcome {
    let (from, to) = (args.bytes()?, args.bytes()?);
    cx.store.object(from).ok_or_else(Failure::no_such_key)?;
    let is_free = cx.store.object(to).is_none();
    if is_free {
        cx.store.commit(from, Change::Renamed { to });
    }
    cx.reply.boolean(is_free);
    Ok(())
}

pub(super) fn limited_pattern(pattern: &[u8]) -> Outcome<&[u8]> {
    let most = glob::MAX_PATTERN_BYTES;
    let too_long = || Failure::new(format_args!("a pattern cannot be longer than {most} bytes"));
    (pattern.len() <= most)
        .then_some(pattern)
        .ok_or_else(too_long)
}

fn keys(cx: &mut Context, mut args: Args) -> Outcome {
    let pattern = limited_pattern(args.bytes()?)?;
    let objects = cx.store.database().scan(0).map(|(_, object)| object);
    write_matching_keys(cx.reply, objects, pattern, cx.store.now_ms);
    Ok(())
}

/// The cursor is a slot, and a key never changes slot, so no lasting key is missed or repeated.
fn scan(cx: &mut Context, mut args: Args) -> Outcome {
    let cursor = str::from_utf8(args.bytes()?).ok();
    let cursor: u64 = cursor
        .and_then(|cursor| cursor.parse().ok())
        .ok_or_else(|| Failure::new("invalid cursor"))?;
    let (mut pattern, mut count, mut type_name) = (&b"*"[..], 10, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"MATCH" => pattern = limited_pattern(args.bytes()?)?,
            b"TYPE" => type_name = Some(args.bytes()?),
            b"COUNT" => match usize::try_from(args.integer()?) {
                Ok(wanted @ 1..) => count = wanted,
                _ => return Err(Failure::syntax()),
            },
            _ => return Err(Failure::syntax()),
        }
    }
    let mut slots = cx
        .store
        .database()
        .scan(cursor.try_into().unwrap_or(u32::MAX));
    let is_of_type = |object: &&Object| {
        type_name.is_none_or(|name| name.eq_ignore_ascii_case(object.value.type_name().as_bytes()))
    };
    let page = slots.by_ref().take(count).map(|(_, object)| object);
    let page: Vec<_> = page.filter(is_of_type).collect();
    cx.reply.array(2);
    cx.reply
        .bulk(slots.next().map_or(0, |(slot, _)| slot).to_string());
    write_matching_keys(cx.reply, page.into_iter(), pattern, cx.store.now_ms);
    Ok(())
}

fn write_matching_keys<'a>(
    reply: &mut Reply,
    objects: impl Iterator<Item = &'a Object>,
    pattern: &[u8],
    now_ms: u64,
) {
    let header = reply.open();
    let matching =
        objects.filter(|object| !object.is_expired(now_ms) && glob::matches(pattern, &object.key));
    let count = reply.values(matching.map(|object| Some(&object.key)));
    reply.close(header, b'*', count);
}

fn dbsize(cx: &mut Context, _: Args) -> Outcome {
    cx.reply
        .integer(cx.store.database().live_key_count(cx.store.now_ms));
    Ok(())
}

fn swapdb(cx: &mut Context, mut args: Args) -> Outcome {
    let mut index = |which| {
        let index = args.integer().ok().and_then(|index| index.try_into().ok());
        index.ok_or_else(|| Failure::new(format_args!("invalid {which} DB index")))
    };
    let (first, second) = (index("first")?, index("second")?);
    let (db, with) = (database_index(first)?, database_index(second)?);
    if db != with {
        cx.store.db = db;
        cx.store.commit(b"", Change::Swapped { with });
        cx.store.db = cx.client.db;
    }
    cx.reply.ok();
    Ok(())
}

fn flushdb(cx: &mut Context, args: Args) -> Outcome {
    flush(cx, args, cx.client.db..cx.client.db + 1)
}

fn flushall(cx: &mut Context, args: Args) -> Outcome {
    flush(cx, args, 0..DATABASES as u8)
}

/// Memory is always freed in the background, so the two modes are the same.
fn flush(cx: &mut Context, mut args: Args, databases: std::ops::Range<u8>) -> Outcome {
    let _ = args.take_if("ASYNC") || args.take_if("SYNC");
    args.finish()?;
    for db in databases {
        cx.store.db = db;
        if cx.store.database().key_count() > 0 {
            cx.store.commit(b"", Change::Flushed);
        }
    }
    cx.store.db = cx.client.db;
    cx.reply.ok();
    Ok(())
}
