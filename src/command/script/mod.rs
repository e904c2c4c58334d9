//! Lua scripts. One runs under the lock from start to end, and is one unit of the log.

mod budget;
mod cache;
mod call;
mod convert;
mod json;
mod library;
mod sandbox;
mod stack;
mod watchdog;

use std::ops::Range;
use std::sync::Arc;

use super::table::Keys;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::acl::Access;
use crate::resp::{Request, parse_integer};
use cache::{Cache, Digest, Origin};
use sandbox::{Sandbox, Script};

const CACHING: &[Flags] = &[Flags::NO_SCRIPT];
const RUNNING: &[Flags] = &[Flags::NO_SCRIPT, Flags::OPTIONAL_KEYS];
const READING: &[Flags] = &[Flags::NO_SCRIPT, Flags::OPTIONAL_KEYS, Flags::READ];
const KEYS: Keys = Keys::Movable(key_positions);
const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMANDS: &[Command] = &[
    Command::new(
        "eval",
        -3,
        |cx, args| eval(cx, args, Access::READ_WRITE),
        RUNNING,
    )
    .keys(KEYS, Access::READ_WRITE)
    .doc(
        BY_SOURCE,
        "Runs a script. A crash leaves all of its changes or none.",
    ),
    Command::new(
        "eval_ro",
        -3,
        |cx, args| eval(cx, args, Access::READ),
        READING,
    )
    .keys(KEYS, Access::READ)
    .doc(BY_SOURCE, "Runs a script that may only read."),
    Command::new(
        "evalsha",
        -3,
        |cx, args| evalsha(cx, args, Access::READ_WRITE),
        RUNNING,
    )
    .keys(KEYS, Access::READ_WRITE)
    .doc(BY_DIGEST, "Runs a cached script."),
    Command::new(
        "evalsha_ro",
        -3,
        |cx, args| evalsha(cx, args, Access::READ),
        READING,
    )
    .keys(KEYS, Access::READ)
    .doc(BY_DIGEST, "Runs a cached script that may only read."),
    Command::container(
        "script",
        &[
            Command::new("script|load", 3, load, CACHING)
                .doc("script", "Caches a script, and returns its SHA-1."),
            Command::new("script|exists", -3, exists, CACHING)
                .doc("sha1 [sha1 ...]", "Says which scripts are cached."),
            Command::new("script|flush", -2, flush, CACHING)
                .doc("[ASYNC | SYNC]", "Empties the cache of scripts."),
            Command::help("script|help"),
        ],
    )
    .doc("", "Manages the cache of scripts."),
];

#[derive(Default)]
pub struct Scripts {
    cache: Cache,
    /// Made for the first script.
    sandbox: Option<Arc<Sandbox>>,
}

impl Scripts {
    /// The script with this source, from the cache or else compiled into it.
    fn load(&mut self, source: &[u8], origin: Origin) -> Outcome<Arc<Script>> {
        if let Some(script) = self.cache.get_by_source(source, origin) {
            return Ok(script);
        }
        let digest = sha1_smol::Sha1::from(source).digest().bytes();
        if self.cache.contains(&digest) {
            return Err(Failure::new("a different script has the same SHA-1"));
        }
        let sandbox = match &self.sandbox {
            Some(sandbox) => sandbox,
            None => self.sandbox.insert(Sandbox::new()?.into()),
        };
        let script = Arc::new(sandbox.compile(source, digest)?);
        self.cache.insert(script.clone(), source.into(), origin);
        Ok(script)
    }
}

fn key_positions(request: Request) -> Range<usize> {
    let count = request.word(2).and_then(parse_integer);
    let count = count.and_then(|count| usize::try_from(count).ok());
    3..3 + count
        .filter(|count| count + 3 <= request.word_count())
        .unwrap_or(0)
}

fn key_count(args: &mut Args) -> Outcome<usize> {
    let count = args.unsigned("Number of keys can't be negative")?;
    (usize::try_from(count)
        .ok()
        .filter(|&count| count <= args.len()))
    .ok_or_else(|| Failure::new("Number of keys can't be greater than number of args"))
}

fn parse_digest(text: &[u8]) -> Option<Digest> {
    hex::FromHex::from_hex(text).ok()
}

fn eval(cx: &mut Context, mut args: Args, access: Access) -> Outcome {
    let (source, key_count) = (args.bytes()?, key_count(&mut args)?);
    let script = cx.services.scripts.load(source, Origin::Eval)?;
    script.run(cx, args, key_count, access)
}

fn evalsha(cx: &mut Context, mut args: Args, access: Access) -> Outcome {
    let missing = || Failure::coded("NOSCRIPT No matching script. Please use EVAL.");
    let digest = parse_digest(args.bytes()?).ok_or_else(missing)?;
    let key_count = key_count(&mut args)?;
    let script = cx.services.scripts.cache.get(&digest, Origin::Eval);
    script.ok_or_else(missing)?.run(cx, args, key_count, access)
}

fn load(cx: &mut Context, mut args: Args) -> Outcome {
    let script = cx.services.scripts.load(args.bytes()?, Origin::Load)?;
    cx.reply.bulk(hex::encode(script.digest));
    Ok(())
}

fn exists(cx: &mut Context, digests: Args) -> Outcome {
    let cache = &cx.services.scripts.cache;
    cx.reply.array(digests.len());
    for digest in digests.map(parse_digest) {
        cx.reply
            .boolean(digest.is_some_and(|digest| cache.contains(&digest)));
    }
    Ok(())
}

fn flush(cx: &mut Context, mut args: Args) -> Outcome {
    _ = args.take_if("async") || args.take_if("sync");
    if !args.is_done() {
        return Err(Failure::new("SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    cx.services.scripts = Scripts::default();
    cx.reply.ok();
    Ok(())
}
