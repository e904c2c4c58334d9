//! A request: a RESP array of bulk strings, and where each of them lies.
//!
//! The bytes are always canonical RESP, even for an inline command, so a stretch of arguments can
//! be stored and sent back as it is.

use super::{write_bulk, write_header};

/// An argument's start and end, from the start of its request.
pub(super) type Span = (u32, u32);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Request<'a> {
    /// Counts the command's name.
    #[inline]
    pub fn word_count(&self) -> usize {
        self.spans.len()
    }

    pub fn len_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn word(&self, index: usize) -> Option<&'a [u8]> {
        let &(start, end) = self.spans.get(index)?;
        self.bytes.get(start as usize..end as usize)
    }

    pub fn words(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        (0..self.word_count()).map(move |index| self.word(index).unwrap_or_default())
    }

    /// The words after this one, as RESP bulk strings.
    #[inline]
    pub fn encoded_after(&self, index: usize) -> &'a [u8] {
        let start = self.spans.get(index).map(|&(_, end)| end as usize + 2);
        start
            .and_then(|start| self.bytes.get(start..))
            .unwrap_or_default()
    }

    pub fn to_owned(self) -> OwnedRequest {
        OwnedRequest {
            bytes: self.bytes.to_vec(),
            spans: self.spans.to_vec(),
        }
    }
}

#[derive(Clone, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn from_words(words: &[impl AsRef<[u8]>]) -> Self {
        let mut request = Self::default();
        request.restart(words.len());
        words.iter().for_each(|word| request.push(word.as_ref()));
        request
    }

    /// Empties the request, for this many words to be pushed.
    pub fn restart(&mut self, word_count: usize) {
        self.bytes.clear();
        self.bytes.reserve(32 * word_count);
        self.spans.clear();
        self.spans.reserve(word_count);
        write_header(&mut self.bytes, b'*', word_count);
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        write_bulk(&mut self.bytes, word);
        let end = self.bytes.len() - 2;
        self.spans.push(((end - word.len()) as u32, end as u32));
    }

    pub fn as_request(&self) -> Request<'_> {
        Request {
            bytes: &self.bytes,
            spans: &self.spans,
        }
    }
}

/// A decimal integer as Redis takes it: no plus sign, no leading zeros and no spaces.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}
