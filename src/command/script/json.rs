//! `cjson.encode` and `cjson.decode`, as Lua CJSON behaves with its default settings.

use std::fmt;
use std::io::Write;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::budget::Budget;
use super::convert::Indexes;
use super::stack::{Stack, Table, Value};
use crate::command::{Failure, Outcome};

/// An array may have holes while it is this short, or at least half full.
const SPARSE_ARRAY_LEN: usize = 10;
/// Growing a table from nothing to this size takes longer than the rest of decoding it.
const FIRST_TABLE_LEN: usize = 4;

pub fn encode(value: Value, budget: Budget) -> Outcome<Vec<u8>> {
    let json = Vec::with_capacity(256);
    let mut encoder = Encoder { json, budget };
    encoder.value(value, 0)?;
    Ok(encoder.json)
}

struct Encoder<'a> {
    json: Vec<u8>,
    budget: Budget<'a>,
}

fn refusal(value: Value, reason: &str) -> Failure {
    Failure::new(format_args!(
        "Cannot serialise {}: {reason}",
        value.type_name()
    ))
}

impl Encoder<'_> {
    fn value(&mut self, value: Value, depth: usize) -> Outcome {
        self.budget.check_output(self.json.len(), depth)?;
        match value {
            Value::Nil | Value::Null => self.json.extend(b"null"),
            Value::Boolean(true) => self.json.extend(b"true"),
            Value::Boolean(false) => self.json.extend(b"false"),
            Value::Number(number) => self.number(number)?,
            Value::String(text) => self.string(text)?,
            Value::Table(table) => match table.indexes() {
                Some(indexes) if indexes.count > 0 => self.array(table, indexes, depth + 1)?,
                _ => self.object(table, depth + 1)?,
            },
            Value::Other(_) => return Err(refusal(value, "type not supported")),
        }
        Ok(())
    }

    fn array(&mut self, table: Table, indexes: Indexes, depth: usize) -> Outcome {
        if indexes.highest > SPARSE_ARRAY_LEN.max(2 * indexes.count) {
            return Err(refusal(Value::Table(table), "excessively sparse array"));
        }
        for index in 1..=indexes.highest {
            self.json.push(if index == 1 { b'[' } else { b',' });
            table.item(index, |item| self.value(item, depth))?;
        }
        self.json.push(b']');
        Ok(())
    }

    fn object(&mut self, table: Table, depth: usize) -> Outcome {
        self.json.push(b'{');
        let start = self.json.len();
        table.pairs(|key, value| {
            if self.json.len() > start {
                self.json.push(b',');
            }
            match key {
                Value::String(text) => self.string(text)?,
                Value::Number(number) => {
                    self.json.push(b'"');
                    self.number(number)?;
                    self.json.push(b'"');
                }
                _ => return Err(refusal(key, "table key must be a number or string")),
            }
            self.json.push(b':');
            self.value(value, depth)
        })?;
        self.json.push(b'}');
        Ok(())
    }

    /// Bytes past ASCII pass as they are, UTF-8 or not.
    fn string(&mut self, mut text: &[u8]) -> Outcome {
        let needs_escape = |byte: &u8| matches!(byte, 0..0x20 | b'"' | b'\\' | b'/' | 0x7f);
        self.json.push(b'"');
        while let Some(at) = text.iter().position(needs_escape) {
            self.json.extend(&text[..at]);
            match text[at] {
                byte @ (b'"' | b'\\' | b'/') => self.json.extend([b'\\', byte]),
                byte @ (b'\t' | b'\n' | b'\r') => self.json.extend(byte.escape_ascii()),
                0x08 => self.json.extend(b"\\b"),
                0x0c => self.json.extend(b"\\f"),
                byte => _ = write!(self.json, "\\u{byte:04x}"),
            }
            self.budget.check_output(self.json.len(), 0)?;
            text = &text[at + 1..];
        }
        self.json.extend(text);
        self.json.push(b'"');
        Ok(())
    }

    /// As C's `%.14g` prints it.
    fn number(&mut self, number: f64) -> Outcome {
        if (1.0..1e14).contains(&number.abs()) && number as i64 as f64 == number {
            self.json
                .extend(itoa::Buffer::new().format(number as i64).as_bytes());
            return Ok(());
        }
        // Most numbers are a short decimal, which is much quicker to find than rounding is.
        if number == 0.0 || (1e-4..1e13).contains(&number.abs()) {
            let start = self.json.len();
            _ = write!(self.json, "{number}");
            if self.json.len() - start <= 15 {
                return Ok(());
            }
            self.json.truncate(start);
        }
        let rounded = format!("{number:.13e}");
        let (digits, exponent) = (rounded.split_once('e'))
            .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
            .ok_or_else(|| refusal(Value::Number(number), "must not be NaN or Inf"))?;
        let digits = digits.trim_end_matches('0').trim_end_matches('.');
        _ = match exponent {
            -4..14 => write!(self.json, "{}", rounded.parse().unwrap_or(number)),
            _ => write!(self.json, "{digits}e{exponent:+03}"),
        };
        Ok(())
    }
}

/// Pushes the value of a JSON text.
pub fn decode(stack: &mut Stack, json: &[u8]) -> Outcome {
    let mut parser = serde_json::Deserializer::from_slice(json);
    (Decoder(stack).deserialize(&mut parser))
        .and_then(|()| parser.end())
        .map_err(|error| Failure::new(format_args!("Cannot decode JSON: {error}")))
}

/// Builds values straight in Lua's heap, where they count against its limit.
struct Decoder<'a>(&'a mut Stack);

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.push_null();
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.0.push_boolean(value);
        Ok(())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.0.push_number(value as f64);
        Ok(())
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.0.push_number(value as f64);
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.0.push_number(value);
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.push_string(text.as_bytes());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push_table(FIRST_TABLE_LEN, 0);
        let mut len = 0;
        while items.next_element_seed(Decoder(self.0))?.is_some() {
            len += 1;
            self.0.set_item(len);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.0.push_table(0, FIRST_TABLE_LEN);
        while fields.next_key_seed(Decoder(self.0))?.is_some() {
            fields.next_value_seed(Decoder(self.0))?;
            self.0.set_field();
        }
        Ok(())
    }
}
