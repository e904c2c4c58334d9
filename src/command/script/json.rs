//! `cjson.encode` and `cjson.decode`, as Lua CJSON behaves with its default settings.

use std::fmt;

use mlua::{Lua, Table, Value};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::budget::Budget;
use super::convert::number;
use crate::command::{Failure, Outcome};

/// An array may have holes while it is this short, or at least half full.
const SPARSE_ARRAY_LEN: i64 = 10;

pub fn encode(lua: &Lua, value: Value) -> Outcome<Value> {
    let mut encoder = Encoder {
        json: Vec::new(),
        budget: Budget::of(lua)?,
    };
    encoder.value(&value, 0)?;
    Ok(Value::String(lua.create_string(encoder.json)?))
}

struct Encoder {
    json: Vec<u8>,
    budget: Budget,
}

fn refusal(value: &Value, reason: &str) -> Failure {
    Failure::new(format_args!(
        "Cannot serialise {}: {reason}",
        value.type_name()
    ))
}

impl Encoder {
    fn value(&mut self, value: &Value, depth: usize) -> Outcome {
        self.budget.check_output(self.json.len(), depth)?;
        match value {
            _ if value.is_nil() || value.is_null() => self.json.extend(b"null"),
            Value::Boolean(value) => self.json.extend(value.to_string().bytes()),
            Value::String(text) => self.string(&text.as_bytes())?,
            Value::Table(table) => match array_len(table)? {
                Some(len) => self.array(table, len, depth + 1)?,
                None => self.object(table, depth + 1)?,
            },
            other => self
                .json
                .extend(numeral(other, "type not supported")?.bytes()),
        }
        Ok(())
    }

    fn array(&mut self, table: &Table, len: i64, depth: usize) -> Outcome {
        for index in 1..=len {
            self.json.push(if index == 1 { b'[' } else { b',' });
            self.value(&table.raw_get(index)?, depth)?;
        }
        self.json.push(b']');
        Ok(())
    }

    fn object(&mut self, table: &Table, depth: usize) -> Outcome {
        self.json.push(b'{');
        for (index, pair) in table.pairs().enumerate() {
            let (key, value) = pair?;
            self.json.extend((index > 0).then_some(b','));
            match &key {
                Value::String(text) => self.string(&text.as_bytes())?,
                other => {
                    self.string(numeral(other, "table key must be a number or string")?.as_bytes())?
                }
            }
            self.json.push(b':');
            self.value(&value, depth)?;
        }
        self.json.push(b'}');
        Ok(())
    }

    /// Bytes past ASCII pass as they are, UTF-8 or not.
    fn string(&mut self, text: &[u8]) -> Outcome {
        self.json.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.json.extend([b'\\', byte]),
                b'\t' | b'\n' | b'\r' => self.json.extend(byte.escape_ascii()),
                0x08 => self.json.extend(b"\\b"),
                0x0c => self.json.extend(b"\\f"),
                0..0x20 | 0x7f => {
                    self.budget.check_output(self.json.len(), 0)?;
                    self.json.extend(format!("\\u{byte:04x}").bytes());
                }
                _ => self.json.push(byte),
            }
        }
        self.json.push(b'"');
        Ok(())
    }
}

/// The highest key of a table whose keys are all positive integers, unless it is empty.
fn array_len(table: &Table) -> Outcome<Option<i64>> {
    let (mut len, mut count) = (0, 0);
    for pair in table.pairs::<Value, Value>() {
        let Value::Integer(index @ 1..) = pair?.0 else {
            return Ok(None);
        };
        (len, count) = (len.max(index), count + 1);
    }
    if len > SPARSE_ARRAY_LEN.max(2 * count) {
        return Err(Failure::new(
            "Cannot serialise table: excessively sparse array",
        ));
    }
    Ok((len > 0).then_some(len))
}

/// A number as C's `%.14g` prints it.
fn numeral(value: &Value, if_not_number: &str) -> Outcome<String> {
    let number = number(value).ok_or_else(|| refusal(value, if_not_number))?;
    let rounded = format!("{number:.13e}");
    let (digits, exponent) = (rounded.split_once('e'))
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
        .ok_or_else(|| refusal(value, "must not be NaN or Inf"))?;
    Ok(match exponent {
        -4..14 => rounded.parse().unwrap_or(number).to_string(),
        _ => format!(
            "{}e{exponent:+03}",
            digits.trim_end_matches('0').trim_end_matches('.')
        ),
    })
}

pub fn decode(lua: &Lua, json: Value) -> Outcome<Value> {
    let json = lua.coerce_string(json)?;
    let json = json.ok_or_else(|| Failure::new("bad argument #1 to 'decode' (string expected)"))?;
    let json = json.as_bytes();
    let mut parser = serde_json::Deserializer::from_slice(&json);
    let value = Decoder(lua).deserialize(&mut parser);
    (value.and_then(|value| parser.end().map(|()| value)))
        .map_err(|error| Failure::new(format_args!("Cannot decode JSON: {error}")))
}

/// Builds values straight in Lua's heap, where they count against its limit.
#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Lua);

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Boolean(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Number(value))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.0
            .create_string(text)
            .map(Value::String)
            .map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let table = self.0.create_table().map_err(Error::custom)?;
        while let Some(item) = items.next_element_seed(self)? {
            table.raw_push(item).map_err(Error::custom)?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let table = self.0.create_table().map_err(Error::custom)?;
        while let Some((key, value)) = fields.next_entry_seed(self, self)? {
            table.raw_set(key, value).map_err(Error::custom)?;
        }
        Ok(Value::Table(table))
    }
}
