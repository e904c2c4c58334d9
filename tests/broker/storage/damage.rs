//! Flips a bit in, cuts short and removes each file of the fixture, at every structural position.
//!
//! Each time, the engine must give the right data, refuse to start, or fail the read that meets
//! the damage. `check` must agree with it, and `repair` must save every entry of an intact frame.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use indicatif::ProgressBar;
use millrace::log::{Error, OsDisk, frame, header};
use millrace::state::stream::Direction;
use millrace::state::{EntryId, Object};
use millrace::{engine, offline};

use super::{Files, find, fixture_files, frames, read_files, scratch, write_files};

/// One byte of each field of a file's header, and of a frame's head.
const HEADER_FIELDS: [usize; 7] = [0, 8, 12, 16, 20, 24, 31];
const HEAD_FIELDS: [usize; 7] = [0, 3, 4, 8, 16, 24, 31];

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    Cut(usize),
    Remove,
}

/// A key as clients see it. `None` stands for a read that fails.
#[derive(Debug, PartialEq)]
pub struct View {
    fingerprint: Vec<u8>,
    entries: Vec<Option<(EntryId, Vec<u8>)>>,
}

type Views = BTreeMap<(u8, String), View>;

pub fn open(dir: &Path) -> Result<Views, Error> {
    let (engine, _) = engine::open(Arc::new(OsDisk::lock(dir)?), 4096)?;
    let snapshot = engine.state().snapshot();
    let views = snapshot.objects().map(|(db, object)| {
        let entries = object.value.shelves().flat_map(|entries| {
            entries
                .all()
                .filter(|&ordinal| entries.is_live(ordinal))
                .map(|ordinal| {
                    let entry = entries
                        .walk(engine.segments(), ordinal..ordinal + 1, Direction::Forward)
                        .next()
                        .unwrap()
                        .ok()?;
                    Some((entry.id(), engine.payload(entry).ok()?.to_vec()))
                })
        });
        let view = View {
            fingerprint: fingerprint(object),
            entries: entries.collect(),
        };
        ((db, object.key.escape_ascii().to_string()), view)
    });
    Ok(views.collect())
}

/// All of an object but its entries. The bytes are sorted, since hash tables have no fixed order.
fn fingerprint(object: &Object) -> Vec<u8> {
    let format = bincode::config::standard();
    let mut bytes = match object.value.as_stream() {
        None => bincode::serde::encode_to_vec(object, format),
        Some(stream) => {
            let groups: Vec<_> = stream.groups().collect();
            let parts = (
                object.expires_at_ms,
                stream.last_id,
                stream.policy,
                &stream.idempotence,
                groups,
            );
            bincode::serde::encode_to_vec(parts, format)
        }
    }
    .unwrap();
    bytes.sort_unstable();
    bytes
}

fn harms(name: &str, file: &[u8]) -> Vec<Harm> {
    let mut flips = BTreeSet::from(HEADER_FIELDS);
    let mut cuts = BTreeSet::from([0, header::LEN - 1, header::LEN, file.len() - 1]);
    if name.ends_with(".index") {
        // The fields of the first locator, the middle, and both kinds of page checksum.
        flips.extend([32, 40, 48, 56, 60, file.len() / 2]);
        flips.extend((1..=12).step_by(4).map(|back| file.len() - back));
    }
    let frames = frames(file);
    for (at, frame) in frames.iter().enumerate() {
        flips.insert((frame.body_offset() + frame.end() - 1) / 2);
        if at == 0 || at + 2 >= frames.len() {
            flips.extend(HEAD_FIELDS.map(|field| frame.offset + field));
            flips.extend([frame.body_offset(), frame.end() - 1, frame.end()]);
            cuts.extend([
                frame.offset + 1,
                frame.body_offset(),
                frame.end() - 1,
                frame.end(),
            ]);
        }
    }
    flips.insert(file.len() - 1);
    let flips = flips.range(..file.len()).map(|&offset| Harm::Flip(offset));
    let cuts = cuts.range(..file.len()).map(|&len| Harm::Cut(len));
    flips.chain(cuts).chain([Harm::Remove]).collect()
}

/// Does the harm, and returns the bodies of the frames that it touched.
fn inflict(files: &mut Files, name: &str, harm: Harm) -> Vec<u8> {
    let original = files.remove(name).unwrap();
    let mut bytes = original.clone();
    let touched: Range<usize> = match harm {
        Harm::Flip(offset) => {
            bytes[offset] ^= 1 << (offset % 8);
            offset..offset + 1
        }
        Harm::Cut(len) => {
            bytes.truncate(len);
            len..usize::MAX
        }
        Harm::Remove => 0..usize::MAX,
    };
    if !matches!(harm, Harm::Remove) {
        files.insert(name.into(), bytes);
    }
    let is_touched =
        |frame: &frame::Frame| frame.offset < touched.end && touched.start < frame.end();
    frames(&original)
        .into_iter()
        .filter(is_touched)
        .flat_map(|frame| frame.body.to_vec())
        .collect()
}

pub fn is_damaged(dir: &Path) -> bool {
    let directory = offline::open_to_read(dir).unwrap();
    offline::survey(&directory, &ProgressBar::hidden())
        .unwrap()
        .is_damaged()
}

pub fn entries(views: &Views) -> BTreeSet<&(EntryId, Vec<u8>)> {
    views
        .values()
        .flat_map(|view| &view.entries)
        .map(|entry| entry.as_ref().unwrap())
        .collect()
}

fn survives_harm_to(suffix: &str) {
    let home = scratch();
    let dir = home.path();
    let pristine = fixture_files();
    write_files(dir, &pristine);
    let expected = open(dir).unwrap();
    let all_bytes = pristine.values().flatten().copied().collect::<Vec<_>>();

    let victims: Vec<_> = pristine
        .iter()
        .filter(|(name, _)| name.ends_with(suffix))
        .collect();
    assert!(!victims.is_empty());
    for (name, harm) in victims
        .iter()
        .flat_map(|&(name, file)| harms(name, file).into_iter().map(move |harm| (name, harm)))
    {
        let case = format!("{harm:?} in {name}");
        let mut files = pristine.clone();
        let destroyed = inflict(&mut files, name, harm);
        write_files(dir, &files);
        let is_found = is_damaged(dir);
        assert!(read_files(dir) == files, "{case}: check changed a file");
        assert!(
            !is_found || suffix != ".index",
            "{case}: an index is derived data"
        );

        match open(dir) {
            Err(error) => {
                assert!(is_found, "{case}: check missed that {error}");
                let mut left = read_files(dir);
                left.retain(|name, _| !name.ends_with(".index"));
                assert!(
                    left.iter().all(|(name, bytes)| files[name] == *bytes),
                    "{case}"
                );
                assert_eq!(
                    left.len(),
                    files
                        .keys()
                        .filter(|name| !name.ends_with(".index"))
                        .count(),
                    "{case}"
                );
            }
            Ok(views) => {
                assert!(views.keys().eq(expected.keys()), "{case}");
                for (view, right) in views.values().zip(expected.values()) {
                    assert_eq!(view.fingerprint, right.fingerprint, "{case}");
                    assert_eq!(view.entries.len(), right.entries.len(), "{case}");
                    for (entry, right) in view.entries.iter().zip(&right.entries) {
                        let is_hit =
                            || is_found && find(&destroyed, &right.as_ref().unwrap().1).is_some();
                        assert!(entry == right || (entry.is_none() && is_hit()), "{case}");
                    }
                }
            }
        }
        if !is_found {
            continue;
        }

        write_files(dir, &files);
        let originals = offline::repair(dir, &ProgressBar::hidden(), |_| true)
            .unwrap()
            .unwrap();
        assert!(
            read_files(&originals) == files,
            "{case}: the originals changed"
        );
        assert!(!is_damaged(dir), "{case}: still damaged");
        let repaired = open(dir).unwrap_or_else(|error| panic!("{case}: {error}"));
        let (saved, all) = (entries(&repaired), entries(&expected));
        for (id, payload) in all.difference(&saved) {
            assert!(
                find(&destroyed, payload).is_some(),
                "{case}: lost {}, {id}",
                payload.escape_ascii()
            );
        }
        for (id, payload) in saved.difference(&all) {
            assert!(find(&all_bytes, payload).is_some(), "{case}: made up {id}");
        }
        if destroyed.is_empty() {
            assert!(
                repaired == expected,
                "{case}: no record was hit, yet the data changed"
            );
        }
    }
}

#[test]
fn harm_to_a_log_segment_is_never_served_and_the_rest_is_saved() {
    survives_harm_to(".log");
}

#[test]
fn harm_to_a_pack_is_never_served_and_the_rest_is_saved() {
    survives_harm_to(".pack");
}

#[test]
fn harm_to_an_index_costs_nothing() {
    survives_harm_to(".index");
}

#[test]
fn harm_to_the_checkpoint_costs_no_message() {
    survives_harm_to("checkpoint");
}
