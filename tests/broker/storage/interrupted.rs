//! `repair` and `backup`, killed between any two system calls.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::{io, ptr};

use indicatif::ProgressBar;
use millrace::log::list_names;
use millrace::offline;

use super::damage::{is_damaged, open};
use super::{
    Files, assert_says, fixture_files, frames, read_files, scratch, stopped_with, tool, write_files,
};
use crate::support::millrace;

/// Runs a subcommand a system call at a time, and returns all that a kill could leave in `dir`.
#[allow(unsafe_code)]
fn states_during(words: &[&str], paths: &[&Path], dir: &Path) -> BTreeSet<Files> {
    // SAFETY: neither request that is made here uses its pointers.
    let trace = |request, pid: libc::pid_t| match unsafe {
        libc::ptrace(request, pid, ptr::null_mut::<()>(), ptr::null_mut::<()>())
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    let mut command = millrace();
    command.args(words).args(paths).stdout(Stdio::null());
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || trace(libc::PTRACE_TRACEME, 0)) };
    let pid = command.spawn().unwrap().id() as libc::pid_t;
    let (mut states, mut status) = (BTreeSet::new(), 0);
    // SAFETY: the status outlives the call.
    while unsafe { libc::waitpid(pid, &mut status, 0) } == pid && libc::WIFSTOPPED(status) {
        assert_eq!(libc::WSTOPSIG(status), libc::SIGTRAP);
        states.insert(read_tree(dir));
        trace(libc::PTRACE_SYSCALL, pid).unwrap();
    }
    assert_eq!(status, 0);
    assert!(states.len() > 5, "only {} states were seen", states.len());
    states
}

/// With the files in folders, named by their paths.
fn read_tree(dir: &Path) -> Files {
    let mut files = read_files(dir);
    for name in list_names(dir).unwrap() {
        if dir.join(&name).is_dir() {
            files.insert(format!("{name}/"), Vec::new());
            let inner = read_files(&dir.join(&name)).into_iter();
            files.extend(inner.map(|(file, bytes)| (format!("{name}/{file}"), bytes)));
        }
    }
    files
}

fn repair_if_damaged(dir: &Path) {
    offline::repair(dir, &ProgressBar::hidden(), offline::Survey::is_damaged).unwrap();
    assert!(!is_damaged(dir));
}

/// The fixture with a bad frame in its pack.
fn harmed_files() -> Files {
    let mut files = fixture_files();
    let (_, pack) = (files.iter_mut().find(|(name, _)| name.ends_with(".pack"))).unwrap();
    let offset = frames(pack)[0].body_offset();
    pack[offset] ^= 1;
    files
}

#[test]
fn a_second_repair_ends_as_the_first_would_have() {
    let without_checkpoint = || {
        let mut files = harmed_files();
        files.remove("checkpoint");
        files
    };
    for files in [harmed_files(), without_checkpoint()] {
        let home = scratch();
        let dir = home.path();
        write_files(dir, &files);
        let states = states_during(&["repair", "--yes"], &[dir], dir);
        let expected = open(dir).unwrap();
        for state in states {
            write_files(dir, &state);
            repair_if_damaged(dir);
            assert!(open(dir).unwrap() == expected, "from {:?}", state.keys());
        }
    }
}

#[test]
fn an_interrupted_backup_leaves_the_old_copy_or_the_new_and_a_second_one_finishes() {
    let mut server = stopped_with(&fixture_files());
    let (source, home) = (server.dir(), scratch());
    let copy = home.path();
    let back_up = || offline::backup(&source, copy, &ProgressBar::hidden()).unwrap();
    back_up();
    let earlier_files = read_files(copy);
    let earlier = open(copy).unwrap();
    write_files(copy, &earlier_files);

    server.restart();
    let add = format!("XADD more * f {}", "v".repeat(1500));
    for line in [&add, &add, &add, "SAVE", &add, "SAVE", &add] {
        server.client().run(line);
    }
    server.terminate();
    let states = states_during(&["backup"], &[&source, copy], copy);
    let later = open(copy).unwrap();
    assert!(later != earlier);
    let mut half_installed = 0;
    for state in states {
        write_files(copy, &state);
        let (is_sound, output) = tool(&["check"], &[copy], "");
        if !is_sound {
            half_installed += 1;
            assert_says(&output, "a backup has not finished");
            assert_says(&tool(&["repair"], &[copy], "").1, "Nothing to repair");
            assert!(open(copy).unwrap() == later, "from {:?}", state.keys());
        }

        let mut restored = stopped_with(&state);
        restored.restart();
        restored.terminate();
        let found = open(&restored.dir()).unwrap();
        assert!(
            found == later || found == earlier,
            "from {:?}",
            state.keys()
        );

        write_files(copy, &state);
        back_up();
        assert!(!is_damaged(copy));
        assert!(open(copy).unwrap() == later, "from {:?}", state.keys());
    }
    assert!(half_installed > 2);
}

#[test]
fn a_broker_never_starts_empty_on_an_interrupted_first_backup() {
    let (source, home) = (stopped_with(&fixture_files()), scratch());
    let copy = home.path();
    let states = states_during(&["backup"], &[&source.dir(), copy], copy);
    let keys = open(copy).unwrap().into_keys().filter(|(db, _)| *db == 0);
    let key_count = keys.count() as i64;
    let mut restored = stopped_with(&Files::new());
    for state in states.iter().filter(|state| !state.is_empty()) {
        write_files(&restored.dir(), state);
        match restored.try_restart() {
            Ok(()) => assert_eq!(restored.client().run("DBSIZE").integer(), key_count),
            Err(_) => assert!(restored.log().ends_with("Run `millrace backup` again.\n")),
        }
        restored.kill();
    }
}
