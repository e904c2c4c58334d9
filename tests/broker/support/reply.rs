//! A RESP2 or RESP3 reply, with every distinction of the wire kept.
//!
//! Its text form is one line, so a test can say `assert_eq!(reply, r#"["1-0", 2, +OK]"#)`.

use std::fmt;
use std::io::{self, BufRead};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// Shown as `+OK`.
    Simple(String),
    /// Shown as `-ERR text`.
    Error(String),
    /// Shown as `7`.
    Integer(i64),
    /// Shown as `"text"`.
    Bulk(Vec<u8>),
    /// Shown as `[a, b]`.
    Array(Vec<Reply>),
    /// Shown as `$-1`.
    NullBulk,
    /// Shown as `*-1`.
    NullArray,
    /// Shown as `_`.
    Null,
    /// Shown as `#t` or `#f`.
    Boolean(bool),
    /// Shown as `,1.5`.
    Double(String),
    /// Shown as `(123`.
    BigNumber(String),
    /// Shown as `="txt:text"`.
    Verbatim(Vec<u8>),
    /// Shown as `{key: value}`.
    Map(Vec<(Reply, Reply)>),
    /// Shown as `~[a, b]`.
    Set(Vec<Reply>),
    /// Shown as `>[a, b]`.
    Push(Vec<Reply>),
}

impl Reply {
    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// Reads one reply. A closed connection is an error; a malformed reply fails the test.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let [kind, rest @ .., b'\r', b'\n'] = line.as_slice() else {
            panic!("malformed reply: {}", line.escape_ascii());
        };
        let text = String::from_utf8_lossy(rest);
        let length = || text.parse::<usize>().expect("a length");
        Ok(match (kind, rest) {
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t" | b"f") => Self::Boolean(rest == b"t"),
            (b'+', _) => Self::Simple(text.into()),
            (b'-', _) => Self::Error(text.into()),
            (b',', _) => Self::Double(text.into()),
            (b'(', _) => Self::BigNumber(text.into()),
            (b':', _) => Self::Integer(text.parse().expect("an integer")),
            (b'$', _) => Self::Bulk(read_blob(input, length())?),
            (b'=', _) => Self::Verbatim(read_blob(input, length())?),
            (b'*', _) => Self::Array(read_items(input, length())?),
            (b'~', _) => Self::Set(read_items(input, length())?),
            (b'>', _) => Self::Push(read_items(input, length())?),
            (b'%', _) => Self::Map(
                (0..length())
                    .map(|_| Ok((Self::read(input)?, Self::read(input)?)))
                    .collect::<io::Result<_>>()?,
            ),
            _ => panic!("malformed reply: {}", line.escape_ascii()),
        })
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullBulk | Self::NullArray)
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(value) => *value,
            _ => panic!("expected an integer, got {self}"),
        }
    }

    /// The content of any kind of string but an error.
    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Simple(text) => text.as_bytes(),
            Self::Bulk(bytes) => bytes,
            Self::Verbatim(bytes) => &bytes["txt:".len()..],
            _ => panic!("expected a string, got {self}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.bytes()).expect("UTF-8")
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        match self {
            Self::Error(text) => text,
            _ => panic!("expected an error, got {self}"),
        }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => items,
            _ => panic!("expected an array, got {self}"),
        }
    }

    /// The value under `name` in a map, or in the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let key = Self::bulk(name);
        let found = match self {
            Self::Map(pairs) => pairs.iter().find(|pair| pair.0 == key).map(|pair| &pair.1),
            _ => (self.items().chunks_exact(2).find(|pair| pair[0] == key)).map(|pair| &pair[1]),
        };
        found.unwrap_or_else(|| panic!("no field {name} in {self}"))
    }
}

fn read_blob(input: &mut impl BufRead, length: usize) -> io::Result<Vec<u8>> {
    let mut blob = vec![0; length + 2];
    input.read_exact(&mut blob)?;
    assert!(blob.ends_with(b"\r\n"), "a string overran its length");
    blob.truncate(length);
    Ok(blob)
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Reply>> {
    (0..count).map(|_| Reply::read(input)).collect()
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Simple(text) => write!(f, "+{text}"),
            Self::Error(text) => write!(f, "-{text}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bulk(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Array(items) => write!(f, "{items:?}"),
            Self::NullBulk => f.write_str("$-1"),
            Self::NullArray => f.write_str("*-1"),
            Self::Null => f.write_str("_"),
            Self::Boolean(value) => f.write_str(if *value { "#t" } else { "#f" }),
            Self::Double(text) => write!(f, ",{text}"),
            Self::BigNumber(text) => write!(f, "({text}"),
            Self::Verbatim(bytes) => write!(f, "=\"{}\"", bytes.escape_ascii()),
            Self::Map(pairs) => (f.debug_map().entries(pairs.iter().map(|(k, v)| (k, v)))).finish(),
            Self::Set(items) => write!(f, "~{items:?}"),
            Self::Push(items) => write!(f, ">{items:?}"),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, shown: &&str) -> bool {
        let text = self.to_string();
        text == *shown
    }
}

impl std::ops::Index<usize> for Reply {
    type Output = Self;

    #[track_caller]
    fn index(&self, index: usize) -> &Self {
        &self.items()[index]
    }
}
