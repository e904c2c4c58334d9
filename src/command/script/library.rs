//! All that a script can see: a list of Luau's globals, `redis` and `cjson`, all read-only.

use mlua::{FromLuaMulti, Function, Lua, LuaString, Table, Value, Variadic};

use super::convert::{self, tagged};
use super::json;
use crate::command::connection::REDIS_VERSION;
use crate::command::{Failure, Outcome};

/// Nothing here reaches a file, loads code or changes an environment.
const GLOBALS: &str = "_VERSION assert bit32 collectgarbage coroutine error gcinfo getmetatable \
    ipairs math next pairs rawequal rawget rawset select setmetatable string table tonumber \
    tostring type unpack utf8 xpcall";

const CONSTANTS: [(&str, u8); 4] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
];

/// Turns the `nil, message` of a host function into what Redis raises, which mlua cannot. It
/// returns the function that runs a script, and gives either its result, or its error and line.
const PRELUDE: &str = r#"
local env, host = ...
local redis, cjson = env.redis, env.cjson

for _, name in {"call", "log", "setresp", "sha1hex"} do
    redis[name] = function(...)
        local value, message = host[name](...)
        if message then error({err = message}) end
        return value
    end
end
function redis.pcall(...)
    local value, message = host.call(...)
    return if message then {err = message} else value
end
for _, name in {"encode", "decode"} do
    cjson[name] = function(...)
        local value, message = host[name](...)
        if message then error((message:gsub("^ERR ", "")), 2) end
        return value
    end
end

local function with_plain_error(ok, ...)
    local failure = ...
    if not ok and type(failure) == "table" and type(failure.err) == "string" then
        return false, failure.err
    end
    return ok, ...
end
function env.pcall(...)
    return with_plain_error(pcall(...))
end

setmetatable(env, table.freeze({__index = function(_, name)
    error(`Script attempted to access nonexistent global variable '{name}'`, 2)
end}))

local line
local function find_line(failure)
    for level = 2, 20 do
        local source, current = debug.info(level, "sl")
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

#[derive(Clone)]
pub struct Library {
    pub globals: Table,
    /// Functions that scripts reach only through the prelude. Each run adds its own.
    pub host: Table,
    pub runner: Function,
}

/// An outcome as the prelude takes it.
pub fn returned(lua: &Lua, outcome: Outcome<Value>) -> mlua::Result<(Value, Option<LuaString>)> {
    Ok(match outcome {
        Ok(value) => (value, None),
        Err(failure) => (Value::Nil, Some(lua.create_string(failure.text())?)),
    })
}

fn host_function<A: FromLuaMulti + 'static>(
    lua: &Lua,
    f: fn(&Lua, A) -> Outcome<Value>,
) -> mlua::Result<Function> {
    lua.create_function(move |lua, args| returned(lua, f(lua, args)))
}

impl Library {
    pub fn new(lua: &Lua) -> mlua::Result<Self> {
        // Makes the standard libraries and the metatable of strings read-only.
        lua.sandbox(true)?;
        let globals = lua.create_table()?;
        for name in GLOBALS.split_whitespace() {
            globals.raw_set(name, lua.globals().get::<Value>(name)?)?;
        }
        let host = lua.create_table_from([
            ("log", host_function(lua, log)?),
            ("sha1hex", host_function(lua, sha1hex)?),
            ("encode", host_function(lua, json::encode)?),
            ("decode", host_function(lua, json::decode)?),
        ])?;
        let redis = lua.create_table_from(CONSTANTS)?;
        redis.raw_set("error_reply", lua.create_function(error_reply)?)?;
        redis.raw_set("status_reply", lua.create_function(status_reply)?)?;
        // Older scripts ask for their effects to be logged, which is all that Millrace does.
        redis.raw_set("replicate_commands", lua.create_function(|_, ()| Ok(true))?)?;
        redis.raw_set("REDIS_VERSION", REDIS_VERSION)?;
        let parts = REDIS_VERSION.split('.').flat_map(str::parse::<u32>);
        redis.raw_set(
            "REDIS_VERSION_NUM",
            parts.fold(0, |number, part| number << 8 | part),
        )?;
        let cjson = lua.create_table_from([("null", Value::NULL)])?;
        let tables = [("_G", &globals), ("redis", &redis), ("cjson", &cjson)];
        for (name, table) in tables {
            globals.raw_set(name, table)?;
        }
        let runner = lua
            .load(PRELUDE)
            .set_name("=redis")
            .call((&globals, &host))?;
        tables
            .iter()
            .for_each(|(_, table)| table.set_readonly(true));
        Ok(Self {
            globals,
            host,
            runner,
        })
    }

    pub fn set_arguments(&self, keys: Option<Table>, args: Option<Table>) -> mlua::Result<()> {
        self.globals.set_readonly(false);
        let outcome = (self.globals.raw_set("KEYS", keys)).and(self.globals.raw_set("ARGV", args));
        self.globals.set_readonly(true);
        outcome
    }
}

const BAD_ARGUMENTS: &str = "ERR wrong number or type of arguments";

fn status_reply(lua: &Lua, args: Variadic<Value>) -> mlua::Result<Value> {
    match args.as_slice() {
        [Value::String(text)] => tagged(lua, "ok", text),
        _ => tagged(lua, "err", BAD_ARGUMENTS),
    }
}

/// The first word is the error's code, unless it is the only one.
fn error_reply(lua: &Lua, args: Variadic<Value>) -> mlua::Result<Value> {
    let [Value::String(text)] = args.as_slice() else {
        return tagged(lua, "err", BAD_ARGUMENTS);
    };
    let text = text.as_bytes();
    let text = text.strip_prefix(b"-").unwrap_or(&text);
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    tagged(lua, "err", lua.create_string([code, text].concat())?)
}

fn sha1hex(lua: &Lua, args: Variadic<Value>) -> Outcome<Value> {
    let [text] = args.as_slice() else {
        return Err(Failure::new("wrong number of arguments"));
    };
    let digest = sha1_smol::Sha1::from(convert::word(text).unwrap_or_default()).digest();
    Ok(Value::String(lua.create_string(digest.to_string())?))
}

fn log(_: &Lua, args: Variadic<Value>) -> Outcome<Value> {
    const MAX_LINE_BYTES: usize = 4096;
    let Some((level, words @ [_, ..])) = args.split_first() else {
        return Err(Failure::new("redis.log() requires two arguments or more."));
    };
    let words = words.iter().filter_map(convert::word);
    let line = words.flat_map(|word| word.into_iter().chain(*b" "));
    let line: Vec<_> = line.take(MAX_LINE_BYTES).collect();
    let line = line.trim_ascii_end().escape_ascii();
    match level {
        Value::Integer(0 | 1) => tracing::debug!("a script says: {line}"),
        Value::Integer(2) => tracing::info!("a script says: {line}"),
        Value::Integer(3) => tracing::warn!("a script says: {line}"),
        _ => return Err(Failure::new("Invalid log level.")),
    }
    Ok(Value::Nil)
}
