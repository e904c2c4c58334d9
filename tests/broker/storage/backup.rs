//! `millrace backup`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use super::{
    TINY_SEGMENTS, assert_says, fixture_files, flip_text, read_files, stopped_with, tool,
    write_files,
};
use crate::support::{Server, wait_until};

#[track_caller]
fn back_up(from: &Path, to: &Path) {
    for (is_done, output) in [
        tool(&["backup"], &[from, to], ""),
        tool(&["check"], &[to], ""),
    ] {
        assert!(is_done && !output.contains("note:"), "{output}");
    }
}

#[test]
fn each_backup_of_a_broker_that_compacts_is_whole_and_has_all_that_was_acknowledged() {
    let server = Server::start_with(&TINY_SEGMENTS);
    let copy = tempfile::tempdir().unwrap();
    let acknowledged = AtomicU64::new(0);
    thread::scope(|scope| {
        let backups = scope.spawn(|| {
            wait_until("compaction has begun", || has_pack(&server.dir()));
            let mut before = 0;
            for _ in 0..8 {
                wait_until("more is written", || {
                    acknowledged.load(SeqCst) >= before + 40
                });
                before = acknowledged.load(SeqCst);
                back_up(&server.dir(), copy.path());
                let mut restored = stopped_with(&read_files(copy.path()));
                restored.restart();
                let mut client = restored.client();
                let entries = client.run("XRANGE slow - +");
                let count = entries.items().len();
                assert!(count as u64 >= before);
                for (n, entry) in (1..).zip(entries.items()) {
                    assert_eq!(*entry, format!(r#"["{n}-0", ["n", "{n}"]]"#).as_str());
                }
                assert_eq!(client.run("GET count").text(), count.to_string());
            }
        });
        let mut client = server.client();
        let fast = format!("XADD fast MAXLEN 1 * filler {}", "-".repeat(700));
        for n in (1..).take_while(|_| !backups.is_finished()) {
            let (slow, count) = (format!("XADD slow {n}-0 n {n}"), format!("SET count {n}"));
            client.pipeline(["MULTI", &slow, &fast, &count, "EXEC"]);
            acknowledged.store(n, SeqCst);
        }
    });
    assert!(has_pack(copy.path()));
}

fn has_pack(dir: &Path) -> bool {
    let names = millrace::log::list_names(dir).unwrap();
    names.iter().any(|name| name.ends_with(".pack.index"))
}

#[test]
fn a_later_backup_leaves_old_segments_alone_and_drops_dead_ones() {
    let server = Server::start_with(&TINY_SEGMENTS);
    let mut client = server.client();
    let copy = tempfile::tempdir().unwrap();
    let inode = |name| {
        fs::metadata(copy.path().join(name))
            .ok()
            .map(|file| file.ino())
    };
    for line in ["XADD kept * a b", "SAVE", "XADD dropped * a b", "SAVE"] {
        client.run(line);
    }
    back_up(&server.dir(), copy.path());
    let first = inode("00000001.log");
    assert!(first.is_some() && inode("00000002.log").is_some());

    client.pipeline(["DEL dropped", "XADD kept * c d", "SAVE"]);
    back_up(&server.dir(), copy.path());
    assert_eq!(
        (inode("00000001.log"), inode("00000002.log")),
        (first, None)
    );
    assert_says(
        &tool(&["check"], &[copy.path()], "").1,
        "Keys: 1. Stream entries: 2.",
    );
}

#[test]
fn backup_does_not_overwrite_other_data_or_a_copy_that_is_further_on() {
    let (mut server, other) = (
        stopped_with(&fixture_files()),
        stopped_with(&fixture_files()),
    );
    let refuses = |from: &Path, to: &Path, cause| {
        let before = read_files(to);
        assert_says(&tool(&["backup"], &[from, to], "").1, cause);
        assert!(read_files(to) == before);
    };
    refuses(&server.dir(), &other.dir(), "is not a backup of");

    let copy = tempfile::tempdir().unwrap();
    back_up(&server.dir(), copy.path());
    fs::remove_dir_all(server.dir()).unwrap();
    server.restart();
    refuses(&server.dir(), copy.path(), "is further on");

    // All of this history lies after the first checkpoint.
    let copy = tempfile::tempdir().unwrap();
    server.client().run("XADD s * item first");
    server.terminate();
    let older = read_files(&server.dir());
    server.restart();
    server.client().run("XADD s * item second");
    back_up(&server.dir(), copy.path());
    server.kill();
    write_files(&server.dir(), &older);
    refuses(&server.dir(), copy.path(), "is further on");

    fs::remove_dir_all(server.dir()).unwrap();
    server.restart();
    refuses(&server.dir(), copy.path(), "is further on");
    let mut client = server.client();
    (0..20).for_each(|_| _ = client.run("XADD other * a b"));
    refuses(&server.dir(), copy.path(), "no longer holds");
}

#[test]
fn damage_in_the_source_fails_the_backup_and_spares_the_previous_one() {
    for last in ["SAVE", "PING"] {
        let mut server = Server::start_with(&TINY_SEGMENTS);
        let copy = tempfile::tempdir().unwrap();
        back_up(&server.dir(), copy.path());
        let before = read_files(copy.path());
        server.client().pipeline(["XADD s * item victim", last]);
        server.terminate();
        let name = flip_text(&server.dir(), "victim");
        let (is_done, output) = tool(&["backup"], &[&server.dir(), copy.path()], "");
        assert!(!is_done);
        assert_says(&output, &format!("data/{name} is damaged"));
        assert!(read_files(copy.path()) == before);
    }
}
