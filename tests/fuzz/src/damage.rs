//! Checks, opens and uses the stored fixture with one of its files changed.
//!
//! A corrupted file must give an error or the right data. A forged one may say anything, so it
//! must only not cause a panic, a hang or a huge allocation.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use arbitrary::Unstructured;
use indicatif::ProgressBar;
use millrace::log::header::FORMAT_VERSION;
use millrace::log::{Directory, Disk, Error};
use millrace::offline::survey;
use millrace::state::{Object, Value, scan_entries};

use crate::contents::contents;
use crate::disk::SimulatedDisk;
use crate::mutation::{below, corrupt, forge};
use crate::node::{Node, empty_disk};

type Files = BTreeMap<String, Vec<u8>>;

const ON_STREAM: &str = "XINFO STREAM @ FULL;XINFO STREAM @;XINFO GROUPS @;XRANGE @ - +;\
    XREVRANGE @ 5 - COUNT 2;XSCHEDULED @;XSCHEDULE @ AT 1 f v;XADD @ IDMP late new * lane x;\
    XADD @ IDMP late new * lane x;XDEL @ 4-1 14-1;XADD @ MAXLEN ~ 5 * f v;MEMORY USAGE @";
const ON_GROUP: &str = "XPENDING @ #;XPENDING @ # - + 10;XINFO CONSUMERS @ #;\
    XREADGROUP GROUP # ann STREAMS @ 0;XREADGROUP GROUP # new CLAIM 0 STREAMS @ >;\
    XNACK @ # FAIL IDS 1 7-1;XAUTOCLAIM @ # bob 0 0;XACK @ # 4-1 5-1;\
    XREADGROUP GROUP # cat STREAMS @ >;XGROUP DELCONSUMER @ # bob;XTRIM @ MAXLEN 1 ACKED";

static FIXTURE: LazyLock<Files> = LazyLock::new(|| {
    let root = env!("CARGO_MANIFEST_DIR");
    let entries = fs::read_dir(format!("{root}/../fixtures/format-{FORMAT_VERSION}/data")).unwrap();
    let read = |file: fs::DirEntry| {
        let name = file.file_name().into_string().unwrap();
        (name, fs::read(file.path()).unwrap())
    };
    entries.map(Result::unwrap).map(read).collect()
});

static CONTENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let node = Node::open(&disk_with(&FIXTURE)).unwrap();
    contents(&node.broker.engine).unwrap()
});

/// Changes a file whose name has one of these endings.
pub fn run(endings: &[&str], input: &[u8]) {
    let choices = &mut Unstructured::new(input);
    // A file counts once for each 512 bytes, since the larger ones have more kinds of record.
    let names: Vec<_> = (FIXTURE.keys())
        .filter(|name| endings.iter().any(|ending| name.ends_with(ending)))
        .flat_map(|name| vec![name; FIXTURE[name].len().div_ceil(512)])
        .collect();
    let (name, mode) = (names[below(names.len(), choices)], below(16, choices));
    let mut files = FIXTURE.clone();
    let file = files.get_mut(name).unwrap();
    let is_forged = mode >= 2;
    if is_forged {
        forge(file, choices);
    } else {
        corrupt(file, choices);
    }
    crate::trace(|| format!("{name}: {}", file.escape_ascii()));
    if mode % 2 == 1 {
        files.remove(&format!("{name}.index"));
    }

    let disk = disk_with(&files);
    let directory = Directory::new(Arc::new(disk.clone()), scan_entries);
    if let Ok(survey) = survey(&directory, &ProgressBar::hidden()) {
        survey.totals();
    }
    let disk = disk_with(&files);
    let outcome = match is_forged {
        true => exercise(&disk),
        false => compare(&disk, name),
    };
    crate::trace(|| format!("{outcome:?}"));
    assert!(outcome.is_ok() || is_forged || !name.ends_with(".index"));
}

fn disk_with(files: &Files) -> SimulatedDisk {
    let disk = empty_disk();
    for (name, bytes) in files {
        disk.create(name).unwrap().write_at(bytes, 0).unwrap();
    }
    disk
}

fn compare(disk: &SimulatedDisk, changed: &str) -> Result<(), Error> {
    let found = contents(&Node::open(disk)?.broker.engine)?;
    // Damage that takes the mark of a clean shutdown with it cannot be told from a torn write.
    let is_open = changed.ends_with(".log") && !FIXTURE.contains_key(&format!("{changed}.index"));
    assert!(found == *CONTENTS || is_open, "wrong data: {found:#?}");
    Ok(())
}

fn exercise(disk: &SimulatedDisk) -> Result<(), Error> {
    let mut node = Node::open(disk)?;
    let mut connection = node.connect();
    let snapshot = node.broker.engine.state().snapshot();
    let mut replies = Vec::new();
    for (db, object) in snapshot.objects() {
        node.send(&mut connection, &["SELECT", &db.to_string()]);
        for words in commands_for(object) {
            replies.push(node.send(&mut connection, &words));
        }
    }
    node.commit();
    replies.into_iter().for_each(|it| drop(node.render(it)));
    node.ask(&mut connection, "XADD new * f v");
    node.run_timers();
    node.checkpoint()?;
    drop(node);
    Node::open(disk).map(drop)
}

/// `@` stands for the key, and `#` for each of its groups.
fn commands_for<'a>(object: &'a Object) -> Vec<Vec<&'a [u8]>> {
    let fill = |lines: &'static str, group: &'a [u8]| {
        let word = move |word: &'static str| match word {
            "@" => &*object.key,
            "#" => group,
            _ => word.as_bytes(),
        };
        let lines = lines.split(';');
        lines.map(move |line| line.split(' ').map(word).collect())
    };
    let own = match &object.value {
        Value::Stream(_) => ON_STREAM,
        Value::String(_) => "GET @;PTTL @;TTL @;EXPIRETIME @",
        Value::Hash(_) => "HGETALL @;HSET @ b 1;HDEL @ b c",
        Value::SortedSet(_) => "ZRANGE @ 0 9 WITHSCORES;ZADD @ INCR 1 a;ZPOPMIN @;ZREM @ a b",
        Value::List(_) => "LRANGE @ 0 -1;LMOVE @ @ LEFT RIGHT;LPOP @;RPOP @ 9",
    };
    let groups = object.value.as_stream().into_iter();
    let groups = groups.flat_map(|stream| stream.groups());
    fill(own, b"")
        .chain(groups.flat_map(|(name, _)| fill(ON_GROUP, name)))
        .collect()
}
