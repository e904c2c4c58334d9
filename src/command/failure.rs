//! Error replies. Where Redis has the error, the text is Redis's, since clients compare it.

use std::fmt::Display;

use crate::engine::NoRoom;
use crate::log::Damage;

pub type Outcome<T = ()> = Result<T, Failure>;

/// The text of an error reply, with its code.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure(Box<[u8]>);

impl Failure {
    /// With the code `ERR`.
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self::coded(format!("ERR {message}"))
    }

    #[cold]
    pub fn coded(text: impl Into<Vec<u8>>) -> Self {
        Self(text.into().into())
    }

    /// With its code, and a client's bytes in place of each `{}`.
    #[cold]
    pub fn quoting(template: &str, words: &[&[u8]]) -> Self {
        let mut words = words.iter().copied().map(before_nul);
        let parts = template
            .split("{}")
            .flat_map(|part| [part.as_bytes(), words.next().unwrap_or_default()]);
        Self::coded(parts.collect::<Vec<_>>().concat())
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    pub fn is_no_room(&self) -> bool {
        self.0.starts_with(b"OOM ")
    }

    pub fn syntax() -> Self {
        Self::new("syntax error")
    }

    pub fn not_integer() -> Self {
        Self::new("value is not an integer or out of range")
    }

    pub fn no_such_key() -> Self {
        Self::new("no such key")
    }

    pub fn wrong_type() -> Self {
        Self::coded("WRONGTYPE Operation against a key holding the wrong kind of value")
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format_args!(
            "wrong number of arguments for '{command}' command"
        ))
    }

    /// Some clients take any other refusal of a write for a success.
    pub fn no_room(cause: impl Display) -> Self {
        Self::coded(format!(
            "OOM command not allowed when used memory > 'maxmemory'. {cause}"
        ))
    }
}

/// As much of a word as Redis quotes in an error.
pub fn before_nul(word: &[u8]) -> &[u8] {
    word.split(|&byte| byte == 0).next().unwrap_or(word)
}

impl From<NoRoom> for Failure {
    fn from(cause: NoRoom) -> Self {
        Self::no_room(cause)
    }
}

impl From<Damage> for Failure {
    fn from(damage: Damage) -> Self {
        Self::new(format_args!(
            "{damage}. Run `millrace check` to see what is affected."
        ))
    }
}
