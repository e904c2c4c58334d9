//! A decoded reply, with accessors that turn a wrong shape into an error.

use std::str::FromStr;

use bytes::Bytes;
use redis_protocol::resp2::types::BytesFrame;

use super::Error;

/// One RESP2 value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply(pub(super) BytesFrame);

impl Reply {
    pub fn is_nil(&self) -> bool {
        self.0 == BytesFrame::Null
    }

    pub fn bytes(self) -> Result<Bytes, Error> {
        match self.0 {
            BytesFrame::BulkString(bytes) | BytesFrame::SimpleString(bytes) => Ok(bytes),
            _ => Err(self.mismatch("a string")),
        }
    }

    /// A string or an integer, as a command would take it.
    pub fn argument(self) -> Result<Bytes, Error> {
        match self.0 {
            BytesFrame::Integer(n) => Ok(n.to_string().into()),
            _ => self.bytes(),
        }
    }

    pub fn integer<T: TryFrom<i64>>(self) -> Result<T, Error> {
        match self.0 {
            BytesFrame::Integer(n) => {
                T::try_from(n).map_err(|_| self.mismatch("a number in range"))
            }
            _ => Err(self.mismatch("an integer")),
        }
    }

    pub fn items(self) -> Result<Vec<Self>, Error> {
        match self.0 {
            BytesFrame::Array(items) => Ok(items.into_iter().map(Self).collect()),
            _ => Err(self.mismatch("an array")),
        }
    }

    /// A string that holds a number or an ID.
    pub fn parse<T: FromStr>(self) -> Result<T, Error> {
        let parsed = str::from_utf8(&self.bytes()?)
            .ok()
            .and_then(|text| text.parse().ok());
        parsed.ok_or(Error::Unexpected("a number or an ID"))
    }

    pub fn optional<T>(self, parse: fn(Self) -> Result<T, Error>) -> Result<Option<T>, Error> {
        (!self.is_nil()).then(|| parse(self)).transpose()
    }

    pub fn each<T>(self, parse: fn(Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.items()?.into_iter().map(parse).collect()
    }

    pub fn tuple<const N: usize>(self) -> Result<[Self; N], Error> {
        self.items()?
            .try_into()
            .map_err(|_| Error::Unexpected("an array of another length"))
    }

    /// An error nested in an array, as EXEC gives them, says more than the mismatch does.
    fn mismatch(&self, wanted: &'static str) -> Error {
        match &self.0 {
            BytesFrame::Error(message) => Error::Refused(message.to_string()),
            _ => Error::Unexpected(wanted),
        }
    }
}
