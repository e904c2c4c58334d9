//! Changes a file, and can make its checksums right again, as docs/storage.md defines them.

use arbitrary::Unstructured;
use millrace::log::frame::{self, HEAD_LEN};
use millrace::log::header;
use millrace::state::read_records;

const PAGE: usize = 4096;
const LOCATOR_LEN: usize = 32;
const NUMBERS: [u64; 12] = [
    0,
    1,
    2,
    1 << 16,
    1 << 31,
    u32::MAX as u64,
    1 << 32,
    1 << 39,
    1 << 62,
    i64::MAX as u64,
    u64::MAX - 1,
    u64::MAX,
];

/// Edits the bytes as a failing disk might, with no regard for checksums.
pub fn corrupt(file: &mut Vec<u8>, choices: &mut Unstructured) {
    while !choices.is_empty() {
        edit(file, choices);
    }
}

/// Edits the file so that every checksum holds, and only its meaning can be wrong.
pub fn forge(file: &mut Vec<u8>, choices: &mut Unstructured) {
    if &file[12..16] == b"INDX" {
        forge_index(file, choices);
    } else {
        forge_frames(file, choices);
    }
    let crc = crc32fast::hash(&file[..28]);
    file[28..32].copy_from_slice(&crc.to_le_bytes());
}

fn forge_index(file: &mut [u8], choices: &mut Unstructured) {
    let locators_end = header::LEN + u32_at(file, 24) as usize * LOCATOR_LEN;
    let (summed, crcs) = file.split_at_mut(locators_end);
    while !choices.is_empty() {
        overwrite(&mut summed[header::LEN..], choices);
    }
    for (page, crc) in summed.chunks(PAGE).zip(crcs.chunks_mut(4)) {
        crc.copy_from_slice(&checksum(u32_at(summed, 20), page));
    }
}

fn forge_frames(file: &mut Vec<u8>, choices: &mut Unstructured) {
    let salt = u32_at(file, 20);
    let mut frames: Vec<_> = frame::intact(file, salt, header::LEN)
        .map(|frame| {
            (
                file[frame.offset..][..HEAD_LEN].to_vec(),
                frame.body.to_vec(),
            )
        })
        .collect();
    while !choices.is_empty() && !frames.is_empty() {
        // By weight, or most edits would go to frames with one record or none.
        let weight = |body: &[u8]| 8 + places(body).len();
        let mut left = below(frames.iter().map(|it| weight(&it.1)).sum(), choices);
        let at = frames.iter().take_while(|it| {
            let rest = left.checked_sub(weight(&it.1));
            left = rest.unwrap_or(0);
            rest.is_some()
        });
        let at = at.count();
        match below(16, choices) {
            0 => overwrite(&mut frames[at].0[..24], choices),
            1..4 => {
                let records: Vec<_> = frames.iter().flat_map(|it| records(&it.1)).collect();
                let copied = choices.choose(&records).cloned().unwrap_or_default();
                let mut own = self::records(&frames[at].1);
                own.insert(below(own.len() + 1, choices), copied);
                frames[at].1 = own.concat();
            }
            4 => {
                let mut own = records(&frames[at].1);
                own.remove(below(own.len(), choices));
                frames[at].1 = own.concat();
            }
            _ => edit(&mut frames[at].1, choices),
        }
    }
    let allocated = u32_at(file, 24) as usize;
    file.truncate(header::LEN);
    for (mut head, body) in frames {
        head[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
        head[24..28].copy_from_slice(&checksum(salt, &body));
        let crc = checksum(salt ^ file.len() as u32, &head[..28]);
        head[28..].copy_from_slice(&crc);
        file.extend(head.into_iter().chain(body));
    }
    file.resize(file.len().max(allocated), 0);
}

/// The records at the start of a body, and then whatever is left.
fn records(body: &[u8]) -> Vec<Vec<u8>> {
    let (mut records, mut start) = (Vec::new(), 0);
    read_records(body, 0, |record, payload_offset| {
        let end = payload_offset + record.payload_len();
        records.push(body[std::mem::replace(&mut start, end)..end].to_vec());
    });
    records.push(body[start..].to_vec());
    records
}

/// The offsets that are worth an edit, which leaves out the filler in the fixture's payloads.
fn places(bytes: &[u8]) -> Vec<usize> {
    let is_filler = |at: usize| bytes[at..].starts_with(b"--");
    (0..=bytes.len()).filter(|&at| !is_filler(at)).collect()
}

fn edit(bytes: &mut Vec<u8>, choices: &mut Unstructured) {
    let places = places(bytes);
    let at = places[below(places.len(), choices)];
    let varint_len = match bytes.get(at) {
        Some(251) => 3,
        Some(252) => 5,
        Some(253) => 9,
        _ => 1,
    };
    let (removed, added) = match below(16, choices) {
        ..5 => (varint_len, vec![below(24, choices) as u8]),
        5..10 => (varint_len, varint(number(choices))),
        10..12 => (1, vec![choices.arbitrary().unwrap_or(0)]),
        12 => (below(256, choices), Vec::new()),
        13 => {
            let from = bytes.iter().skip(below(bytes.len(), choices));
            (0, from.take(below(256, choices)).copied().collect())
        }
        _ => {
            let (removed, len) = (below(16, choices), below(16, choices));
            (removed, choices.bytes(len).unwrap_or_default().to_vec())
        }
    };
    bytes.splice(at..bytes.len().min(at + removed), added);
}

/// Replaces a part of a fixed-width field.
fn overwrite(bytes: &mut [u8], choices: &mut Unstructured) {
    let at = below(bytes.len(), choices);
    let (len, number) = (1 << below(4, choices), number(choices));
    let field = bytes.iter_mut().skip(at / len * len).take(len);
    field
        .zip(number.to_le_bytes())
        .for_each(|(old, new)| *old = new);
}

fn number(choices: &mut Unstructured) -> u64 {
    match NUMBERS.get(below(NUMBERS.len() + 4, choices)) {
        Some(&number) => number,
        None => choices.arbitrary::<u64>().unwrap_or(0) >> below(64, choices),
    }
}

fn varint(number: u64) -> Vec<u8> {
    let (tag, len) = match number {
        ..251 => return vec![number as u8],
        251..0x1_0000 => (251, 2),
        0x1_0000..0x1_0000_0000 => (252, 4),
        _ => (253, 8),
    };
    [&[tag], &number.to_le_bytes()[..len]].concat()
}

/// Always takes two bytes, so that a change to one edit leaves the later ones as they are.
pub fn below(bound: usize, choices: &mut Unstructured) -> usize {
    usize::from(choices.arbitrary::<u16>().unwrap_or(0)) % bound.max(1)
}

fn u32_at(file: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(*file[offset..].first_chunk().unwrap())
}

fn checksum(seed: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}
