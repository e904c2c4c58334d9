//! A page of entries in one reused buffer, their fields still encoded as XADD will need them.

use std::ops::Range;

use crate::copy::Error;
use crate::copy::server::{Server, text};
use crate::remote;
use crate::state::EntryId;

const FIRST_COUNT: usize = 4;
const MAX_COUNT: usize = 1000;
/// The size that the count is tuned to give.
const WANTED_BYTES: usize = 1 << 20;
/// Where entries suddenly grow, the rest of the reply is dropped and asked for again.
const MAX_BYTES: usize = 4 * WANTED_BYTES;

pub struct Entry<'a> {
    pub id: EntryId,
    pub id_text: &'a [u8],
    /// How many bulk strings `fields` holds.
    pub field_count: usize,
    pub fields: &'a [u8],
}

struct Slot {
    id: EntryId,
    id_text: Range<usize>,
    field_count: usize,
    fields: Range<usize>,
}

pub struct Page {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    count: usize,
    is_last: bool,
}

impl Page {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            slots: Vec::new(),
            count: FIRST_COUNT,
            is_last: false,
        }
    }

    /// Sends XRANGE or XREVRANGE. [`Self::receive`] follows.
    pub fn ask(
        &self,
        server: &mut Server,
        command: &[u8],
        key: &[u8],
        from: EntryId,
        to: EntryId,
    ) -> Result<(), Error> {
        server.ask(&[&[
            command,
            key,
            &text(from),
            &text(to),
            b"COUNT",
            &text(self.count),
        ]])
    }

    pub fn receive(&mut self, server: &mut Server) -> Result<(), Error> {
        self.bytes.clear();
        self.slots.clear();
        let sent = server.answer_len()?;
        while self.slots.len() < sent && self.bytes.len() < MAX_BYTES {
            self.receive_entry(server)?;
        }
        let kept = self.slots.len();
        server.skip(sent - kept)?;
        self.is_last = kept == sent && sent < self.count;
        let fitting = kept * WANTED_BYTES / self.bytes.len().max(1);
        self.count = fitting.clamp(1, MAX_COUNT.min(self.count * 8));
        Ok(())
    }

    fn receive_entry(&mut self, server: &mut Server) -> Result<(), Error> {
        let start = self.bytes.len();
        let parts = server.answer_len()?;
        server.answer_encoded(&mut self.bytes)?;
        let fields_start = self.bytes.len();
        let parsed = parse_id(&self.bytes[start..]).filter(|_| parts == 2);
        let (id, id_len) = server.check(parsed.ok_or(remote::Error::Unexpected("an entry")))?;
        let field_count = server.answer_len()?;
        for _ in 0..field_count {
            server.answer_encoded(&mut self.bytes)?;
        }
        self.slots.push(Slot {
            id,
            id_text: fields_start - 2 - id_len..fields_start - 2,
            field_count,
            fields: fields_start..self.bytes.len(),
        });
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// The ID at which the page was cut short; none if it reached the end of the range.
    pub fn cut_at(&self) -> Option<EntryId> {
        self.slots
            .last()
            .map(|slot| slot.id)
            .filter(|_| !self.is_last)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.slots.iter().map(|slot| Entry {
            id: slot.id,
            id_text: &self.bytes[slot.id_text.clone()],
            field_count: slot.field_count,
            fields: &self.bytes[slot.fields.clone()],
        })
    }
}

/// The ID in an encoded bulk string, and the length of its text.
fn parse_id(encoded: &[u8]) -> Option<(EntryId, usize)> {
    let text = encoded
        .strip_suffix(b"\r\n")?
        .rsplit(|&byte| byte == b'\n')
        .next()?;
    Some((str::from_utf8(text).ok()?.parse().ok()?, text.len()))
}
