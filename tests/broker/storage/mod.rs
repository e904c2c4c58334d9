//! The data directory: its formats, damage to it, and the tools that work on it.

mod backup;
mod damage;
mod fixture;
mod forged;
mod interrupted;
mod tools;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use millrace::log::frame::{self, Frame};
use millrace::log::header;

use crate::support::Server;

const TINY_SEGMENTS: [&str; 2] = ["--segment-size", "4kb"];

/// The files of a directory, by name.
type Files = BTreeMap<String, Vec<u8>>;

fn fixture_path(format_version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format_version}"))
}

fn fixture_files() -> Files {
    read_files(&fixture_path(header::FORMAT_VERSION).join("data"))
}

fn read_files(dir: &Path) -> Files {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                fs::read(file.path()).unwrap(),
            )
        })
        .collect()
}

/// In memory where there is such a place, or thousands of syncs take most of the time.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap()
}

/// Makes `dir` hold these files and nothing else. A name that ends in `/` is a folder.
fn write_files(dir: &Path, files: &Files) {
    fs::create_dir_all(dir).unwrap();
    fs::remove_dir_all(dir).unwrap();
    fs::create_dir(dir).unwrap();
    for (name, bytes) in files {
        match name.ends_with('/') {
            true => fs::create_dir(dir.join(name)).unwrap(),
            false => fs::write(dir.join(name), bytes).unwrap(),
        }
    }
}

/// A stopped server whose directory holds these files.
fn stopped_with(files: &Files) -> Server {
    let mut server = Server::start_with(&TINY_SEGMENTS);
    server.kill();
    write_files(&server.dir(), files);
    server
}

fn frames(file: &[u8]) -> Vec<Frame<'_>> {
    let salt = u32::from_le_bytes(file[20..24].try_into().unwrap());
    frame::intact(file, salt, header::LEN).collect()
}

fn find(haystack: &[u8], needle: impl AsRef<[u8]>) -> Option<usize> {
    memchr::memmem::find(haystack, needle.as_ref())
}

/// Flips a bit of `text` in the segment that has it, and returns that file's name.
fn flip_text(dir: &Path, text: &str) -> String {
    let found = read_files(dir)
        .into_iter()
        .find_map(|(name, bytes)| Some((find(&bytes, text)?, name, bytes)));
    let (offset, name, mut bytes) = found.unwrap();
    bytes[offset] ^= 1;
    fs::write(dir.join(&name), bytes).unwrap();
    name
}

/// Runs a subcommand with `input` typed at it. Returns whether it succeeded, and all it printed.
fn tool(words: &[&str], paths: &[&Path], input: &str) -> (bool, String) {
    let typed = tempfile::NamedTempFile::new().unwrap();
    fs::write(&typed, input).unwrap();
    let mut command = crate::support::millrace();
    let output = command
        .args(words)
        .args(paths)
        .stdin(typed.reopen().unwrap())
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn assert_says(output: &str, text: &str) {
    assert!(output.contains(text), "no {text:?} in:\n{output}");
}
