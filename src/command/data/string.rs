//! Strings and counters.

use super::{GROWS, READS, SHRINKS, bulk_or_null, incremented, reply_count};
use crate::acl::Access;
use crate::command::table::Keys;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, auth};
use crate::resp::parse_integer;
use crate::state::Change;
use crate::state::data::Blob;

pub const COMMANDS: &[Command] = &[
    Command::new("set", -3, set, &[Flags::GROW])
        .key(1, Access::WRITE)
        .doc(
            "key value [NX | XX] [GET] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
            "Sets a key to a string, replacing a value of any type.",
        ),
    Command::new("setnx", 3, setnx, GROWS)
        .key(1, Access::WRITE)
        .doc("key value", "Sets a key to a string unless it exists."),
    Command::new("setex", 4, |cx, args| set_expiring(cx, args, Clock::Seconds, "setex"), &[Flags::GROW])
        .key(1, Access::WRITE)
        .doc("key seconds value", "Sets a string that expires."),
    Command::new("psetex", 4, |cx, args| set_expiring(cx, args, Clock::Milliseconds, "psetex"), &[Flags::GROW])
        .key(1, Access::WRITE)
        .doc("key milliseconds value", "Sets a string that expires."),
    Command::new("get", 2, get, READS)
        .key(1, Access::READ)
        .doc("key", "Returns a string."),
    Command::new("getdel", 2, getdel, SHRINKS)
        .key(1, Access::READ_WRITE)
        .doc("key", "Returns a string and deletes it."),
    Command::new("mget", -2, mget, READS)
        .keys(Keys::Range { first: 1, last: -1 }, Access::READ)
        .doc("key [key ...]", "Returns several strings."),
    Command::new("strlen", 2, strlen, READS)
        .key(1, Access::METADATA)
        .doc("key", "Returns a string's length."),
    Command::new("incr", 2, |cx, args| count(cx, args, 1), GROWS)
        .key(1, Access::READ_WRITE)
        .doc("key", "Adds one to a counter."),
    Command::new("incrby", 3, |cx, args| count(cx, args, 1), GROWS)
        .key(1, Access::READ_WRITE)
        .doc("key increment", "Adds to a counter."),
    Command::new("decr", 2, |cx, args| count(cx, args, -1), GROWS)
        .key(1, Access::READ_WRITE)
        .doc("key", "Subtracts one from a counter."),
    Command::new("decrby", 3, |cx, args| count(cx, args, -1), GROWS)
        .key(1, Access::READ_WRITE)
        .doc("key decrement", "Subtracts from a counter."),
];

/// How an expiry is given.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl Clock {
    fn expiry_ms(self, word: &[u8], now_ms: u64, command: &str) -> Outcome<u64> {
        let time = parse_integer(word).ok_or_else(Failure::not_integer)?;
        let (unit_ms, origin_ms) = match self {
            Self::Seconds => (1000, now_ms),
            Self::Milliseconds => (1, now_ms),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        };
        let span_ms = time.checked_mul(unit_ms).filter(|_| time > 0);
        let at_ms = span_ms.and_then(|span_ms| span_ms.checked_add_unsigned(origin_ms));
        (at_ms.map(i64::unsigned_abs))
            .ok_or_else(|| Failure::new(format_args!("invalid expire time in '{command}' command")))
    }
}

#[derive(Default)]
struct SetOptions<'a> {
    /// True for XX, false for NX.
    must_exist: Option<bool>,
    returns_old: bool,
    keeps_expiry: bool,
    expiry: Option<(Clock, &'a [u8])>,
}

impl<'a> SetOptions<'a> {
    /// An option may be repeated, but not contradicted.
    fn parse(mut args: Args<'a>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = args.keyword() {
            let mut expire = |clock| match options.expiry.replace((clock, args.bytes()?)) {
                Some((earlier, _)) if earlier != clock => Err(Failure::syntax()),
                _ => Ok(()),
            };
            match keyword.upper() {
                b"NX" if options.must_exist != Some(true) => options.must_exist = Some(false),
                b"XX" if options.must_exist != Some(false) => options.must_exist = Some(true),
                b"GET" => options.returns_old = true,
                b"KEEPTTL" => options.keeps_expiry = true,
                b"EX" => expire(Clock::Seconds)?,
                b"PX" => expire(Clock::Milliseconds)?,
                b"EXAT" => expire(Clock::UnixSeconds)?,
                b"PXAT" => expire(Clock::UnixMilliseconds)?,
                _ => return Err(Failure::syntax()),
            }
        }
        if options.keeps_expiry && options.expiry.is_some() {
            return Err(Failure::syntax());
        }
        Ok(options)
    }
}

fn set(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, value, now_ms) = (args.bytes()?, args.bytes()?, cx.store.now_ms);
    let options = SetOptions::parse(args)?;
    if options.returns_old {
        auth::authorize_read(cx, key)?;
    }
    let expiry = (options.expiry).map(|(clock, word)| clock.expiry_ms(word, now_ms, "set"));
    let mut expires_at_ms = expiry.transpose()?;
    let exists = || cx.store.object(key).is_some();
    let is_allowed = options.must_exist.is_none_or(|must| must == exists());
    if options.keeps_expiry {
        expires_at_ms = cx.store.object(key).and_then(|old| old.expires_at_ms);
    }
    match (options.returns_old, is_allowed) {
        (true, _) => bulk_or_null(cx.reply, cx.store.string(key)?),
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    let is_past = expires_at_ms.is_some_and(|at_ms| at_ms < now_ms);
    if is_allowed && !is_past {
        store(cx, key, value, expires_at_ms);
    } else if is_allowed && exists() {
        cx.store.commit(key, Change::Deleted);
    }
    Ok(())
}

fn store(cx: &mut Context, key: &[u8], value: &[u8], expires_at_ms: Option<u64>) {
    let change = Change::StringSet {
        value,
        expires_at_ms,
    };
    cx.store.commit(key, change);
}

fn setnx(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let is_new = cx.store.object(key).is_none();
    if is_new {
        store(cx, key, value, None);
    }
    cx.reply.boolean(is_new);
    Ok(())
}

fn set_expiring(cx: &mut Context, mut args: Args, clock: Clock, command: &str) -> Outcome {
    let (key, time, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let at_ms = clock.expiry_ms(time, cx.store.now_ms, command)?;
    store(cx, key, value, Some(at_ms));
    cx.reply.ok();
    Ok(())
}

fn get(cx: &mut Context, mut args: Args) -> Outcome {
    bulk_or_null(cx.reply, cx.store.string(args.bytes()?)?);
    Ok(())
}

fn getdel(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let value = cx.store.string(key)?;
    bulk_or_null(cx.reply, value);
    if value.is_some() {
        cx.store.commit(key, Change::Deleted);
    }
    Ok(())
}

fn mget(cx: &mut Context, keys: Args) -> Outcome {
    cx.reply.array(keys.len());
    let strings = keys.map(|key| cx.store.string(key).unwrap_or_default());
    cx.reply
        .values(strings.map(|found| found.map(Blob::shared)));
    Ok(())
}

fn strlen(cx: &mut Context, mut args: Args) -> Outcome {
    let len = cx
        .store
        .string(args.bytes()?)?
        .map_or(0, |string| string.len());
    reply_count(cx, len)
}

/// INCR, INCRBY, DECR and DECRBY.
fn count(cx: &mut Context, mut args: Args, sign: i64) -> Outcome {
    let key = args.bytes()?;
    let amount = if args.is_done() { 1 } else { args.integer()? };
    let by = (amount.checked_mul(sign)).ok_or_else(|| Failure::new("decrement would overflow"))?;
    let sum = incremented(cx.store.string(key)?, by, Failure::not_integer)?;
    let expires_at_ms = cx.store.object(key).and_then(|old| old.expires_at_ms);
    let mut text = itoa::Buffer::new();
    store(cx, key, text.format(sum).as_bytes(), expires_at_ms);
    cx.reply.integer(sum);
    Ok(())
}
