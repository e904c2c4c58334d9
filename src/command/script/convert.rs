//! Redis's conversions between Lua values and RESP.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ffi::CStr;

use super::budget::Budget;
use super::stack::{Stack, Table, Value};
use crate::command::{Failure, Outcome};
use crate::resp::{Protocol, Writer, format_double, parse_integer};

impl<'a> Value<'a> {
    /// A string or a number as an argument of a command.
    #[inline]
    pub fn word(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::String(text) => Some(text.into()),
            Self::Number(number) => Some(format_double(number).into_bytes().into()),
            _ => None,
        }
    }

    pub fn type_name(self) -> Cow<'static, str> {
        match self {
            Self::Nil => "nil".into(),
            Self::Null => "userdata".into(),
            Self::Boolean(_) => "boolean".into(),
            Self::Number(_) => "number".into(),
            Self::String(_) => "string".into(),
            Self::Table(_) => "table".into(),
            Self::Other(name) => name.to_string_lossy(),
        }
    }
}

/// A table whose keys are all positive integers.
pub struct Indexes {
    pub highest: usize,
    pub count: usize,
}

impl Table<'_> {
    /// Visits the string in a field, if there is one.
    pub fn text_field<T>(self, name: &CStr, visit: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.field(name, |value| match value {
            Value::String(text) => Some(visit(text)),
            _ => None,
        })
    }

    fn table_field<T>(self, name: &CStr, visit: impl FnOnce(Table) -> T) -> Option<T> {
        self.field(name, |value| match value {
            Value::Table(table) => Some(visit(table)),
            _ => None,
        })
    }

    pub fn indexes(self) -> Option<Indexes> {
        let (mut highest, mut count) = (0, 0);
        let outcome = self.pairs(|key, _| match key {
            Value::Number(index @ 1.0..) if index as usize as f64 == index => {
                (highest, count) = (highest.max(index as usize), count + 1);
                Ok(())
            }
            _ => Err(()),
        });
        outcome.ok().map(|()| Indexes { highest, count })
    }

    fn count_pairs(self) -> usize {
        let mut count = 0;
        let Ok(()) = self.pairs(|_, _| {
            count += 1;
            Ok::<_, Infallible>(())
        });
        count
    }
}

impl Stack {
    /// Pushes a table with one field, which says what kind of reply it stands for.
    pub fn push_tagged<T>(&mut self, tag: &str, push: impl FnOnce(&mut Self) -> T) -> T {
        self.push_table(0, 1);
        self.push_string(tag.as_bytes());
        let result = push(self);
        self.set_field();
        result
    }

    pub fn push_tagged_text(&mut self, tag: &str, text: &[u8]) {
        self.push_tagged(tag, |stack| stack.push_string(text));
    }
}

/// Takes one value off the front of a command's reply, and pushes it. Gives `None`, with anything
/// on the stack, if it is of a kind that scripts do not have.
pub fn push_reply(stack: &mut Stack, rest: &mut &[u8]) -> Option<()> {
    let end = rest.iter().position(|&byte| byte == b'\n')?;
    let [kind, line @ .., b'\r', b'\n'] = rest.split_off(..=end)? else {
        return None;
    };
    let len = || usize::try_from(parse_integer(line)?).ok();
    let double = || str::from_utf8(line).ok()?.parse().ok();
    match (kind, line) {
        (b'$' | b'*', b"-1") => stack.push_boolean(false),
        (b'_', _) => stack.push_nil(),
        (b':', _) => stack.push_number(double()?),
        (b',', _) => {
            let value = double()?;
            stack.push_tagged("double", |stack| stack.push_number(value));
        }
        (b'+', _) => stack.push_tagged_text("ok", line),
        (b'-', _) => stack.push_tagged_text("err", line),
        (b'$' | b'=', _) => {
            let len = len()?;
            let text = &rest.split_off(..len + 2)?[..len];
            match text.strip_prefix(b"txt:").filter(|_| *kind == b'=') {
                None => stack.push_string(text),
                Some(text) => stack.push_tagged("verbatim_string", |stack| {
                    stack.push_tagged_text("format", b"txt");
                    stack.push_string(b"string");
                    stack.push_string(text);
                    stack.set_field();
                }),
            }
        }
        (b'*', _) => {
            let len = len()?;
            stack.push_table(len, 0);
            for index in 1..=len {
                push_reply(stack, rest)?;
                stack.set_item(index);
            }
        }
        (b'%' | b'~', _) => {
            let (len, is_map) = (len()?, *kind == b'%');
            stack.push_table(0, 1);
            stack.push_string(if is_map { b"map" } else { b"set" });
            stack.push_table(0, len);
            for _ in 0..len {
                push_reply(stack, rest)?;
                if is_map {
                    push_reply(stack, rest)?;
                } else {
                    stack.push_boolean(true);
                }
                stack.set_field();
            }
            stack.set_field();
        }
        _ => return None,
    }
    Some(())
}

/// Writes what a script returned.
pub struct ReplyWriter<'a> {
    pub out: &'a mut Writer,
    /// Where the script's reply starts in `out`.
    pub start: usize,
    pub budget: Budget<'a>,
    /// The one that the script chose with `redis.setresp`.
    pub script_protocol: Protocol,
}

impl ReplyWriter<'_> {
    pub fn write(&mut self, value: Value, depth: usize) -> Outcome {
        self.budget
            .check_output(self.out.bytes.len() - self.start, depth)?;
        match (value, self.script_protocol) {
            (Value::String(text), _) => self.out.bulk(text),
            (Value::Number(number), _) => self.out.integer(number as i64),
            (Value::Table(table), _) => self.write_table(table, depth + 1)?,
            (Value::Boolean(value), Protocol::Resp3) if self.out.is_resp3() => {
                self.out.line(b'#', if value { b"t" } else { b"f" });
            }
            (Value::Boolean(false), Protocol::Resp2) => self.out.null(),
            (Value::Boolean(value), _) => self.out.boolean(value),
            _ => self.out.null(),
        }
        Ok(())
    }

    fn write_table(&mut self, table: Table, depth: usize) -> Outcome {
        let indexes = table.indexes();
        if indexes.is_none()
            && let Some(outcome) = self.write_tagged(table, depth)
        {
            return outcome;
        }
        let is_there = |&index: &usize| table.item(index, |item| !matches!(item, Value::Nil));
        let len = match indexes {
            Some(Indexes { highest, count }) if highest == count => count,
            _ => (1..).take_while(is_there).count(),
        };
        self.out.array(len);
        (1..=len).try_for_each(|index| table.item(index, |item| self.write(item, depth)))
    }

    /// Gives `None` if no field of the table says what kind of reply it stands for.
    fn write_tagged(&mut self, table: Table, depth: usize) -> Option<Outcome> {
        if write_scalar(self.out, table).is_some() {
            return Some(Ok(()));
        }
        let map = table.table_field(c"map", |map| {
            self.out.map(map.count_pairs());
            map.pairs(|key, value| {
                self.write(key, depth)?;
                self.write(value, depth)
            })
        });
        map.or_else(|| {
            table.table_field(c"set", |set| {
                self.out.set(set.count_pairs());
                set.pairs(|member, _| self.write(member, depth))
            })
        })
    }
}

/// Writes a table that stands for a single value, if this is one.
fn write_scalar(out: &mut Writer, table: Table) -> Option<()> {
    (table.text_field(c"err", |text| out.error(text)))
        .or_else(|| table.text_field(c"ok", |text| out.status(text)))
        .or_else(|| {
            table
                .field(c"double", |value| match value {
                    Value::Number(value) => Some(value),
                    _ => None,
                })
                .map(|value| out.double(value))
        })
        .or_else(|| {
            table.text_field(c"big_number", |digits| match out.protocol {
                Protocol::Resp2 => out.bulk(digits),
                Protocol::Resp3 => out.line(b'(', digits),
            })
        })
        .or_else(|| {
            table.table_field(c"verbatim_string", |verbatim| {
                let format = verbatim.text_field(c"format", |format| {
                    [0, 1, 2].map(|index| *format.get(index).unwrap_or(&b' '))
                })?;
                verbatim.text_field(c"string", |text| out.verbatim_as(format, text))
            })?
        })
}

/// The error that a table stands for, if it stands for one.
pub fn failure(value: Value) -> Option<Failure> {
    match value {
        Value::Table(table) => table.text_field(c"err", |text| Failure::coded(text)),
        _ => None,
    }
}
