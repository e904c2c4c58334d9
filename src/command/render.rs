//! Turns a reply's splices into bytes, a piece at a time.
//!
//! Damage that is met before any of an answer has left replaces the whole answer with an error.
//! Later than that, only the damaged entry can be replaced.

use super::Reply;
use super::listing::Listing;
use super::reply::{Excerpt, Source, Splice, write_id};
use crate::log::Damage;
use crate::resp::write_header;
use crate::state::stream::{Direction, Located};

const PIECE_BYTES: usize = 256 << 10;
/// Payloads that lie within this many bytes are tested for residency with one system call.
const NEARBY_BYTES: usize = 1 << 20;

/// Gets an entry's bytes.
pub trait Payloads {
    fn get<'a>(&'a self, entry: Located<'a>) -> Result<&'a [u8], Damage>;
}

/// For a reply whose position is committed, so that all its payloads are in their segments.
struct Written;

impl Payloads for Written {
    fn get<'a>(&'a self, entry: Located<'a>) -> Result<&'a [u8], Damage> {
        entry.segment.payload(entry.locator)
    }
}

impl Reply {
    /// Whether all of the reply is in its bytes, ready to send.
    pub fn is_plain(&self) -> bool {
        self.splices.is_empty() && self.rendered == 0
    }

    pub fn is_rendered(&self) -> bool {
        self.splices.is_empty() && self.rendered == self.bytes.len()
    }

    /// Whether the next piece is likely to take long, or to wait for the disk.
    pub fn is_slow_to_render(&self) -> bool {
        let mut bytes = 0;
        let mut stretch: Option<(&crate::log::Segment, std::ops::Range<usize>)> = None;
        let mut probes = 0;
        for splice in &self.splices {
            let (segment, locator) = match &splice.source {
                Source::Payload {
                    segment, locator, ..
                } => (segment, locator),
                Source::Shared { bytes: all, sent } => {
                    bytes += all.len() - sent;
                    match bytes < PIECE_BYTES {
                        true => continue,
                        false => break,
                    }
                }
                Source::Excerpt(_) | Source::Listing(_) => return true,
            };
            let payload = locator.payload();
            bytes += payload.len();
            match &mut stretch {
                _ if payload.len() > NEARBY_BYTES => return true,
                Some((same, range))
                    if same.id() == segment.id()
                        && range.end.max(payload.end) - range.start.min(payload.start)
                            <= NEARBY_BYTES =>
                {
                    *range = range.start.min(payload.start)..range.end.max(payload.end);
                }
                _ => {
                    probes += 1;
                    if stretch
                        .replace((segment, payload))
                        .is_some_and(|(segment, range)| !segment.is_resident(range))
                    {
                        return true;
                    }
                }
            }
            if bytes >= PIECE_BYTES || probes > 8 {
                break;
            }
        }
        stretch.is_some_and(|(segment, range)| !segment.is_resident(range))
    }

    /// Appends the next piece of a reply whose position is committed.
    pub fn render(&mut self, piece: &mut Vec<u8>) {
        self.render_from(&Written, piece);
    }

    pub(super) fn render_from(&mut self, payloads: &impl Payloads, piece: &mut Vec<u8>) {
        let full = piece.len() + PIECE_BYTES;
        while piece.len() < full {
            let Some(answer) = self.answers.front() else {
                return self.copy_to(piece, self.bytes.len());
            };
            let (start, end) = (answer.bytes.start, answer.bytes.end);
            let is_untouched = self.rendered <= start;
            self.copy_to(piece, start);
            let answer_start = piece.len();
            match self.render_answer(payloads, piece, answer_start + PIECE_BYTES) {
                Ok(()) if self.answers[0].splices > 0 => return,
                Ok(()) => self.copy_to(piece, end),
                Err(damage) if is_untouched => {
                    piece.truncate(answer_start);
                    write_damage(piece, damage);
                    self.splices.drain(..self.answers[0].splices);
                    self.rendered = end;
                }
                Err(damage) => {
                    write_damage(piece, damage);
                    continue;
                }
            }
            self.answers.pop_front();
        }
    }

    fn copy_to(&mut self, piece: &mut Vec<u8>, end: usize) {
        if self.rendered < end {
            piece.extend_from_slice(&self.bytes[self.rendered..end]);
            self.rendered = end;
        }
    }

    /// Renders the first answer's splices until the piece is `full`. After an error, exactly one
    /// RESP value is missing from the piece.
    fn render_answer(
        &mut self,
        payloads: &impl Payloads,
        piece: &mut Vec<u8>,
        full: usize,
    ) -> Result<(), Damage> {
        while self.answers[0].splices > 0 && piece.len() < full {
            let Some(Splice { at, source }) = self.splices.pop_front() else {
                break;
            };
            self.answers[0].splices -= 1;
            self.copy_to(piece, at);
            let mut put_back = |source| {
                self.splices.push_front(Splice { at, source });
                self.answers[0].splices += 1;
            };
            match source {
                Source::Payload {
                    segment,
                    locator,
                    sent,
                } => {
                    let payload = payloads.get(Located {
                        segment: &segment,
                        locator: &locator,
                    })?;
                    if let Some(sent) = copy_some(piece, payload, sent) {
                        put_back(Source::Payload {
                            segment,
                            locator,
                            sent,
                        });
                    }
                }
                Source::Shared { bytes, sent } => {
                    if let Some(sent) = copy_some(piece, &bytes, sent) {
                        put_back(Source::Shared { bytes, sent });
                    }
                }
                Source::Listing(mut listing) => {
                    let outcome = listing.render(payloads, piece, full);
                    if listing.write_part.is_some() || !listing.part.is_rendered() {
                        put_back(Source::Listing(listing));
                    }
                    outcome?;
                }
                Source::Excerpt(mut excerpt) => {
                    let outcome = excerpt.render(payloads, piece, full);
                    if excerpt.entries.count(&excerpt.ordinals) > 0 {
                        put_back(Source::Excerpt(excerpt));
                    }
                    outcome?.into_iter().for_each(put_back);
                }
            }
        }
        Ok(())
    }
}

/// Copies up to a piece's worth from `sent` on. Returns where the rest begins, if there is any.
fn copy_some(piece: &mut Vec<u8>, bytes: &[u8], sent: usize) -> Option<usize> {
    let end = bytes.len().min(sent + PIECE_BYTES);
    piece.extend_from_slice(&bytes[sent..end]);
    (end < bytes.len()).then_some(end)
}

impl Listing {
    /// Renders some of the current part, or of the next if that is done.
    fn render(
        &mut self,
        payloads: &impl Payloads,
        piece: &mut Vec<u8>,
        full: usize,
    ) -> Result<(), Damage> {
        let part = &mut self.part;
        if part.is_rendered() {
            *part = std::mem::take(part).recycled();
            let start = part.mark();
            self.write_part.take_if(|write| !write(part));
            part.end_answer(start);
        }
        if !part.splices.is_empty() {
            part.render_answer(payloads, piece, full)?;
        }
        if part.splices.is_empty() {
            part.copy_to(piece, part.bytes.len());
        }
        Ok(())
    }
}

impl Excerpt {
    /// Renders entries until the piece is `full`, or up to a large payload, which it returns.
    fn render(
        &mut self,
        payloads: &impl Payloads,
        piece: &mut Vec<u8>,
        full: usize,
    ) -> Result<Option<Source>, Damage> {
        let Self {
            entries,
            segments,
            ordinals,
            direction,
        } = self;
        for entry in entries.walk(segments, ordinals.clone(), *direction) {
            let passed = entry.as_ref().map_or_else(
                |_| entries.limit(ordinals.clone(), 1, *direction),
                |entry| entry.ordinal()..entry.ordinal() + 1,
            );
            match direction {
                Direction::Forward => ordinals.start = passed.end,
                Direction::Backward => ordinals.end = passed.start,
            }
            let entry = entry?;
            let is_large = entry.payload_len() as usize > PIECE_BYTES;
            let payload = if is_large { &[] } else { payloads.get(entry)? };
            write_header(piece, b'*', 2);
            write_id(piece, entry.id());
            piece.extend_from_slice(payload);
            if is_large {
                return Ok(Some(Source::Payload {
                    segment: entry.segment.clone(),
                    locator: *entry.locator,
                    sent: 0,
                }));
            } else if piece.len() >= full {
                break;
            }
        }
        Ok(None)
    }
}

fn write_damage(piece: &mut Vec<u8>, damage: Damage) {
    let mut error = Reply::default();
    error.damage(damage);
    piece.append(&mut error.bytes);
}
