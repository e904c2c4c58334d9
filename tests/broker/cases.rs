//! The scripts in tests/cases, each checked against the replies recorded beside it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::script::{Script, TINY_SEGMENTS};
use crate::support::Server;

/// Each script, with the path of its recording.
fn cases() -> Vec<(Script, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let paths = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path());
    let cases: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "txt"))
        .map(|path| {
            let script = Script::parse(&fs::read_to_string(&path).unwrap());
            (script, path.with_extension("replies"))
        })
        .collect();
    assert!(!cases.is_empty());
    cases
}

fn assert_matches_recordings(run: impl Fn(&Script) -> String) {
    let mut failures = Vec::new();
    for (script, path) in cases() {
        let (recorded, actual) = (fs::read_to_string(&path).unwrap(), run(&script));
        if !recorded.lines().eq(actual.lines()) {
            let pairs = recorded.lines().zip(actual.lines());
            let same = pairs.take_while(|(left, right)| left == right).count();
            let context = |text: &str| {
                let lines = text.lines().skip(same.saturating_sub(1));
                lines.take(4).collect::<Vec<_>>().join("\n")
            };
            let (recorded, actual) = (context(&recorded), context(&actual));
            let place = format!("{}:{}", path.display(), same + 1);
            failures.push(format!("{place} has\n{recorded}\nbut got\n{actual}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn replies_match_the_recordings() {
    assert_matches_recordings(|script| script.transcript(&script.run_on_millrace(&[])));
}

#[test]
fn replies_match_the_recordings_with_tiny_segments() {
    assert_matches_recordings(|script| script.transcript(&script.run_on_millrace(TINY_SEGMENTS)));
}

#[test]
fn an_approximate_trim_judges_a_block_by_its_live_entries() {
    let server = Server::start_with(&["--stream-node-max-entries", "3"]);
    let mut client = server.client();
    client.pipeline((1..=5).map(|id| format!("XADD s {id} f v")));
    client.run("XDEL s 3");
    assert_eq!(client.call("XTRIM s MINID ~ 3"), "2");
    assert_eq!(client.call("XTRIM s MINID ~ 5"), "0");
}

/// With `RECORD_CASES=1`, writes the recordings instead.
#[test]
#[ignore = "needs Redis 8.8"]
fn recordings_match_redis() {
    let run = |script: &Script| script.transcript(&script.run_on_redis());
    if env::var_os("RECORD_CASES").is_some() {
        for (script, path) in cases() {
            fs::write(path, run(&script)).unwrap();
        }
    } else {
        assert_matches_recordings(run);
    }
}
