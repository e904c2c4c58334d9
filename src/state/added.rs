//! A short cut past serde for the record that adds an entry, which is nearly all of a log.
//!
//! The bytes are exactly bincode's, in a fifth of the time.

use super::stream::Shelf;
use super::{Change, EntryId, Record};

/// The place of [`Change::Added`] among the variants.
const VARIANT: u8 = 6;

/// False for any other record.
#[inline]
pub(super) fn encode(record: &Record, out: &mut Vec<u8>) -> bool {
    let Change::Added {
        shelf,
        ordinal,
        id,
        payload_len,
    } = record.change
    else {
        return false;
    };
    out.push(record.db);
    put_integer(out, record.key.len() as u64);
    out.extend_from_slice(record.key);
    out.push(VARIANT);
    put_integer(out, shelf.0);
    put_integer(out, ordinal);
    put_integer(out, id.ms);
    put_integer(out, id.seq);
    put_integer(out, payload_len.into());
    true
}

/// The record and its length. `None` for any other record.
#[inline]
pub(super) fn decode(bytes: &[u8]) -> Option<(Record<'_>, usize)> {
    let (&db, mut rest) = bytes.split_first()?;
    let key_len = usize::try_from(take_integer(&mut rest)?).ok()?;
    let key = rest.split_off(..key_len)?;
    rest = rest.strip_prefix(&[VARIANT])?;
    let change = Change::Added {
        shelf: Shelf(take_integer(&mut rest)?),
        ordinal: take_integer(&mut rest)?,
        id: EntryId::new(take_integer(&mut rest)?, take_integer(&mut rest)?),
        payload_len: take_integer(&mut rest)?.try_into().ok()?,
    };
    Some((Record { db, key, change }, bytes.len() - rest.len()))
}

#[inline(always)]
fn put_integer(out: &mut Vec<u8>, value: u64) {
    let [a, b, c, d, e, f, g, h] = value.to_le_bytes();
    match value {
        0..251 => out.push(a),
        251..0x1_0000 => out.extend_from_slice(&[251, a, b]),
        0x1_0000..0x1_0000_0000 => out.extend_from_slice(&[252, a, b, c, d]),
        _ => out.extend_from_slice(&[253, a, b, c, d, e, f, g, h]),
    }
}

#[inline(always)]
fn take_integer(bytes: &mut &[u8]) -> Option<u64> {
    let (value, len) = match **bytes {
        [value @ 0..251, ..] => (value.into(), 1),
        [251, a, b, ..] => (u16::from_le_bytes([a, b]).into(), 3),
        [252, a, b, c, d, ..] => (u32::from_le_bytes([a, b, c, d]).into(), 5),
        [253, a, b, c, d, e, f, g, h, ..] => (u64::from_le_bytes([a, b, c, d, e, f, g, h]), 9),
        _ => return None,
    };
    *bytes = &bytes[len..];
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_bincodes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0, 251, 1 << 16, 1 << 32];
        let mut near_edge = || u64::wrapping_sub(edges[rng.usize(..4)], rng.u64(..2));
        for key_len in 0..300 {
            let record = Record {
                db: key_len as u8,
                key: &vec![VARIANT; key_len],
                change: Change::Added {
                    shelf: Shelf(near_edge()),
                    ordinal: near_edge(),
                    id: EntryId::new(near_edge(), near_edge()),
                    payload_len: near_edge() as u32,
                },
            };
            let expected = bincode::serde::encode_to_vec(&record, bincode::config::standard());
            let mut bytes = Vec::new();
            assert!(encode(&record, &mut bytes));
            assert_eq!(bytes, expected.unwrap());
            let decoded = format!("{:?}", decode(&bytes));
            assert_eq!(decoded, format!("{:?}", Some((&record, bytes.len()))));
            assert!(decode(&bytes[..bytes.len() - 1]).is_none());
        }
    }
}
