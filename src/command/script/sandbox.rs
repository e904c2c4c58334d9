//! Compiles scripts, and runs them within their budget.
//!
//! All scripts share one Luau state. Nothing in it is writable from one run to the next.

use std::cell::RefCell;
use std::sync::Arc;

use mlua::chunk::{ChunkMode, Compiler};
use mlua::{Lua, RegistryKey};

use super::budget::{Budget, out_of_memory};
use super::cache::Digest;
use super::call::Caller;
use super::convert;
use super::library::Library;
use super::stack::{self, Value};
use super::watchdog::Watchdog;
use crate::acl::Access;
use crate::command::{Args, Context, Failure, Outcome};

/// The compiler can be neither interrupted nor held to a memory limit.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// A run that grows the heap by more has its garbage collected at once.
const TOLERATED_GARBAGE_BYTES: usize = 8 << 20;

/// Turns off two of Luau's optimisations. It would use its own `pcall` inside a coroutine, and not
/// Redis's. And unless it sees `setfenv`, it keeps the closures of a script's first run for the next,
/// with all that they hold.
const PREFIX: &[u8] = b"local pcall = pcall; if false then setfenv() end;";

pub struct Sandbox {
    compiler: Compiler,
    library: Library,
    watchdog: Watchdog,
    lua: Lua,
}

pub struct Script {
    pub digest: Digest,
    /// What its `#!lua` line says that it needs, if it has one.
    declared: Option<Access>,
    function: RegistryKey,
    sandbox: Arc<Sandbox>,
}

impl Sandbox {
    pub fn new() -> Outcome<Self> {
        let lua = Lua::new();
        let library = Library::new(&lua)?;
        Ok(Self {
            compiler: Compiler::new().set_mutable_globals(&library.unknown_globals),
            watchdog: Watchdog::new(&lua).map_err(Failure::new)?,
            library,
            lua,
        })
    }

    pub fn compile(self: &Arc<Self>, source: &[u8], digest: Digest) -> Outcome<Script> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Failure::new(format_args!(
                "the script is over {MAX_SOURCE_BYTES} bytes long"
            )));
        }
        let (declared, source) = split_shebang(source)?;
        // Compiling apart from loading means that no client's bytes are ever taken for bytecode.
        let bytecode = (self.compiler)
            .compile([PREFIX, source].concat())
            .map_err(|error| match error {
                mlua::Error::SyntaxError { message, .. } => Failure::new(format_args!(
                    "Error compiling script (new function): user_script:{message}"
                )),
                other => other.into(),
            })?;
        self.lua.set_memory_limit(0)?;
        self.lua.expire_registry_values();
        self.library.forget_arguments()?;
        let function = (self.lua.load(bytecode))
            .set_mode(ChunkMode::Binary)
            .set_name("=user_script")
            .into_function()?;
        Ok(Script {
            digest,
            declared,
            function: self.lua.create_registry_value(function)?,
            sandbox: self.clone(),
        })
    }
}

/// Reads a first line such as `#!lua flags=no-writes`. The rest keeps its line numbers.
fn split_shebang(source: &[u8]) -> Outcome<(Option<Access>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end =
        memchr::memchr(b'\n', source).ok_or_else(|| Failure::new("Invalid script shebang"))?;
    let (line, rest) = source.split_at(end);
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    if let Some(engine) = words.next().filter(|&engine| engine != b"#!lua") {
        return Err(Failure::quoting(
            "ERR Unexpected engine in script shebang: {}",
            &[engine],
        ));
    }
    let mut access = Access::READ_WRITE;
    for option in words {
        let flags = (option.strip_prefix(b"flags="))
            .ok_or_else(|| Failure::quoting("ERR Unknown lua shebang option: {}", &[option]))?;
        for flag in flags.split(|&byte| byte == b',') {
            match flag {
                b"no-writes" => access = Access::READ,
                b"" | b"allow-oom" | b"allow-stale" | b"no-cluster" | b"allow-cross-slot-keys" => {}
                _ => {
                    return Err(Failure::quoting(
                        "ERR Unexpected flag in script shebang: {}",
                        &[flag],
                    ));
                }
            }
        }
    }
    Ok((Some(access), rest))
}

impl Script {
    /// Runs with the first `key_count` of `args` as KEYS and the rest as ARGV, and replies.
    pub fn run(&self, cx: &mut Context, args: Args, key_count: usize, allowed: Access) -> Outcome {
        let access = self.declared.unwrap_or(allowed);
        if access.write && !allowed.write {
            return Err(Failure::new(
                "Can not execute a script with write flag using *_ro command.",
            ));
        }
        let Sandbox {
            library,
            watchdog,
            lua,
            ..
        } = &*self.sandbox;
        let budget = Budget::starting_now(&cx.services.settings, watchdog);
        let heap_bytes = lua.used_memory();
        lua.set_memory_limit(heap_bytes.saturating_add(budget.memory_bytes))?;
        let caller = RefCell::new(Caller::new(cx, budget, access));
        let outcome = stack::enter(lua, &caller, |stack| {
            library.run(stack, &self.function, args, key_count);
            let below = stack.len() - 3;
            let mut results = stack.values().skip(below);
            match [(); 3].map(|()| results.next().unwrap_or(Value::Nil)) {
                [Value::Boolean(true), result, _] => caller.borrow_mut().answer(result),
                [_, error, line] => Err(self.failure(error, line)),
            }
        });
        if lua.used_memory() > heap_bytes + TOLERATED_GARBAGE_BYTES {
            lua.set_memory_limit(0)?;
            library.forget_arguments()?;
            lua.gc_collect()?;
        }
        // Outside the script's own code, only the two limits raise errors. Being out of time shows
        // as whichever error the interrupted script ended with.
        (outcome.unwrap_or_else(|| Err(out_of_memory())))
            .map_err(|failure| budget.check_time().err().unwrap_or(failure))
    }

    /// The reply for a value that the script raised.
    fn failure(&self, error: Value, line: Value) -> Failure {
        let failure = convert::failure(error).unwrap_or_else(|| match (error, error.word()) {
            (Value::Table(_), _) => Failure::new("unknown error"),
            // Luau's own words.
            (Value::String(b"not enough memory"), _) => out_of_memory(),
            (_, Some(text)) => Failure::quoting("ERR {}", &[&text]),
            (_, None) => Failure::new(error.type_name()),
        });
        let Value::Number(line) = line else {
            return failure;
        };
        let digest = hex::encode(self.digest);
        let place = format!(" script: {digest}, on @user_script:{line}.");
        Failure::coded([failure.text(), place.as_bytes()].concat())
    }
}
