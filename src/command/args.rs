//! A cursor over a command's arguments.

use super::{Failure, Outcome};
use crate::resp::{Request, parse_integer};

const MAX_KEYWORD_LEN: usize = 24;

#[derive(Clone, Copy)]
pub struct Args<'a> {
    request: Request<'a>,
    next: usize,
}

impl<'a> Args<'a> {
    /// The words of a request after the first `skipped`, which name the command.
    pub fn new(request: Request<'a>, skipped: usize) -> Self {
        Self {
            request,
            next: skipped,
        }
    }

    pub fn request(&self) -> Request<'a> {
        self.request
    }

    pub fn is_done(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn bytes(&mut self) -> Outcome<&'a [u8]> {
        self.next().ok_or_else(Failure::syntax)
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.request.word(self.next)
    }

    pub fn integer(&mut self) -> Outcome<i64> {
        parse_integer(self.bytes()?).ok_or_else(Failure::not_integer)
    }

    /// An integer, or else this message.
    pub fn integer_or(&mut self, message: &str) -> Outcome<i64> {
        parse_integer(self.bytes()?).ok_or_else(|| Failure::new(message))
    }

    /// An integer that is not negative, with the message for one that is.
    pub fn unsigned(&mut self, if_negative: &str) -> Outcome<u64> {
        u64::try_from(self.integer()?).map_err(|_| Failure::new(if_negative))
    }

    /// The next word, to be matched against options.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.next().map(Keyword::new)
    }

    /// Takes the next word if it is this one, in any letter case.
    #[inline]
    pub fn take_if(&mut self, keyword: &str) -> bool {
        let found = self
            .peek()
            .is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()));
        self.next += usize::from(found);
        found
    }

    /// The error for a subcommand's words that make no sense.
    pub fn misuse(self) -> Failure {
        let (parent, name) = (
            self.request.word(0).unwrap_or_default(),
            self.request.word(1).unwrap_or_default(),
        );
        Failure::quoting(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
            &[name, &parent.to_ascii_uppercase()],
        )
    }

    pub fn finish(self) -> Outcome {
        if self.is_done() {
            Ok(())
        } else {
            Err(Failure::syntax())
        }
    }

    /// The remaining words as RESP bulk strings.
    #[inline]
    pub fn encoded(&self) -> &'a [u8] {
        self.request.encoded_after(self.next - 1)
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.peek().inspect(|_| self.next += 1)
    }

    fn nth(&mut self, skipped: usize) -> Option<&'a [u8]> {
        self.next += skipped.min(self.len());
        self.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.request.word_count().saturating_sub(self.next);
        (len, Some(len))
    }
}

impl ExactSizeIterator for Args<'_> {}

/// A word, and the same in upper case if it is short enough to be an option.
pub struct Keyword<'a> {
    pub word: &'a [u8],
    upper: [u8; MAX_KEYWORD_LEN],
}

impl<'a> Keyword<'a> {
    #[inline]
    pub fn new(word: &'a [u8]) -> Self {
        let mut upper = [0; MAX_KEYWORD_LEN];
        upper
            .iter_mut()
            .zip(word)
            .for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Self { word, upper }
    }

    #[inline]
    pub fn upper(&self) -> &[u8] {
        self.upper.get(..self.word.len()).unwrap_or_default()
    }
}
