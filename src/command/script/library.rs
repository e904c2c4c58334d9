//! All that a script can see: a list of Luau's globals, `redis` and `cjson`, all read-only.

use std::borrow::Cow;

use mlua::{Function, Lua, RegistryKey, Table};

use super::call::Caller;
use super::json;
use super::stack::{self, Host, Raised, Stack, Value};
use crate::command::connection::REDIS_VERSION;
use crate::command::{Args, Failure, Outcome};
use crate::resp::Protocol;

/// Nothing here reaches a file, loads code or changes an environment.
const GLOBALS: &str = "_VERSION assert bit32 coroutine error gcinfo getmetatable ipairs math next \
    pairs rawequal rawget rawset select setmetatable string table tonumber tostring type unpack \
    utf8 xpcall";

const CONSTANTS: [(&str, u8); 4] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
];

/// The globals that differ from one run to the next.
const ARGUMENTS: [&str; 2] = ["KEYS", "ARGV"];

static REDIS: [(&str, Host); 7] = [
    ("call", |stack, caller| {
        caller.call(stack).map_err(|e| raise_table(stack, e))
    }),
    ("pcall", |stack, caller| {
        _ = caller.call(stack).map_err(|e| raise_table(stack, e));
        Ok(())
    }),
    ("log", |stack, _| {
        log(stack).map_err(|e| raise_table(stack, e))
    }),
    ("setresp", |stack, caller| {
        setresp(stack, caller).map_err(|e| raise_table(stack, e))
    }),
    ("sha1hex", |stack, _| {
        sha1hex(stack).map_err(|e| raise_table(stack, e))
    }),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
];

static CJSON: [(&str, Host); 2] = [
    ("encode", |stack, caller| {
        encode(stack, caller).map_err(|e| raise_text(stack, e))
    }),
    ("decode", |stack, _| {
        decode(stack).map_err(|e| raise_text(stack, e))
    }),
];

/// Returns the function that runs a script, and gives either its result, or its error and line.
const PRELUDE: &str = r#"
local env = ...
local debug_info = debug.info

local function plain_error(failure)
    if type(failure) == "table" and type(rawget(failure, "err")) == "string" then
        return failure.err
    end
    return failure
end
function env.pcall(body, ...)
    return xpcall(body, plain_error, ...)
end

-- All scripts share the collector, so none may steer it.
function env.collectgarbage(option)
    return if option == "count" then gcinfo() else 0
end

setmetatable(env, table.freeze({__index = function(_, name)
    if name == "KEYS" or name == "ARGV" then return nil end
    error(`Script attempted to access nonexistent global variable '{name}'`, 2)
end}))

local line
local function find_line(failure)
    for level = 2, 20 do
        local source, current = debug_info(level, "sl")
        if source == "user_script" then line = current break end
    end
    return failure
end
return function(script)
    line = nil
    local ok, result = xpcall(script, find_line)
    return ok, result, line
end
"#;

pub struct Library {
    globals: Table,
    /// The globals that the compiler must not take for Luau's own, or for constant.
    pub unknown_globals: Vec<String>,
    registered_globals: RegistryKey,
    runner: RegistryKey,
}

impl Library {
    pub fn new(lua: &Lua) -> mlua::Result<Self> {
        let standard = lua.globals();
        // Makes the standard libraries and the metatable of strings read-only, and gives the state
        // new globals. Scripts must have those: loading one looks its globals up there.
        lua.sandbox(true)?;
        let (globals, mut unknown_globals) = (lua.globals(), ARGUMENTS.map(String::from).to_vec());
        standard.for_each(|name: String, value: mlua::Value| {
            if GLOBALS.split_whitespace().any(|known| known == name) {
                return globals.raw_set(name, value);
            }
            unknown_globals.push(name);
            Ok(())
        })?;
        let redis = lua.create_table_from(CONSTANTS)?;
        let cjson = lua.create_table_from([("null", mlua::Value::NULL)])?;
        for (table, hosts) in [(&redis, &REDIS[..]), (&cjson, &CJSON)] {
            for (name, host) in hosts {
                table.raw_set(*name, stack::function(lua, host)?)?;
            }
        }
        // Older scripts ask for their effects to be logged, which is all that Millrace does.
        redis.raw_set("replicate_commands", lua.create_function(|_, ()| Ok(true))?)?;
        redis.raw_set("REDIS_VERSION", REDIS_VERSION)?;
        let parts = REDIS_VERSION.split('.').flat_map(str::parse::<u32>);
        redis.raw_set(
            "REDIS_VERSION_NUM",
            parts.fold(0, |number, part| number << 8 | part),
        )?;
        let tables = [("_G", &globals), ("redis", &redis), ("cjson", &cjson)];
        for (name, table) in tables {
            globals.raw_set(name, table)?;
        }
        let runner: Function = lua.load(PRELUDE).set_name("=redis").call(&globals)?;
        tables
            .iter()
            .for_each(|(_, table)| table.set_readonly(true));
        Ok(Self {
            registered_globals: lua.create_registry_value(&globals)?,
            runner: lua.create_registry_value(runner)?,
            globals,
            unknown_globals,
        })
    }

    /// Runs a script with the first `key_count` of `args` as KEYS and the rest as ARGV. It leaves
    /// three values on top: whether it succeeded, its result or error, and the line of an error.
    pub fn run(&self, stack: &mut Stack, script: &RegistryKey, mut args: Args, key_count: usize) {
        stack.push_registered(&self.registered_globals);
        stack.set_readonly(false);
        for (name, len) in ARGUMENTS.iter().zip([key_count, args.len() - key_count]) {
            stack.push_string(name.as_bytes());
            stack.push_table(len, 0);
            for (index, word) in (1..=len).zip(&mut args) {
                stack.push_string(word);
                stack.set_item(index);
            }
            stack.set_field();
        }
        stack.set_readonly(true);
        stack.push_registered(&self.runner);
        stack.push_registered(script);
        stack.call(3);
    }

    /// Must come before loading a script, which would otherwise keep those of the last run.
    pub fn forget_arguments(&self) -> mlua::Result<()> {
        self.globals.set_readonly(false);
        let outcome =
            (ARGUMENTS.iter()).try_for_each(|&name| self.globals.raw_set(name, mlua::Nil));
        self.globals.set_readonly(true);
        // Lets Luau look globals up once, on loading, and run its own functions without a call.
        self.globals.set_safeenv(true);
        outcome
    }
}

/// The functions of `redis` raise what stands for an error reply.
fn raise_table(stack: &mut Stack, failure: Failure) -> Raised {
    stack.push_tagged_text("err", failure.text());
    Raised
}

/// Those of `cjson` raise a message, as Lua's own do.
fn raise_text(stack: &mut Stack, failure: Failure) -> Raised {
    let text = failure.text();
    stack.push_with_place(text.strip_prefix(b"ERR ").unwrap_or(text));
    Raised
}

fn only_argument(stack: &mut Stack) -> Option<Value<'_>> {
    let mut values = stack.values();
    values.next().filter(|_| values.len() == 0)
}

const BAD_ARGUMENTS: &[u8] = b"ERR wrong number or type of arguments";

fn status_reply(stack: &mut Stack, _: &mut Caller) -> Result<(), Raised> {
    let (tag, text) = match only_argument(stack) {
        Some(Value::String(text)) => ("ok", text.to_vec()),
        _ => ("err", BAD_ARGUMENTS.to_vec()),
    };
    stack.push_tagged_text(tag, &text);
    Ok(())
}

/// The first word is the error's code, unless it is the only one.
fn error_reply(stack: &mut Stack, _: &mut Caller) -> Result<(), Raised> {
    let text = match only_argument(stack) {
        Some(Value::String(text)) => text.strip_prefix(b"-").unwrap_or(text),
        _ => BAD_ARGUMENTS,
    };
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    let text = [code, text].concat();
    stack.push_tagged_text("err", &text);
    Ok(())
}

fn setresp(stack: &mut Stack, caller: &mut Caller) -> Outcome {
    caller.protocol = match stack.values().next() {
        Some(Value::Number(2.0)) => Protocol::Resp2,
        Some(Value::Number(3.0)) => Protocol::Resp3,
        _ => return Err(Failure::new("RESP version must be 2 or 3.")),
    };
    stack.push_nil();
    Ok(())
}

fn sha1hex(stack: &mut Stack) -> Outcome {
    let text = only_argument(stack).ok_or_else(|| Failure::new("wrong number of arguments"))?;
    let digest = sha1_smol::Sha1::from(text.word().unwrap_or_default()).digest();
    stack.push_string(hex::encode(digest.bytes()).as_bytes());
    Ok(())
}

fn log(stack: &mut Stack) -> Outcome {
    const MAX_LINE_BYTES: usize = 4096;
    let values: Vec<_> = stack.values().collect();
    let Some((level, words @ [_, ..])) = values.split_first() else {
        return Err(Failure::new("redis.log() requires two arguments or more."));
    };
    let words = words.iter().copied().filter_map(Value::word);
    let line = words.flat_map(|word| word.into_owned().into_iter().chain(*b" "));
    let line: Vec<_> = line.take(MAX_LINE_BYTES).collect();
    let line = line.trim_ascii_end().escape_ascii();
    match level {
        Value::Number(0.0 | 1.0) => tracing::debug!("a script says: {line}"),
        Value::Number(2.0) => tracing::info!("a script says: {line}"),
        Value::Number(3.0) => tracing::warn!("a script says: {line}"),
        _ => return Err(Failure::new("Invalid log level.")),
    }
    stack.push_nil();
    Ok(())
}

fn json_argument<'a>(stack: &'a mut Stack, function: &str) -> Outcome<Value<'a>> {
    only_argument(stack).ok_or_else(|| bad_json_argument(function, "expected 1 argument"))
}

fn bad_json_argument(function: &str, cause: &str) -> Failure {
    Failure::new(format_args!("bad argument #1 to '{function}' ({cause})"))
}

fn encode(stack: &mut Stack, caller: &mut Caller) -> Outcome {
    let json = json::encode(json_argument(stack, "encode")?, caller.budget)?;
    stack.push_string(&json);
    Ok(())
}

fn decode(stack: &mut Stack) -> Outcome {
    let text = json_argument(stack, "decode")?.word().map(Cow::into_owned);
    let text = text.ok_or_else(|| bad_json_argument("decode", "string expected"))?;
    json::decode(stack, &text)
}
