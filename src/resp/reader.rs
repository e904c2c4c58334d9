//! Frames requests in place, in a connection's input buffer.
//!
//! Framing resumes where it stopped, so a request that arrives a byte at a time costs no more than
//! one that arrives whole. The buffer grows for bytes that arrive, never for a length that is
//! claimed.

use super::request::Span;
use super::{OwnedRequest, Request, split_words};

const FIRST_BUFFER_BYTES: usize = 2 << 10;
/// The buffer grows to this size for a busy client, and returns to it after a large request.
const BUSY_BUFFER_BYTES: usize = 256 << 10;
const MAX_INLINE_BYTES: usize = 64 << 10;
const MAX_WORDS: usize = 10_000_000;
const PEEKED_WORDS: usize = 8;
const MAX_LENGTH_DIGITS: usize = 19;
const UNAUTHENTICATED_UNREAD_BYTES: usize = 1 << 20;
const UNAUTHENTICATED_WORDS: usize = 10;
const UNAUTHENTICATED_WORD_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub word_bytes: usize,
    pub is_authenticated: bool,
}

/// After one of these the connection cannot go on.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    WordCount,
    #[error("invalid bulk length")]
    WordLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("expected CRLF after a bulk string")]
    Unterminated,
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("too big inline request")]
    InlineLength,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedWordCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedWordLength,
}

#[derive(Default)]
pub struct RequestReader {
    buffer: Vec<u8>,
    /// Where the request being framed begins, and where the input ends.
    start: usize,
    end: usize,
    /// How much of that request is framed, how many words it has, and those found so far.
    framed: usize,
    word_count: usize,
    spans: Vec<Span>,
    inline: OwnedRequest,
    is_unauthenticated: bool,
}

impl RequestReader {
    /// Bytes that have arrived and are not yet part of a returned request.
    pub fn unread_bytes(&self) -> usize {
        self.end - self.start
    }

    pub fn is_unauthenticated(&self) -> bool {
        self.is_unauthenticated
    }

    /// How many unread bytes this client may have, where others may have `usual`.
    pub fn unread_limit(&self, usual: usize) -> usize {
        match self.is_unauthenticated {
            true => usual.min(UNAUTHENTICATED_UNREAD_BYTES),
            false => usual,
        }
    }

    /// Room for more input. Report what was put there with [`Self::filled`].
    pub fn room(&mut self) -> &mut [u8] {
        let was_filled = self.end == self.buffer.len();
        if self.start == self.end && self.buffer.len() > BUSY_BUFFER_BYTES {
            *self = Self {
                is_unauthenticated: self.is_unauthenticated,
                ..Self::default()
            };
        } else if self.start == self.end || (was_filled && self.start >= self.unread_bytes()) {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.unread_bytes());
        }
        if self.end == self.buffer.len() || (was_filled && self.buffer.len() < BUSY_BUFFER_BYTES) {
            let growth = self
                .buffer
                .len()
                .clamp(FIRST_BUFFER_BYTES, BUSY_BUFFER_BYTES);
            self.buffer.resize(self.buffer.len() + growth, 0);
        }
        &mut self.buffer[self.end..]
    }

    pub fn filled(&mut self, len: usize) {
        self.end += len;
    }

    /// The next whole request, if there is one.
    #[inline]
    pub fn next(&mut self, limits: Limits) -> Result<Option<Request<'_>>, ProtocolError> {
        self.is_unauthenticated = !limits.is_authenticated;
        while self.word_count == 0 {
            let input = &self.buffer[self.start..self.end];
            match input.first() {
                None => return Ok(None),
                Some(b'*') => {
                    let Some((count, len)) = length(input).ok_or(ProtocolError::WordCount)? else {
                        return Ok(None);
                    };
                    self.begin_array(count, len, limits)?;
                }
                Some(_) => match self.inline_words()? {
                    None => return Ok(None),
                    Some(words) if words.is_empty() => {}
                    Some(words) => {
                        self.inline = OwnedRequest::from_words(&words);
                        return Ok(Some(self.inline.as_request()));
                    }
                },
            }
        }
        let input = &self.buffer[self.start..self.end];
        while self.spans.len() < self.word_count {
            let Some(span) = bulk(input, self.framed, limits)? else {
                return Ok(None);
            };
            self.framed = span.1 as usize + 2;
            self.spans.push(span);
        }
        let len = std::mem::take(&mut self.framed);
        self.word_count = 0;
        self.start += len;
        Ok(Some(Request {
            bytes: &input[..len],
            spans: &self.spans,
        }))
    }

    /// The first words of the small requests that come next and have arrived whole.
    pub fn peek<const WORDS: usize>(&self) -> impl Iterator<Item = [&[u8]; WORDS]> {
        let limits = Limits {
            word_bytes: MAX_INLINE_BYTES,
            is_authenticated: true,
        };
        let mut input = &self.buffer[self.start..self.end];
        std::iter::from_fn(move || {
            let header = input.starts_with(b"*").then(|| length(input));
            let (count, mut at) = header???;
            let mut words = [&[][..]; WORDS];
            for index in 0..usize::try_from(count).ok().filter(|&n| n <= PEEKED_WORDS)? {
                let (start, end) = bulk(input, at, limits).ok()??;
                if let Some(word) = words.get_mut(index) {
                    *word = &input[start as usize..end as usize];
                }
                at = end as usize + 2;
            }
            input = &input[at..];
            Some(words)
        })
    }

    #[inline]
    fn begin_array(
        &mut self,
        count: i64,
        header_len: usize,
        limits: Limits,
    ) -> Result<(), ProtocolError> {
        match usize::try_from(count).unwrap_or(0) {
            0 => self.start += header_len,
            count if count > MAX_WORDS => return Err(ProtocolError::WordCount),
            count if count > UNAUTHENTICATED_WORDS && !limits.is_authenticated => {
                return Err(ProtocolError::UnauthenticatedWordCount);
            }
            count => {
                (self.framed, self.word_count) = (header_len, count);
                self.spans.clear();
            }
        }
        Ok(())
    }

    fn inline_words(&mut self) -> Result<Option<Vec<Vec<u8>>>, ProtocolError> {
        let input = &self.buffer[self.start..self.end.min(self.start + MAX_INLINE_BYTES)];
        let Some(found) = memchr::memchr(b'\n', &input[self.framed..]) else {
            self.framed = input.len();
            return if input.len() < MAX_INLINE_BYTES {
                Ok(None)
            } else {
                Err(ProtocolError::InlineLength)
            };
        };
        let line = &input[..std::mem::take(&mut self.framed) + found];
        self.start += line.len() + 1;
        split_words(line.strip_suffix(b"\r").unwrap_or(line))
            .map(Some)
            .ok_or(ProtocolError::Quotes)
    }
}

/// The bulk string at `at`, once all of it has arrived.
#[inline]
fn bulk(input: &[u8], at: usize, limits: Limits) -> Result<Option<Span>, ProtocolError> {
    match input.get(at) {
        None => return Ok(None),
        Some(b'$') => {}
        Some(&other) => return Err(ProtocolError::NotBulk(other)),
    }
    let Some((len, header_len)) = length(&input[at..]).ok_or(ProtocolError::WordLength)? else {
        return Ok(None);
    };
    let len = usize::try_from(len)
        .ok()
        .filter(|&len| len <= limits.word_bytes)
        .ok_or(ProtocolError::WordLength)?;
    if len > UNAUTHENTICATED_WORD_BYTES && !limits.is_authenticated {
        return Err(ProtocolError::UnauthenticatedWordLength);
    }
    let (start, end) = (at + header_len, at + header_len + len);
    match input.get(end..end + 2) {
        None => Ok(None),
        Some(b"\r\n") => Ok(Some((start as u32, end as u32))),
        Some(_) => Err(ProtocolError::Unterminated),
    }
}

/// The number in a header line such as `$12\r\n`, and the line's length. `None` if it is invalid,
/// and `Some(None)` if it is incomplete.
#[inline(always)]
#[rustfmt::skip]
fn length(line: &[u8]) -> Option<Option<(i64, usize)>> {
    let digit = |byte: u8| i64::from(byte - b'0');
    let (value, len) = match *line {
        [_, a @ b'0'..=b'9', b'\r', b'\n', ..] => (digit(a), 4),
        [_, a @ b'1'..=b'9', b @ b'0'..=b'9', b'\r', b'\n', ..] => (digit(a) * 10 + digit(b), 5),
        [_, a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', b'\r', b'\n', ..] => {
            (digit(a) * 100 + digit(b) * 10 + digit(c), 6)
        }
        _ => return any_length(line),
    };
    Some(Some((value, len)))
}

fn any_length(line: &[u8]) -> Option<Option<(i64, usize)>> {
    let first = 1 + usize::from(line.get(1) == Some(&b'-'));
    let mut value: i64 = 0;
    for (at, &byte) in line.iter().enumerate().skip(first) {
        match byte {
            b'0'..=b'9' if at - first < MAX_LENGTH_DIGITS && (value > 0 || at == first) => {
                value = value.checked_mul(10)?.checked_add(i64::from(byte - b'0'))?;
            }
            b'\r' if value > 0 || (at, first) == (2, 1) => {
                let Some(&next) = line.get(at + 1) else { break };
                return (next == b'\n')
                    .then_some(Some((if first == 1 { value } else { -value }, at + 2)));
            }
            _ => return None,
        }
    }
    Some(None)
}

#[cfg(test)]
mod tests {
    use redis_protocol::resp2::encode::encode;
    use redis_protocol::resp2::types::{OwnedFrame, Resp2Frame};

    use super::*;

    const LIMITS: Limits = Limits {
        word_bytes: 1 << 20,
        is_authenticated: true,
    };

    fn frame(
        mut input: &[u8],
        mut piece_len: impl FnMut() -> usize,
    ) -> Result<Vec<Vec<Vec<u8>>>, ProtocolError> {
        let (mut reader, mut requests) = (RequestReader::default(), Vec::new());
        while !input.is_empty() {
            let room = reader.room();
            let len = piece_len().min(room.len()).min(input.len());
            room[..len].copy_from_slice(input.split_off(..len).unwrap());
            reader.filled(len);
            while let Some(request) = reader.next(LIMITS)? {
                requests.push(request.words().map(<[u8]>::to_vec).collect());
            }
        }
        Ok(requests)
    }

    #[test]
    fn frames_what_another_codec_encodes_however_it_is_cut() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let word = |rng: &mut fastrand::Rng| {
                let len = rng.usize(..1 << (seed % 16));
                (0..len)
                    .map(|_| b"\r\n*$0a"[rng.usize(..6)])
                    .collect::<Vec<u8>>()
            };
            let requests: Vec<Vec<_>> = (0..12)
                .map(|count| (0..=count).map(|_| word(&mut rng)).collect())
                .collect();
            let mut input = Vec::new();
            for words in &requests {
                let array =
                    OwnedFrame::Array(words.iter().cloned().map(OwnedFrame::BulkString).collect());
                let mut bytes = vec![0; array.encode_len(false)];
                encode(&mut bytes, &array, false).unwrap();
                input.extend(bytes);
            }
            assert_eq!(frame(&input, || 1 << rng.u8(..14)), Ok(requests));
        }
    }

    #[test]
    fn peeking_stops_at_a_request_that_is_not_whole() {
        let input = b"*1\r\n$1\r\na\r\n*3\r\n$1\r\nb\r\n$1\r\nc\r\n$1\r\nd\r\n";
        let requests: [[&[u8]; 2]; 2] = [[b"a", b""], [b"b", b"c"]];
        for len in 0..=input.len() {
            let mut reader = RequestReader::default();
            reader.room()[..len].copy_from_slice(&input[..len]);
            reader.filled(len);
            let whole = usize::from(len >= 11) + usize::from(len == input.len());
            assert_eq!(reader.peek().collect::<Vec<_>>(), requests[..whole]);
        }
    }

    #[test]
    fn only_canonical_lengths_pass() {
        for length in [
            "01",
            "+1",
            "-0",
            "-1",
            "",
            " 1",
            "1 ",
            "1\rx",
            "99999999999999999999",
        ] {
            let input = format!("*1\r\n${length}\r\nx\r\n");
            assert_eq!(
                frame(input.as_bytes(), || 1),
                Err(ProtocolError::WordLength),
                "{length}"
            );
        }
    }
}
