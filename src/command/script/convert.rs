//! Redis's conversions between Lua values and RESP.

use mlua::{Lua, LuaString, Table, Value};

use super::budget::Budget;
use crate::command::{Failure, Outcome};
use crate::resp::{Protocol, Writer, format_double, parse_integer, write_header};

/// mlua gives whole numbers as integers, though Luau has only doubles.
pub fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(whole) => Some(whole as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// A string or a number as an argument of a command.
pub fn word(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.as_bytes().to_vec()),
        other => number(other).map(|number| format_double(number).into()),
    }
}

/// A table with one field, which says what kind of reply it stands for.
pub fn tagged(lua: &Lua, tag: &str, value: impl mlua::IntoLua) -> mlua::Result<Value> {
    lua.create_table_from([(tag, value)]).map(Value::Table)
}

/// The string in a field, if there is one.
pub fn text_field(table: &Table, name: &str) -> Outcome<Option<LuaString>> {
    Ok(table.raw_get::<Value>(name)?.as_string().cloned())
}

/// Takes one value off the front of a command's reply.
pub fn read_reply(lua: &Lua, rest: &mut &[u8]) -> Outcome<Value> {
    let malformed = || Failure::new("the command's reply cannot be given to a script");
    let line = memchr::memchr(b'\n', rest).and_then(|end| rest.split_off(..=end));
    let Some([kind, line @ .., b'\r', b'\n']) = line else {
        return Err(malformed());
    };
    let len = || {
        parse_integer(line)
            .and_then(|len| usize::try_from(len).ok())
            .ok_or_else(malformed)
    };
    let double = || {
        str::from_utf8(line)
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or_else(malformed)
    };
    Ok(match (kind, line) {
        (b'$' | b'*', b"-1") => Value::Boolean(false),
        (b'_', _) => Value::Nil,
        (b':', _) => Value::Number(double()?),
        (b',', _) => tagged(lua, "double", double()?)?,
        (b'+', _) => tagged(lua, "ok", lua.create_string(line)?)?,
        (b'-', _) => tagged(lua, "err", lua.create_string(line)?)?,
        (b'$' | b'=', _) => {
            let len = len()?;
            let text = &rest.split_off(..len + 2).ok_or_else(malformed)?[..len];
            match text.strip_prefix(b"txt:").filter(|_| *kind == b'=') {
                None => Value::String(lua.create_string(text)?),
                Some(text) => {
                    let fields = [("format", &b"txt"[..]), ("string", text)];
                    let fields = fields.map(|(name, text)| (name, LuaString::wrap(text)));
                    tagged(lua, "verbatim_string", lua.create_table_from(fields)?)?
                }
            }
        }
        (b'*', _) => {
            let table = lua.create_table_with_capacity(len()?, 0)?;
            for index in 1..=len()? {
                table.raw_seti(index, read_reply(lua, rest)?)?;
            }
            Value::Table(table)
        }
        (b'%' | b'~', _) => {
            let (table, is_map) = (lua.create_table()?, *kind == b'%');
            for _ in 0..len()? {
                let key = read_reply(lua, rest)?;
                let value = if is_map {
                    read_reply(lua, rest)?
                } else {
                    Value::Boolean(true)
                };
                table.raw_set(key, value)?;
            }
            tagged(lua, if is_map { "map" } else { "set" }, table)?
        }
        _ => return Err(malformed()),
    })
}

/// Writes what a script returned.
pub struct ReplyWriter<'a> {
    pub out: &'a mut Writer,
    /// Where the script's reply starts in `out`.
    pub start: usize,
    pub budget: Budget,
    /// The one that the script chose with `redis.setresp`.
    pub script_protocol: Protocol,
}

impl ReplyWriter<'_> {
    pub fn write(&mut self, value: &Value, depth: usize) -> Outcome {
        self.budget
            .check_output(self.out.bytes.len() - self.start, depth)?;
        match (value, self.script_protocol) {
            (Value::String(text), _) => self.out.bulk(text.as_bytes()),
            (Value::Table(table), _) => self.write_table(table, depth + 1)?,
            (Value::Boolean(value), Protocol::Resp3) if self.out.is_resp3() => {
                self.out.line(b'#', if *value { b"t" } else { b"f" });
            }
            (Value::Boolean(false), Protocol::Resp2) => self.out.null(),
            (Value::Boolean(value), _) => self.out.boolean(*value),
            (other, _) => match number(other) {
                Some(number) => self.out.integer(number as i64),
                None => self.out.null(),
            },
        }
        Ok(())
    }

    fn write_table(&mut self, table: &Table, depth: usize) -> Outcome {
        if let Some(text) = text_field(table, "err")? {
            self.out.error(text.as_bytes());
        } else if let Some(text) = text_field(table, "ok")? {
            self.out.status(text.as_bytes());
        } else if let Some(value) = number(&table.raw_get("double")?) {
            self.out.double(value);
        } else if let Some(digits) = text_field(table, "big_number")? {
            match self.out.protocol {
                Protocol::Resp2 => self.out.bulk(digits.as_bytes()),
                Protocol::Resp3 => self.out.line(b'(', &digits.as_bytes()),
            }
        } else if let Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && let Some(format) = text_field(&verbatim, "format")?
            && let Some(text) = text_field(&verbatim, "string")?
        {
            let mut padded = *b"   ";
            (padded.iter_mut().zip(&*format.as_bytes())).for_each(|(to, from)| *to = *from);
            self.out.verbatim_as(padded, &text.as_bytes());
        } else if let Value::Table(map) = table.raw_get("map")? {
            self.out.map(map.pairs::<Value, Value>().count());
            for pair in map.pairs() {
                let (key, value) = pair?;
                self.write(&key, depth)?;
                self.write(&value, depth)?;
            }
        } else if let Value::Table(set) = table.raw_get("set")? {
            let kind = if self.out.is_resp3() { b'~' } else { b'*' };
            write_header(
                &mut self.out.bytes,
                kind,
                set.pairs::<Value, Value>().count(),
            );
            for pair in set.pairs::<Value, Value>() {
                self.write(&pair?.0, depth)?;
            }
        } else {
            let items = || {
                (1..)
                    .map(|index| table.raw_get(index))
                    .take_while(|item| !matches!(item, Ok(Value::Nil)))
            };
            let len = items().try_fold(0, |len, item| item.map(|_| len + 1))?;
            self.out.array(len);
            for item in items() {
                self.write(&item?, depth)?;
            }
        }
        Ok(())
    }
}
