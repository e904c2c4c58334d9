//! RESP at the speed of a load generator: writes requests, and finds where replies end.
//!
//! `redis-protocol` allocates for each array and rescans a partial reply from its start, which
//! would make the generator the limit. The scanner here reads each header once and skips payloads.

use std::io::{self, Read};
use std::ops::Range;

use crate::Result;

pub fn put_header(out: &mut Vec<u8>, kind: u8, length: usize) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

/// Writes the parts, joined, as one bulk string.
#[inline]
pub fn put_bulk(out: &mut Vec<u8>, parts: &[&[u8]]) {
    put_header(out, b'$', parts.iter().map(|part| part.len()).sum());
    for part in parts {
        out.extend_from_slice(part);
    }
    out.extend_from_slice(b"\r\n");
}

/// Writes a command whose arguments are separated by spaces.
pub fn put_command(out: &mut Vec<u8>, command: &str) {
    put_header(out, b'*', command.split(' ').count());
    for word in command.split(' ') {
        put_bulk(out, &[word.as_bytes()]);
    }
}

/// One whole reply, with no error anywhere in it.
pub struct Reply<'a> {
    pub bytes: &'a [u8],
    labels: &'a [Range<usize>],
}

impl Reply<'_> {
    /// The string of each `[string, array]` pair: in a stream reply, the keys and entry IDs.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.labels.iter().map(|label| &self.bytes[label.clone()])
    }

    /// Fails unless the reply starts with `prefix` and is not null.
    pub fn expect(&self, prefix: &[u8]) -> Result {
        let null = matches!(self.bytes, [b'_', ..] | [b'$' | b'*', b'-', ..]);
        if null || !self.bytes.starts_with(prefix) {
            let (wanted, got) = (prefix.escape_ascii(), excerpt(self.bytes));
            return Err(format!("expected `{wanted}...`, got `{got}`").into());
        }
        Ok(())
    }
}

fn excerpt(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(100)].escape_ascii().to_string()
}

/// The last thing scanned, as far as it matters for finding labels.
#[derive(Default)]
enum Previous {
    PairHeader,
    FirstOfPair(Range<usize>),
    #[default]
    Other,
}

/// Received bytes, and how far the reply at their front has been scanned.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// Like the labels, counted from the start of the reply.
    scanned: usize,
    values_owed: usize,
    previous: Previous,
    labels: Vec<Range<usize>>,
}

impl Inbox {
    /// Reads once, and says whether the socket may hold more.
    pub fn fill(&mut self, mut socket: impl Read) -> io::Result<bool> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            self.buffer.resize((self.unread.end * 2).max(4096), 0);
        }
        match socket.read(&mut self.buffer[self.unread.end..])? {
            0 => return Err(io::Error::other("the server closed the connection")),
            count => self.unread.end += count,
        }
        Ok(self.unread.end == self.buffer.len())
    }

    /// Takes the next reply, if all of it has arrived.
    pub fn take(&mut self) -> Result<Option<Reply<'_>>> {
        let bytes = &self.buffer[self.unread.clone()];
        if self.values_owed == 0 {
            (self.values_owed, self.scanned, self.previous) = (1, 0, Previous::Other);
            self.labels.clear();
        }
        while self.values_owed > 0 {
            let [kind, rest @ ..] = &bytes[self.scanned..] else {
                return Ok(None);
            };
            let Some(line_length) = rest.iter().position(|&byte| byte == b'\r') else {
                return Ok(None);
            };
            let line = &rest[..line_length];
            let body = self.scanned + line_length + 3;
            let (end, children) = match (kind, length(line)) {
                (b'$' | b'=', Some(length)) => (body + length + 2, 0),
                (b'*' | b'>' | b'~', Some(length)) => (body, length),
                (b'%', Some(length)) => (body, length * 2),
                (b'$' | b'*', None) if line == b"-1" => (body, 0),
                (b'+' | b':' | b'_' | b',' | b'#', _) => (body, 0),
                (b'-', _) => return Err(String::from_utf8_lossy(line).into()),
                _ => return Err(format!("not RESP: {}", excerpt(&bytes[self.scanned..])).into()),
            };
            if end > bytes.len() {
                return Ok(None);
            }
            if let (b'*', Previous::FirstOfPair(label)) = (kind, &self.previous) {
                self.labels.push(label.clone());
            }
            self.previous = match (kind, &self.previous) {
                (b'*', _) if children == 2 => Previous::PairHeader,
                (b'$', Previous::PairHeader) if end > body => Previous::FirstOfPair(body..end - 2),
                _ => Previous::Other,
            };
            self.values_owed = self.values_owed + children - 1;
            self.scanned = end;
        }
        self.unread.start += self.scanned;
        Ok(Some(Reply {
            bytes: &bytes[..self.scanned],
            labels: &self.labels,
        }))
    }
}

fn length(digits: &[u8]) -> Option<usize> {
    let append = |sum: usize, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| sum * 10 + usize::from(digit - b'0'))
    };
    (digits.len() <= 10).then(|| digits.iter().try_fold(0, append))?
}
