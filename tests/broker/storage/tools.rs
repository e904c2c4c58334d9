//! Start-up on a harmed directory, and `check` and `repair`, as an operator meets them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{
    TINY_SEGMENTS, assert_says, fixture_files, flip_text, frames, read_files, stopped_with, tool,
    write_files,
};
use crate::support::{Reply, Server, Volume};

fn ids(server: &Server, key: &str) -> String {
    let entries = server.client().run(&format!("XRANGE {key} - +"));
    let ids: Vec<_> = entries
        .items()
        .iter()
        .map(|entry| entry.items()[0].text())
        .collect();
    ids.join(" ")
}

/// Five entries, each in a frame of its own.
fn five_orders() -> Server {
    let server = Server::start_with(&["--segment-size", "64kb"]);
    let mut client = server.client();
    for n in 1..=5 {
        client.run(&format!("XADD orders {n}-0 item order-{n}"));
    }
    client.run("XADD other 1-0 item bystander");
    server
}

/// Makes a changed header valid again.
fn seal_header(file: &mut [u8]) {
    let crc = crc32fast::hash(&file[..28]);
    file[28..32].copy_from_slice(&crc.to_le_bytes());
}

#[track_caller]
fn assert_repairs(server: &mut Server) -> String {
    let (is_done, output) = tool(&["repair", "--yes"], &[&server.dir()], "");
    assert!(is_done, "{output}");
    assert_says(&output, "Repaired.");
    server.restart();
    output
}

#[test]
fn files_and_a_new_directory_are_private() {
    let mut server = Server::start_with(&TINY_SEGMENTS);
    server.kill();
    fs::remove_dir_all(server.dir()).unwrap();
    server.restart();
    server.client().pipeline(["XADD s * a b", "SAVE"]);
    server.terminate();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(server.dir()), 0o700);
    for name in read_files(&server.dir()).keys() {
        assert_eq!(mode(server.dir().join(name)), 0o600, "{name}");
    }
}

#[test]
fn a_torn_write_is_set_aside_and_never_returns() {
    let mut server = five_orders();
    server.terminate();
    let path = server.dir().join("00000001.log");
    let mut log = fs::read(&path).unwrap();
    // As if the power failed while the fifth was written: part of it and nothing after it.
    let fifth = frames(&log)
        .into_iter()
        .find(|frame| frame.body.ends_with(b"order-5\r\n"))
        .unwrap();
    let torn_at = fifth.end() - 3;
    log[torn_at..].fill(0);
    fs::write(&path, log).unwrap();
    fs::remove_file(server.dir().join("stopped")).unwrap();

    let (is_sound, output) = tool(&["check"], &[&server.dir()], "");
    assert!(is_sound, "{output}");
    assert_says(&output, "never acknowledged");
    server.restart();
    assert_says(&server.log(), "kept as 00000001.log.torn");
    server.client().run("XADD orders 6-0 a b");
    server.restart();
    assert_eq!(ids(&server, "orders"), "1-0 2-0 3-0 4-0 6-0");
}

#[test]
fn damage_to_the_last_entry_after_a_clean_shutdown_stops_the_start() {
    let mut server = five_orders();
    server.terminate();
    flip_text(&server.dir(), "bystander");
    assert!(server.try_restart().is_err());
    assert_says(&server.log(), "00000001.log is damaged at byte");
    assert_says(&server.log(), "millrace check");
}

#[test]
fn the_end_of_the_log_cannot_vanish_after_a_clean_shutdown_or_from_a_backup() {
    let wipe: fn(&mut Vec<u8>, usize) = |log, from| log[from..].fill(0);
    // As if the segment had grown from this size.
    let cut: fn(&mut Vec<u8>, usize) = |log, len| {
        log.truncate(len);
        log[24..28].copy_from_slice(&(len as u32).to_le_bytes());
        seal_header(log);
    };
    for (harm, is_backup) in [(wipe, false), (wipe, true), (cut, false)] {
        let mut server = five_orders();
        server.terminate();
        let (copy, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        assert!(tool(&["backup"], &[&server.dir(), copy.path()], "").0);
        let mut files = read_files(&if is_backup {
            copy.path().into()
        } else {
            server.dir()
        });
        let log = files.get_mut("00000001.log").unwrap();
        let mut frames = frames(log).into_iter();
        let fifth = frames.find(|frame| frame.body.ends_with(b"order-5\r\n"));
        let fifth_at = fifth.unwrap().offset;
        harm(log, fifth_at);
        write_files(&server.dir(), &files);

        assert!(server.try_restart().is_err());
        assert_says(&server.log(), "00000001.log is damaged at byte");
        let (_, output) = tool(&["backup"], &[&server.dir(), other.path()], "");
        assert_says(&output, "00000001.log is damaged at byte");
        assert_says(&assert_repairs(&mut server), "damage: 00000001.log");
        assert_eq!(ids(&server, "orders"), "1-0 2-0 3-0 4-0");
    }
}

#[test]
fn damage_to_the_note_of_a_clean_shutdown_costs_nothing() {
    let mut server = five_orders();
    server.terminate();
    let path = server.dir().join("stopped");
    let mut note = fs::read(&path).unwrap();
    *note.last_mut().unwrap() ^= 1;
    fs::write(&path, note).unwrap();
    server.restart();
    assert_eq!(ids(&server, "orders"), "1-0 2-0 3-0 4-0 5-0");
}

#[test]
#[ignore = "needs root"]
fn a_sector_that_cannot_be_read_is_damage_like_any_other() {
    for (name, offset, left) in [
        ("00000001.log", 20_480, 90..100),
        ("00000001.log.index", 0, 100..101),
    ] {
        let volume = Volume::new(128 << 20);
        let mut server = volume.serve(&[]);
        let add = format!("XADD orders * item {}", "v".repeat(1000));
        let mut client = server.client();
        (0..100).for_each(|_| _ = client.run(&add));
        client.run("SAVE");
        server.terminate();
        volume.lose_block(name, offset);

        let (is_sound, output) = tool(&["check"], &[&server.dir()], "");
        assert!(!is_sound);
        assert_says(
            &output,
            &format!("{name} cannot be read from byte {offset}"),
        );
        let copy = tempfile::tempdir().unwrap();
        let (is_copied, output) = tool(&["backup"], &[&server.dir(), copy.path()], "");
        assert_eq!(is_copied, name.ends_with(".index"), "{output}");
        assert_eq!(
            output.contains("is damaged at byte"),
            !is_copied,
            "{output}"
        );
        assert_repairs(&mut server);
        let entries = server.client().run("XRANGE orders - +");
        assert!(left.contains(&entries.items().len()));
    }
}

#[test]
fn a_missing_segment_stops_the_start_and_is_named() {
    let mut files = fixture_files();
    let pack = files
        .keys()
        .find(|name| name.ends_with(".pack"))
        .unwrap()
        .clone();
    files.remove(&pack);
    let mut server = stopped_with(&files);
    assert!(server.try_restart().is_err());
    assert_says(&server.log(), &format!("{pack} is missing"));
    assert_says(&assert_repairs(&mut server), "\"slow\" (database 0) loses");
}

#[test]
fn a_newer_format_is_refused_by_the_broker_and_by_repair() {
    let mut files = fixture_files();
    let header = files.get_mut("checkpoint").unwrap();
    header[8] = 99;
    seal_header(header);
    let mut server = stopped_with(&files);
    assert!(server.try_restart().is_err());
    let (is_done, output) = tool(&["repair", "--yes"], &[&server.dir()], "");
    assert!(!is_done);
    for output in [output, server.log()] {
        assert_says(
            &output,
            "has format version 99, and this Millrace reads version 1",
        );
    }
    assert!(read_files(&server.dir()) == files);
}

#[test]
fn damage_in_a_sealed_segment_fails_only_its_reads_until_it_is_repaired() {
    let mut server = five_orders();
    server.client().pipeline([
        "XGROUP CREATE orders g 0",
        "XREADGROUP GROUP g c COUNT 4 STREAMS orders >",
        "SAVE",
    ]);
    server.terminate();
    flip_text(&server.dir(), "order-3");
    server.restart();
    assert_says(server.client().call("XRANGE orders - +").error(), "damaged");
    assert_eq!(ids(&server, "other"), "1-0");
    server.terminate();

    let (is_sound, output) = tool(&["check"], &[&server.dir()], "");
    assert!(!is_sound);
    assert_says(&output, "00000001.log is damaged from byte");
    assert_says(
        &output,
        "\"orders\" (database 0) loses 1 entry after 2-0 and before 4-0",
    );
    assert_says(&output, "Keys: 2. Stream entries: 5.");
    assert_repairs(&mut server);
    assert_eq!(ids(&server, "orders"), "1-0 2-0 4-0 5-0");
    let mut client = server.client();
    assert_eq!(client.run("XPENDING orders g").items()[0].integer(), 4);
    client.pipeline(["XADD orders 6-0 a b", "XTRIM orders MAXLEN 3", "SAVE"]);
    server.restart();
    assert_eq!(ids(&server, "orders"), "4-0 5-0 6-0");
}

#[test]
fn repair_changes_nothing_unless_it_is_told_yes() {
    let mut server = five_orders();
    server.terminate();
    flip_text(&server.dir(), "order-2");
    let before = read_files(&server.dir());
    for answer in ["", "\n", "no\n"] {
        let (is_done, output) = tool(&["repair"], &[&server.dir()], answer);
        assert!(!is_done);
        assert_says(&output, "loses 1 entry after 1-0 and before 3-0");
        assert!(read_files(&server.dir()) == before);
    }
    assert!(tool(&["repair"], &[&server.dir()], "Yes\r\n").0);
    assert_says(
        &tool(&["repair"], &[&server.dir()], "").1,
        "Nothing to repair.",
    );
    server.restart();
    assert_eq!(ids(&server, "orders"), "1-0 3-0 4-0 5-0");
}

#[test]
fn streams_outlive_the_loss_of_a_rename_or_a_deletion() {
    let mut server = five_orders();
    let mut client = server.client();
    client.pipeline([
        "MULTI",
        "RENAME orders moved",
        "DEL other",
        "SET marker lost-frame",
        "EXEC",
    ]);
    client.run("XADD moved 6-0 a b");
    client.run("XADD other 9-0 a b");
    server.terminate();
    flip_text(&server.dir(), "lost-frame");
    assert_says(
        &assert_repairs(&mut server),
        "\"other:salvaged-1\" (database 0) is the new name",
    );
    assert_eq!(ids(&server, "moved"), "1-0 2-0 3-0 4-0 5-0 6-0");
    assert_eq!(ids(&server, "other"), "9-0");
    assert_eq!(ids(&server, "other:salvaged-1"), "1-0");
}

#[test]
fn ids_still_ascend_when_the_deletion_before_an_xsetid_is_lost() {
    let mut server = five_orders();
    let mut client = server.client();
    client.pipeline([
        "MULTI",
        "XTRIM orders MAXLEN 0",
        "XSETID orders 2-5",
        "SET marker lost-frame",
        "EXEC",
    ]);
    client.run("XADD orders 3-0 item again");
    server.terminate();
    flip_text(&server.dir(), "lost-frame");
    assert_repairs(&mut server);
    assert_eq!(ids(&server, "orders"), "1-0 2-0 3-0");
}

#[test]
fn a_checkpoint_that_is_partly_damaged_is_partly_used() {
    let mut server = Server::start();
    let mut client = server.client();
    let story = |n| {
        [
            format!("XADD s{n} 1-0 a b"),
            format!("XGROUP CREATE s{n} g 0"),
        ]
    };
    client.pipeline((0..300).flat_map(story));
    client.run("SAVE");
    server.terminate();
    let path = server.dir().join("checkpoint");
    let mut checkpoint = fs::read(&path).unwrap();
    let middle = checkpoint.len() / 2;
    // The manifest as well, of which there is a second copy.
    [70, middle]
        .into_iter()
        .for_each(|offset| checkpoint[offset] ^= 1);
    fs::write(&path, checkpoint).unwrap();

    assert_says(
        &assert_repairs(&mut server),
        "Keys lost from the checkpoint",
    );
    let lengths = server
        .client()
        .pipeline((0..300).map(|n| format!("XLEN s{n}")));
    assert!(lengths.iter().all(|len| *len == Reply::Integer(1)));
}

#[test]
fn check_and_repair_refuse_a_running_broker_and_a_wrong_path() {
    let server = Server::start();
    let empty = tempfile::tempdir().unwrap();
    let absent = empty.path().join("absent");
    for words in [&["check"][..], &["repair", "--yes"]] {
        for (path, cause) in [
            (&*server.dir(), "in use"),
            (empty.path(), "no Millrace files"),
            (&absent, "No such file"),
        ] {
            let (is_done, output) = tool(words, &[path], "");
            assert!(!is_done);
            assert_says(&output, cause);
        }
    }
    assert!(!absent.exists());
}

#[test]
fn a_misspelled_tool_is_not_taken_for_a_configuration_file() {
    let home = tempfile::tempdir().unwrap();
    let (is_done, output) = tool(&["chek"], &[home.path()], "");
    assert!(!is_done);
    assert_says(&output, "did you mean check?");
}
