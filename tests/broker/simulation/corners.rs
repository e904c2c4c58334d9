//! Cases on the simulated disk that seeds are unlikely to reach.

use std::sync::Arc;
use std::time::SystemTime;

use fastrand::Rng;
use millrace::engine::{self, Engine};
use millrace::log::{Disk, Error, frame, header};
use millrace::state::{Change, Record};

use super::disk::{Fault, SimulatedDisk, Step};
use super::process::Process;
use super::{LARGE_DISK_BYTES, SEGMENT_BYTES};

fn disk(capacity: u64, seed: u64) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    disk.machine().capacity = capacity;
    disk.machine().rng = Rng::with_seed(seed);
    disk
}

fn open(disk: &SimulatedDisk) -> Result<Engine, Error> {
    engine::open(Arc::new(disk.clone()), SEGMENT_BYTES).map(|(engine, _)| engine)
}

fn start(capacity: u64) -> Process {
    Process::new(open(&disk(capacity, 0)).unwrap(), Rng::with_seed(0))
}

/// Writes a frame that sets a key.
fn write_frame(engine: &mut Engine, key: &[u8], sync: bool) {
    let change = Change::StringSet {
        value: b"value",
        expires_at_ms: None,
    };
    engine.commit(&Record { db: 0, key, change }, &[]);
    let batch = engine.take_batch(sync).unwrap();
    batch.write().unwrap();
    engine.finish_batch(batch);
}

#[test]
fn a_torn_write_stays_gone_when_the_sync_of_its_erasure_fails() {
    for seed in 0..40 {
        let disk = disk(LARGE_DISK_BYTES, seed);
        let mut engine = open(&disk).unwrap();
        write_frame(&mut engine, b"lost", false);
        write_frame(&mut engine, b"torn", false);
        // A power cut kept the second frame without the first.
        let log = disk.open("00000001.log").unwrap();
        log.write_at(&[0; frame::HEAD_LEN], header::LEN as u64)
            .unwrap();
        log.sync().unwrap();

        disk.machine().fault = Some(Fault {
            at: Step::FileSync,
            countdown: seed as u32 % 2,
            ends_process: false,
        });
        assert!(open(&disk).is_err());
        disk.machine().reset(false);
        let mut engine = open(&disk).unwrap();
        // This frame ends where the torn one began.
        write_frame(&mut engine, b"next", false);
        engine.log().sync_job().unwrap().run().unwrap();
        disk.machine().reset(true);

        let engine = open(&disk).unwrap();
        let has = |key: &[u8]| engine.state().database(0).get(key).is_some();
        assert!(has(b"next") && !has(b"torn"), "with seed {seed}");
    }
}

#[test]
fn no_sync_succeeds_after_another_thread_was_told_of_a_failure() {
    let disk = disk(LARGE_DISK_BYTES, 0);
    let mut engine = open(&disk).unwrap();
    write_frame(&mut engine, b"key", false);
    let [first, second] = [(); 2].map(|()| engine.log().sync_job().unwrap());
    disk.machine().fault = Some(Fault {
        at: Step::FileSync,
        countdown: 0,
        ends_process: false,
    });
    assert!(first.run().is_err());
    assert!(second.run().is_err());
}

#[test]
fn a_batch_that_ran_out_of_space_can_be_written_again_and_stops_adding() {
    let disk = disk(LARGE_DISK_BYTES, 0);
    let mut engine = open(&disk).unwrap();
    let (db, key) = (0, &[b'k'; 3 * SEGMENT_BYTES as usize][..]);
    let change = Change::StringSet {
        value: b"value",
        expires_at_ms: None,
    };
    engine.commit(&Record { db, key, change }, &[]);
    let batch = engine.take_batch(true).unwrap();
    let free_bytes = disk.machine().free_bytes();
    disk.machine().foreign_bytes = free_bytes;
    assert!(batch.write().unwrap_err().is_out_of_space());
    disk.machine().foreign_bytes = 0;
    batch.write().unwrap();
    engine.finish_batch(batch);
    assert!(engine.admit_growth(1).is_err());
    disk.machine().reset(true);
    assert!(open(&disk).unwrap().state().database(db).get(key).is_some());
}

#[test]
fn a_batch_needs_no_room_for_the_zeros_ahead_of_it() {
    let disk = disk(LARGE_DISK_BYTES, 0);
    let mut engine = open(&disk).unwrap();
    let free_bytes = disk.machine().free_bytes();
    disk.machine().foreign_bytes = free_bytes - 100;
    disk.machine().is_copy_on_write = true;
    write_frame(&mut engine, b"key", true);
    disk.machine().reset(true);
    let engine = open(&disk).unwrap();
    assert!(engine.state().database(0).get(b"key").is_some());
}

#[test]
fn a_script_that_has_begun_to_write_is_refused_only_what_the_disk_cannot_take() {
    let mut process = start(1 << 20);
    let add = "redis.call('XADD', 's', '*', 'f', string.rep('v', 10000))";
    let refusal = process.ask(&format!("EVAL \"for n = 1, 200 do {add} end\" 0"));
    assert!(refusal.error().contains("The disk is full"), "{refusal}");
    let added = process.ask("XLEN s").integer();
    assert!((40..100).contains(&added), "{added} entries were added");
}

#[test]
fn records_that_outgrow_their_requests_cannot_overfill_the_disk() {
    let mut process = start(1 << 20);
    process.ask("XGROUP CREATE s g 0 MKSTREAM");
    process.ask("EVAL \"for n = 1, 1000 do redis.call('XADD', 's', '*', 'f', 'v') end\" 0");
    process.ask("XREADGROUP GROUP g c STREAMS s >");
    let streams = "s ".repeat(400) + &"0 ".repeat(400);
    let refusal = process.ask(&format!("XREADGROUP GROUP g c STREAMS {streams}"));
    assert!(refusal.error().contains("The disk is full"), "{refusal}");
    assert_eq!(process.ask("DEL s").integer(), 1);
}

#[test]
fn a_dead_letter_that_cannot_be_delivered_waits_although_its_group_changes() {
    let mut process = start(LARGE_DISK_BYTES);
    for line in [
        "XGROUP CREATE s g 0 MKSTREAM",
        "XPOLICY SET s GROUP g MAX-DELIVERIES 1 DEAD-LETTER dead",
        "SET dead not-a-stream",
        "XADD s 1 f v",
        "XREADGROUP GROUP g c STREAMS s >",
        "XNACK s g FAIL IDS 1 1",
    ] {
        assert!(!process.ask(line).is_error(), "{line}");
    }
    let before_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    process.broker.run_timers();
    process.ask("XGROUP CREATECONSUMER s g other");
    assert!(process.broker.next_timer_ms().unwrap() > before_ms);
}
