//! Stored data directories that every later version must open, and how they are made.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Debug;
use std::fs;

use millrace::engine::checkpoint;
use millrace::log::header::FORMAT_VERSION;
use millrace::offline;
use millrace::state::data::{Addition, Removal};
use millrace::state::{Change, GroupChange, StreamChange, Value, read_records};
use serde::Deserialize;

use super::{
    TINY_SEGMENTS, fixture_files, fixture_path, frames, read_files, stopped_with, write_files,
};
use crate::support::{Client, Reply, Server, wait_until};

/// Makes every kind of record, on keys that begin with `@`. No timer is due for centuries. Each
/// paragraph is one transaction, and each payload is unique.
const STORY: &str = "
    SELECT 9
    XADD @flushed 1-1 n @flushed
    FLUSHDB
    SET @swapped nine
    SELECT 0
    SET @deleted soon
    DEL @deleted
    SET @string text PXAT 99999999999999
    HSET @hash a 1 b 2
    HSET @hash c 3
    HDEL @hash a
    ZADD @zset 1.5 a -2 b 3 c
    ZREM @zset c
    RPUSH @list a b c
    LPUSH @list z
    RPOP @list

    XADD @draft 1-1 n @1
    XADD @draft 2-1 n @2
    XADD @draft 3-1 n @3
    RENAME @draft @orders

    XADD @orders 4-1 n @4 lane x
    XADD @orders 5-1 n @5 lane x
    XADD @orders 6-1 n @6 lane y
    XTRIM @orders MINID 2
    XDEL @orders 3-1 6-1
    XADD @orders 7-1 n @7
    XSETID @orders 9-9 ENTRIESADDED 20
    PEXPIREAT @orders 99999999999998

    XGROUP CREATE @orders packing 0
    XGROUP CREATE @orders gone 0
    XGROUP DESTROY @orders gone
    XGROUP CREATECONSUMER @orders packing leaver
    XGROUP DELCONSUMER @orders packing leaver
    XREADGROUP GROUP packing ann STREAMS @orders >
    XACK @orders packing 2-1
    XCLAIM @orders packing bob 0 4-1
    XNACK @orders packing FAIL IDS 1 5-1
    XGROUP CREATE @orders lanes 0
    XPOLICY SET @orders GROUP lanes ORDER-BY lane ACK-TIMEOUT 200000d MAX-DELIVERIES 5 DEAD-LETTER dead
    XREADGROUP GROUP lanes cat STREAMS @orders >
    XPOLICY SET @orders MAX-LEN 1000

    XADD @emptied 1-1 n @first
    XDEL @emptied 1-1
    XADD @emptied 2-1 n @second
    XSCHEDULE @emptied AT 99999999999999 n @waits

    XADD @once 1-1 n @old
    XADD @once 99999999999999-0 n @future
    XCFGSET @once IDMP-DURATION 500 IDMP-MAXSIZE 7
    XIDMPRECORD @once early message 1-1
    XIDMPRECORD @once late message 99999999999999-0
    XADD @once IDMP late message * n @again";

const QUESTIONS: &str = "
    GET @string
    PEXPIRETIME @string
    HMGET @hash a b c
    ZRANGE @zset 0 -1 WITHSCORES
    LRANGE @list 0 -1
    EXISTS @deleted @draft
    PEXPIRETIME @orders
    XINFO STREAM @orders FULL
    XPOLICY GET @orders
    XPOLICY GET @orders GROUP lanes
    XINFO STREAM @emptied FULL
    XINFO STREAM @once FULL";

#[test]
fn every_stored_format_opens_with_all_its_data() {
    for path in (1..=FORMAT_VERSION).map(fixture_path) {
        let mut server = stopped_with(&read_files(&path.join("data")));
        server.restart();
        let mut client = server.client();
        let transcript = fs::read_to_string(path.join("transcript.txt")).unwrap();
        let lines: Vec<_> = transcript.lines().collect();
        assert!(!lines.is_empty());
        for pair in lines.chunks(2) {
            assert_eq!(answer(&mut client, pair[0]), pair[1], "{}", pair[0]);
        }
    }
}

#[test]
fn the_fixture_has_every_kind_of_record_value_and_file() {
    let dir = tempfile::tempdir().unwrap();
    let files = fixture_files();
    write_files(dir.path(), &files);
    let (manifest, state, _) =
        checkpoint::read(&offline::open_to_read(dir.path()).unwrap()).unwrap();

    let mut missing: BTreeSet<_> = [
        variants::<Change>(),
        variants::<StreamChange>(),
        variants::<GroupChange>(),
        variants::<Addition>(),
        variants::<Removal>(),
    ]
    .concat()
    .into_iter()
    .collect();
    let tail = files
        .range(manifest.start.segment.to_string()..)
        .filter(|(name, _)| name.ends_with(".log"));
    for frame in tail.flat_map(|(_, bytes)| frames(bytes)) {
        let read = read_records(frame.body, 0, |record, _| {
            missing.remove(&variant(&record.change));
            missing.remove(&match &record.change {
                Change::Stream(change) => variant(change),
                Change::Group { change, .. } => variant(change),
                Change::CollectionCreated(change) | Change::CollectionGrew(change) => {
                    variant(change)
                }
                Change::CollectionShrank(change) => variant(change),
                _ => return,
            });
        });
        assert!(read.is_some());
    }
    assert!(
        missing.is_empty(),
        "add these to STORY, and regenerate: {missing:?}"
    );

    let snapshot = state.snapshot();
    let types: HashSet<_> = snapshot
        .objects()
        .map(|(_, object)| object.value.type_name())
        .collect();
    assert_eq!(types.len(), variants::<Value>().len());
    for suffix in [".log.index", ".pack.index"] {
        let indexes: Vec<_> = manifest
            .segments
            .iter()
            .map(|(id, _)| format!("{id}.index"))
            .collect();
        assert!(
            indexes
                .iter()
                .any(|name| name.ends_with(suffix) && files.contains_key(name)),
            "{suffix}"
        );
    }
}

/// Serde lists an enum's variants when it meets one that it does not know.
fn variants<T: Deserialize<'static>>() -> Vec<(&'static str, String)> {
    let complaint = serde_json::from_str::<T>("\"?\"")
        .err()
        .unwrap()
        .to_string();
    let names = complaint.split('`').skip(3).step_by(2);
    let all: Vec<_> = names
        .map(|name| (std::any::type_name::<T>(), name.to_owned()))
        .collect();
    assert!(all.len() > 1, "{complaint}");
    all
}

fn variant<T: Debug>(value: &T) -> (&'static str, String) {
    let name = format!("{value:?}")
        .chars()
        .take_while(|c| c.is_alphanumeric())
        .collect();
    (std::any::type_name::<T>(), name)
}

/// Leaves out the fields of XINFO that describe the index, which may change.
fn answer(client: &mut Client, question: &str) -> String {
    let reply = client.run(question);
    if !question.starts_with("XINFO STREAM") {
        return reply.to_string();
    }
    let fields = reply
        .items()
        .chunks(2)
        .filter(|pair| !pair[0].text().starts_with("radix-tree"));
    Reply::Array(fields.flatten().cloned().collect()).to_string()
}

/// Writes the fixture afresh to the directory that `NEW_FIXTURE` names, or else to a temporary one.
#[test]
fn a_new_fixture_can_be_made() {
    let mut server = Server::start_with(&TINY_SEGMENTS);
    let mut client = server.client();
    let filler = "-".repeat(200);
    for round in 1..=10 {
        client.run(&format!("XADD slow {round}-1 n slow:{round}:"));
        client.pipeline((0..12).map(|_| format!("XADD fast MAXLEN 0 * n {filler}")));
        client.run("SAVE");
    }
    client.run("DEL fast");
    // A large checkpoint makes for a long interval, which keeps what follows it in the tail.
    client.run(&format!("SET ballast {}", filler.repeat(25)));
    tell(&mut client, "saved:");
    client.run("SAVE");
    client.pipeline((1..=14).map(|n| format!("XADD dense {n}-1 n dense:{n}:{filler}")));
    client.run("SAVE");
    tell(&mut client, "replayed:");
    client.run("SWAPDB 9 10");
    for n in 15..=30 {
        client.run(&format!("XADD dense {n}-1 n dense:{n}:{filler}"));
    }
    client.run("XADD slow 11-1 n the-last-entry");

    let about_each = ["saved:", "replayed:"].map(|prefix| QUESTIONS.replace('@', prefix));
    let questions = about_each
        .iter()
        .flat_map(|questions| questions.trim().lines())
        .chain([
            "XRANGE slow - +",
            "XRANGE dense 13 16",
            "XLEN dense",
            "DBSIZE",
            "SELECT 10",
            "KEYS *",
        ]);
    let transcript: String = questions
        .map(str::trim)
        .map(|question| format!("{question}\n{}\n", answer(&mut client, question)))
        .collect();
    drop(client);
    assert!(server.terminate().success());

    let scratch = tempfile::tempdir().unwrap();
    let path =
        std::env::var_os("NEW_FIXTURE").map_or(scratch.path().into(), std::path::PathBuf::from);
    let mut files = read_files(&server.dir());
    files.remove("reserve");
    assert!(files.keys().any(|name| name.ends_with(".pack")));
    write_files(&path.join("data"), &files);
    fs::write(path.join("transcript.txt"), transcript).unwrap();
}

fn tell(client: &mut Client, prefix: &str) {
    for paragraph in STORY.replace('@', prefix).trim().split("\n\n") {
        let lines = ["MULTI"]
            .into_iter()
            .chain(paragraph.lines().map(str::trim))
            .chain(["EXEC"]);
        let replies = client.pipeline(lines);
        let outcome = replies.last().unwrap();
        assert!(
            !outcome.is_error() && !outcome.items().iter().any(Reply::is_error),
            "{paragraph}\ngave {}",
            Reply::Array(replies.clone())
        );
    }
    let token = client.run(&format!(
        "XSCHEDULE {prefix}emptied AT 99999999999999 n {prefix}cancelled"
    ));
    client.run(&format!("XUNSCHEDULE {prefix}emptied {}", token.text()));
    wait_until("the early producer is forgotten", || {
        client
            .run(&format!("XINFO STREAM {prefix}once"))
            .field("iids-tracked")
            .integer()
            == 1
    });
}
