//! Compiles scripts, and runs them within their budget.
//!
//! All scripts share one Luau state. Nothing in it is writable from one run to the next.

use std::cell::RefCell;

use mlua::chunk::{ChunkMode, Compiler};
use mlua::{Function, Lua, LuaString, Value, VmState};

use super::budget::{Budget, out_of_memory};
use super::cache::Digest;
use super::call::Caller;
use super::convert::{self, ReplyWriter, text_field};
use super::library::{Library, returned};
use crate::acl::Access;
use crate::command::{Args, Context, Failure, Outcome};
use crate::resp::Protocol;

/// The compiler can be neither interrupted nor held to a memory limit.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// A run that grows the heap by more has its garbage collected at once.
const TOLERATED_GARBAGE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Sandbox {
    library: Library,
    lua: Lua,
}

#[derive(Clone)]
pub struct Script {
    pub digest: Digest,
    /// What its `#!lua` line says that it needs, if it has one.
    declared: Option<Access>,
    function: Function,
    sandbox: Sandbox,
}

impl Sandbox {
    pub fn new() -> Outcome<Self> {
        let lua = Lua::new();
        let library = Library::new(&lua)?;
        // It fails again at every call and loop, so a script cannot catch it and go on.
        lua.set_interrupt(
            |lua| match Budget::of(lua).map(|budget| budget.check_time()) {
                Ok(Err(_)) => Err(mlua::Error::runtime("out of time")),
                _ => Ok(VmState::Continue),
            },
        );
        Ok(Self { library, lua })
    }

    pub fn compile(&self, source: &[u8], digest: Digest) -> Outcome<Script> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Failure::new(format_args!(
                "the script is over {MAX_SOURCE_BYTES} bytes long"
            )));
        }
        let (declared, source) = split_shebang(source)?;
        // Compiling apart from loading means that no client's bytes are ever taken for bytecode.
        let bytecode = Compiler::new()
            .compile(source)
            .map_err(|error| match error {
                mlua::Error::SyntaxError { message, .. } => Failure::new(format_args!(
                    "Error compiling script (new function): user_script:{message}"
                )),
                other => other.into(),
            })?;
        let function = (self.lua.load(bytecode))
            .set_mode(ChunkMode::Binary)
            .set_name("=user_script")
            .set_environment(self.library.globals.clone())
            .into_function()?;
        Ok(Script {
            digest,
            declared,
            function,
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
        let Sandbox { library, lua } = &self.sandbox;
        let budget = Budget::starting_now(&cx.services.settings);
        let heap_bytes = lua.used_memory();
        lua.set_app_data(budget);
        lua.set_memory_limit(heap_bytes + budget.memory_bytes)?;
        let outcome = self.evaluate(Caller::new(cx, budget, access), args, key_count);
        lua.set_memory_limit(0)?;
        lua.remove_app_data::<Budget>();
        library.set_arguments(None, None)?;

        let outcome = outcome.and_then(|(value, script_protocol)| {
            if let Value::Table(table) = &value
                && let Some(text) = text_field(table, "err")?
            {
                return Err(Failure::coded(&*text.as_bytes()));
            }
            let (start, out) = (cx.reply.bytes.len(), &mut **cx.reply);
            ReplyWriter {
                out,
                start,
                budget,
                script_protocol,
            }
            .write(&value, 0)
        });
        if lua.used_memory() > heap_bytes + TOLERATED_GARBAGE_BYTES {
            lua.gc_collect()?;
        }
        // Being out of time shows as whichever error the interrupted script ended with.
        outcome.map_err(|failure| budget.check_time().err().unwrap_or(failure))
    }

    /// The script's result, and the protocol that it chose.
    fn evaluate(&self, caller: Caller, args: Args, key_count: usize) -> Outcome<(Value, Protocol)> {
        let Sandbox { library, lua } = &self.sandbox;
        let words = args.map(LuaString::wrap);
        library.set_arguments(
            Some(lua.create_sequence_from(words.clone().take(key_count))?),
            Some(lua.create_sequence_from(words.skip(key_count))?),
        )?;
        let caller = RefCell::new(caller);
        let (is_ok, value, line): (bool, Value, Option<u32>) = lua.scope(|scope| {
            let call = scope.create_function(|lua, words| {
                returned(lua, caller.borrow_mut().call(lua, words))
            })?;
            let setresp = scope.create_function(|lua, version: Value| {
                let chosen = protocol(&version).map(|chosen| caller.borrow_mut().protocol = chosen);
                returned(lua, chosen.map(|()| Value::Nil))
            })?;
            library.host.raw_set("call", call)?;
            library.host.raw_set("setresp", setresp)?;
            library.runner.call(&self.function)
        })?;
        if is_ok {
            return Ok((value, caller.borrow().protocol));
        }
        let place = line.map(|line| {
            format!(
                " script: {}, on @user_script:{line}.",
                hex::encode(self.digest)
            )
        });
        let failure = raised(value)?;
        Err(Failure::coded(
            [failure.text(), place.unwrap_or_default().as_bytes()].concat(),
        ))
    }
}

fn protocol(version: &Value) -> Outcome<Protocol> {
    match version {
        Value::Integer(2) => Ok(Protocol::Resp2),
        Value::Integer(3) => Ok(Protocol::Resp3),
        _ => Err(Failure::new("RESP version must be 2 or 3.")),
    }
}

/// The reply for a value that a script raised.
fn raised(value: Value) -> Outcome<Failure> {
    Ok(match value {
        Value::Table(table) => match text_field(&table, "err")? {
            Some(text) => Failure::coded(&*text.as_bytes()),
            None => Failure::new("unknown error"),
        },
        Value::Error(error) => Failure::from(*error),
        // Luau's own words.
        Value::String(text) if text == "not enough memory" => out_of_memory(),
        other => match convert::word(&other) {
            Some(text) => Failure::quoting("ERR {}", &[&text]),
            None => Failure::new(other.type_name()),
        },
    })
}
