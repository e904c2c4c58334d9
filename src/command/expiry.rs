//! When keys expire. The log holds absolute times, so a restart does not extend a key's life.

use super::table::Handler;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::acl::Access;
use crate::state::Change;

const SECONDS: i64 = 1000;
const MILLISECONDS: i64 = 1;
const FROM_NOW: bool = true;
const FROM_EPOCH: bool = false;

pub const COMMANDS: &[Command] = &[
    setter("expire", expire::<SECONDS, FROM_NOW>).doc(
        "key seconds [NX | XX | GT | LT]",
        "Makes a key expire after so many seconds.",
    ),
    setter("pexpire", expire::<MILLISECONDS, FROM_NOW>).doc(
        "key milliseconds [NX | XX | GT | LT]",
        "Makes a key expire after so many milliseconds.",
    ),
    setter("expireat", expire::<SECONDS, FROM_EPOCH>).doc(
        "key unix-time-seconds [NX | XX | GT | LT]",
        "Makes a key expire at a time in seconds.",
    ),
    setter("pexpireat", expire::<MILLISECONDS, FROM_EPOCH>).doc(
        "key unix-time-milliseconds [NX | XX | GT | LT]",
        "Makes a key expire at a time in milliseconds.",
    ),
    getter("ttl", expiry::<SECONDS, FROM_NOW>).doc("key", "Gives the seconds until a key expires."),
    getter("pttl", expiry::<MILLISECONDS, FROM_NOW>)
        .doc("key", "Gives the milliseconds until a key expires."),
    getter("expiretime", expiry::<SECONDS, FROM_EPOCH>)
        .doc("key", "Gives the time at which a key expires, in seconds."),
    getter("pexpiretime", expiry::<MILLISECONDS, FROM_EPOCH>).doc(
        "key",
        "Gives the time at which a key expires, in milliseconds.",
    ),
    Command::new("persist", 2, persist, &[Flags::WRITE, Flags::FAST])
        .key(1, Access::WRITE)
        .doc("key", "Stops a key from expiring."),
];

const fn setter(name: &'static str, run: Handler) -> Command {
    Command::new(name, -3, run, &[Flags::WRITE, Flags::FAST]).key(1, Access::WRITE)
}

const fn getter(name: &'static str, run: Handler) -> Command {
    Command::new(name, 2, run, &[Flags::READ, Flags::FAST]).key(1, Access::READ)
}

/// What must be true of the present expiry for a new one to replace it.
#[derive(Default)]
struct Conditions {
    if_none: bool,
    if_some: bool,
    if_later: bool,
    if_sooner: bool,
}

impl Conditions {
    fn parse(mut args: Args) -> Outcome<Self> {
        let mut parsed = Self::default();
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"NX" => parsed.if_none = true,
                b"XX" => parsed.if_some = true,
                b"GT" => parsed.if_later = true,
                b"LT" => parsed.if_sooner = true,
                _ => {
                    return Err(Failure::quoting(
                        "ERR Unsupported option {}",
                        &[option.word],
                    ));
                }
            }
        }
        if parsed.if_none && (parsed.if_some || parsed.if_later || parsed.if_sooner) {
            Err(Failure::new(
                "NX and XX, GT or LT options at the same time are not compatible",
            ))
        } else if parsed.if_later && parsed.if_sooner {
            Err(Failure::new(
                "GT and LT options at the same time are not compatible",
            ))
        } else {
            Ok(parsed)
        }
    }

    /// No expiry counts as later than any.
    fn allow(&self, old_ms: Option<u64>, new_ms: u64) -> bool {
        match old_ms {
            None => !self.if_some && !self.if_later,
            Some(old_ms) => {
                !self.if_none
                    && (!self.if_later || new_ms > old_ms)
                    && (!self.if_sooner || new_ms < old_ms)
            }
        }
    }
}

fn expire<const UNIT_MS: i64, const IS_RELATIVE: bool>(
    cx: &mut Context,
    mut args: Args,
) -> Outcome {
    let key = args.bytes()?;
    let time = args.integer();
    let conditions = Conditions::parse(args)?;
    let origin_ms = if IS_RELATIVE { cx.store.now_ms } else { 0 };
    let at_ms = time?
        .checked_mul(UNIT_MS)
        .and_then(|time_ms| time_ms.checked_add_unsigned(origin_ms))
        .ok_or_else(|| {
            let name = args
                .request()
                .word(0)
                .unwrap_or_default()
                .to_ascii_lowercase();
            Failure::quoting("ERR invalid expire time in '{}' command", &[&name])
        })?;
    let at_ms = u64::try_from(at_ms).unwrap_or(0);
    let object = cx.store.object(key);
    let applies = object.is_some_and(|object| conditions.allow(object.expires_at_ms, at_ms));
    if applies && at_ms <= cx.store.now_ms {
        cx.store.commit(key, Change::Deleted);
    } else if applies {
        cx.store.commit(key, Change::Expires { at_ms: Some(at_ms) });
    }
    cx.reply.boolean(applies);
    Ok(())
}

fn expiry<const UNIT_MS: i64, const IS_RELATIVE: bool>(
    cx: &mut Context,
    mut args: Args,
) -> Outcome {
    let origin_ms = if IS_RELATIVE { cx.store.now_ms } else { 0 };
    let unit_ms = UNIT_MS.unsigned_abs();
    match cx
        .store
        .object(args.bytes()?)
        .map(|object| object.expires_at_ms)
    {
        None => cx.reply.integer(-2),
        Some(None) => cx.reply.integer(-1),
        Some(Some(at_ms)) => cx
            .reply
            .integer((at_ms - origin_ms).saturating_add(unit_ms / 2) / unit_ms),
    }
    Ok(())
}

fn persist(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let expires = cx
        .store
        .object(key)
        .is_some_and(|object| object.expires_at_ms.is_some());
    if expires {
        cx.store.commit(key, Change::Expires { at_ms: None });
    }
    cx.reply.boolean(expires);
    Ok(())
}
