//! Files whose checksums hold, but whose content no broker wrote. Reading one may fail, but must
//! not panic, hang or take memory for what is only claimed.

use std::path::Path;
use std::sync::Arc;

use indicatif::ProgressBar;
use millrace::engine::{self, checkpoint};
use millrace::log::{Directory, Error, FileName, OsDisk, SequentialWriter};
use millrace::offline;
use millrace::state::stream::{IdempotenceLimits, Shelf};
use millrace::state::{Change, EntryId, GroupChange, Record, StreamChange, scan_entries};

use super::{fixture_files, frames, read_files, stopped_with};

const PAYLOAD: &[u8] = b"*2\r\n$1\r\nf\r\n$1\r\nv\r\n";

#[test]
fn a_huge_number_anywhere_in_a_checkpoint_is_refused_or_harmless() {
    let dir = tempfile::tempdir().unwrap();
    let directory = Directory::new(Arc::new(OsDisk::lock(dir.path()).unwrap()), scan_entries);
    let original = &fixture_files()["checkpoint"];
    let bodies = frames(original).into_iter().flat_map(|frame| frame.body);
    let items: Vec<u8> = bodies.copied().collect();
    let (mut refused, mut read) = (0, 0);
    for at in (0..items.len()).filter(|&at| items[at] != b'-') {
        for number in [1 << 39, u64::MAX] {
            let mut file = SequentialWriter::create(&directory, FileName::Checkpoint).unwrap();
            let parts = [
                &items[..at],
                &[253],
                &number.to_le_bytes(),
                &items[at + 1..],
            ];
            file.buffer().extend(parts.concat());
            file.finish().unwrap();
            match checkpoint::read(&directory) {
                Err(Error::Damaged(_)) => refused += 1,
                outcome => {
                    let snapshot = outcome.unwrap().1.snapshot();
                    for (_, object) in snapshot.objects() {
                        assert!(object.value.shelves().all(|entries| entries.len() < 100));
                        assert!(object.footprint().heap_bytes < 1 << 60);
                    }
                    read += 1;
                }
            }
        }
    }
    assert!(refused > 0 && read > 0);
}

/// A directory whose log creates the stream `s`, and then makes these changes to it.
fn logged(changes: impl IntoIterator<Item = Change<'static>>) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let mut engine = open(dir.path()).unwrap();
    let created = Change::StreamCreated {
        shelf: Shelf(0),
        idempotence: IdempotenceLimits {
            duration_s: 1,
            per_producer: 1,
        },
    };
    for change in [created].into_iter().chain(changes) {
        let (db, key) = (0, &b"s"[..]);
        let record = Record { db, key, change };
        engine.commit(&record, &[&PAYLOAD[..record.payload_len()]]);
    }
    engine.end_unit();
    engine.take_batch(true).unwrap().write().unwrap();
    dir
}

fn open(dir: &Path) -> Result<engine::Engine, Error> {
    Ok(engine::open(Arc::new(OsDisk::lock(dir)?), 4096)?.0)
}

fn added(ordinal: u64, ms: u64) -> Change<'static> {
    Change::Added {
        shelf: Shelf(0),
        ordinal,
        id: EntryId::new(ms, 0),
        payload_len: PAYLOAD.len() as u32,
    }
}

fn intact_entries(dir: &Path) -> u64 {
    let directory = offline::open_to_read(dir).unwrap();
    let survey = offline::survey(&directory, &ProgressBar::hidden());
    survey.unwrap().totals().1
}

#[test]
fn check_leaves_out_entries_whose_ordinals_fall_as_replay_does() {
    let dir = logged([added(0, 1), added(1, 2), added(2, 3), added(0, 4)]);
    assert_eq!(intact_entries(dir.path()), 3);
}

#[test]
fn check_survives_a_deletion_after_an_absurd_ordinal() {
    let removed = StreamChange::Removed {
        entries: vec![(1 << 61, 1)],
        max_deleted_id: EntryId::MIN,
    };
    let dir = logged([added(1 << 62, 1), Change::Stream(removed)]);
    assert_eq!(intact_entries(dir.path()), 1);
}

#[test]
fn check_survives_the_freeing_of_more_bytes_than_can_be_counted() {
    let dir = logged((0..=600).map(|step| match step % 2 {
        0 => added(1 << 62, 1),
        _ => Change::Deleted,
    }));
    assert_eq!(intact_entries(dir.path()), 1);
}

#[test]
fn check_survives_a_schedule_with_an_absurd_ordinal() {
    let scheduled = Change::Added {
        shelf: Shelf(0).of_schedule(),
        ordinal: 1 << 62,
        id: EntryId::new(1, 0),
        payload_len: PAYLOAD.len() as u32,
    };
    assert_eq!(intact_entries(logged([added(0, 1), scheduled]).path()), 1);
}

#[test]
fn an_ordinal_that_leaves_none_for_later_entries_is_damage() {
    let dir = logged([added(u64::MAX, 1)]);
    assert!(matches!(open(dir.path()), Err(Error::Damaged(_))));
}

#[test]
fn a_group_reads_on_from_the_highest_count() {
    let change = GroupChange::Positioned {
        last_delivered: EntryId::new(1, 0),
        entries_read: Some(u64::MAX),
    };
    let name = b"g";
    let dir = logged([added(0, 1), added(1, 2), Change::Group { name, change }]);
    let mut server = stopped_with(&read_files(dir.path()));
    server.restart();
    let reply = server.client().run("XREADGROUP GROUP g c STREAMS s >");
    assert_eq!(reply, r#"[["s", [["2-0", ["f", "v"]]]]]"#);
}
