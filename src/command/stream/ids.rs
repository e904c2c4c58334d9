//! Entry IDs as clients write them.

use crate::command::{Failure, Outcome, Store};
use crate::state::EntryId;

/// About what a record takes for an ID, or for anything else that is not a name.
const RECORDED_BYTES: usize = 16;
const MAX_REPEATED_BYTES: usize = 256 << 20;

pub fn invalid() -> Failure {
    Failure::new("Invalid stream ID specified as stream command argument")
}

#[inline]
pub fn parse_half(text: &[u8]) -> Option<u64> {
    let digits = text.strip_prefix(b"+").unwrap_or(text);
    let step = |value: u64, byte: &u8| {
        let digit = Some(byte.wrapping_sub(b'0')).filter(|&digit| digit < 10)?;
        value.checked_mul(10)?.checked_add(digit.into())
    };
    digits
        .iter()
        .try_fold(0, step)
        .filter(|_| !digits.is_empty())
}

/// `ms-seq`, or `ms` alone with this sequence number.
#[inline]
pub fn parse(text: &[u8], default_seq: u64) -> Option<EntryId> {
    match text.iter().position(|&byte| byte == b'-') {
        Some(at) => Some(EntryId::new(
            parse_half(&text[..at])?,
            parse_half(&text[at + 1..])?,
        )),
        None => Some(EntryId::new(parse_half(text)?, default_seq)),
    }
}

#[inline]
pub fn parse_id(text: &[u8]) -> Outcome<EntryId> {
    parse(text, 0).ok_or_else(invalid)
}

pub fn parse_ids<'a>(words: impl Iterator<Item = &'a [u8]>) -> Outcome<Vec<EntryId>> {
    let mut ids = Vec::with_capacity(words.size_hint().0);
    for word in words {
        ids.push(parse_id(word)?);
    }
    Ok(ids)
}

/// An ID, or `-` or `+` for the lowest or the highest.
pub fn parse_bound(text: &[u8], default_seq: u64) -> Outcome<EntryId> {
    match text {
        b"-" => Ok(EntryId::MIN),
        b"+" => Ok(EntryId::MAX),
        _ => parse(text, default_seq).ok_or_else(invalid),
    }
}

/// The first ID of a range. A leading `(` leaves out the ID that is given.
pub fn parse_start(text: &[u8]) -> Outcome<EntryId> {
    let Some(excluded) = text.strip_prefix(b"(") else {
        return parse_bound(text, 0);
    };
    parse_id(excluded)?
        .next()
        .ok_or_else(|| Failure::new("invalid start ID for the interval"))
}

pub fn parse_end(text: &[u8]) -> Outcome<EntryId> {
    let Some(excluded) = text.strip_prefix(b"(") else {
        return parse_bound(text, u64::MAX);
    };
    let excluded = parse(excluded, u64::MAX).ok_or_else(invalid)?;
    excluded
        .previous()
        .ok_or_else(|| Failure::new("invalid end ID for the interval"))
}

/// Cuts a list into ascending stretches. Each can be decided and recorded at once, as no ID
/// stands in it twice.
pub fn ascending(ids: &[EntryId]) -> impl Iterator<Item = &[EntryId]> {
    ids.chunk_by(|a, b| a < b)
}

/// For records that can be far longer than their request: one for each ascending stretch of `ids`,
/// and each with these names. It refuses only what the log cannot take at all.
pub fn admit_records(
    store: &Store,
    names: &[&[u8]],
    ids: impl ExactSizeIterator<Item = EntryId> + Clone,
) -> Outcome {
    let steps = ids.clone().zip(ids.clone().skip(1));
    let repeats = steps.filter(|(earlier, later)| earlier >= later).count();
    let name_bytes: usize = names.iter().map(|name| name.len()).sum();
    if repeats * name_bytes > MAX_REPEATED_BYTES {
        return Err(Failure::new(
            "too many IDs are out of order for names this long: take fewer at a time",
        ));
    }
    let bytes = (repeats + 1) * (name_bytes + RECORDED_BYTES) + ids.len() * RECORDED_BYTES;
    Ok(store.engine.admit_removal(bytes)?)
}
