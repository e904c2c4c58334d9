//! Commands on keys of any type, and on whole databases.

use super::table::Keys;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::acl::Access;
use crate::state::{Change, DATABASES};

const ALL_KEYS: Keys = Keys::Range { first: 1, last: -1 };

pub const COMMANDS: &[Command] = &[
    Command::new("del", -2, del, &[Flags::WRITE])
        .keys(ALL_KEYS, Access::WRITE)
        .doc("key [key ...]", "Deletes keys."),
    Command::new("exists", -2, exists, &[Flags::READ, Flags::FAST])
        .keys(ALL_KEYS, Access::METADATA)
        .doc("key [key ...]", "Counts the keys that exist."),
    Command::new("type", 2, type_of, &[Flags::READ, Flags::FAST])
        .key(1, Access::METADATA)
        .doc("key", "Names a key's type."),
    Command::new("rename", 3, rename, &[Flags::WRITE])
        .keys(ALL_KEYS, Access::READ_WRITE)
        .doc(
            "key newkey",
            "Renames a key, replacing any that has the new name.",
        ),
    Command::new("flushdb", -1, flushdb, &[Flags::WRITE, Flags::DANGEROUS])
        .doc("[ASYNC | SYNC]", "Empties the database."),
    Command::new("flushall", -1, flushall, &[Flags::WRITE, Flags::DANGEROUS])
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
