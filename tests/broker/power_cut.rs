//! Power cuts on a real file system. A kill keeps the page cache, so it cannot show a missing sync.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::support::{Client, Reply, Volume, wait_until};

const WORKERS: usize = 4;
const CUTS: usize = 3;

#[test]
#[ignore = "needs root"]
fn a_power_cut_loses_nothing_that_was_acknowledged() {
    // Small segments put seals, checkpoints and compactions in the way of the cut.
    for segment_size in ["16kb", "64mb"] {
        let flags = ["--segment-size", segment_size];
        assert_eq!(losses(&flags), 0, "with segments of {segment_size}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_loses_recent_changes_under_everysec() {
    assert!(losses(&["--appendfsync", "everysec"]) > 0);
}

/// What one client was told about its own stream.
#[derive(Default)]
struct Told {
    entries: Vec<(Reply, String)>,
    pending: Vec<Reply>,
    settled: Vec<Reply>,
}

/// Cuts the power under load, a few times, and counts the acknowledged changes that are gone.
fn losses(flags: &[&str]) -> usize {
    let volume = Volume::new(256 << 20);
    let mut server = volume.serve(flags);
    let mut lost = 0;
    for cut in 0..CUTS {
        let keys: Vec<_> = (0..WORKERS).map(|n| format!("s{cut}:{n}")).collect();
        let rounds = AtomicUsize::new(0);
        let told: Vec<_> = thread::scope(|scope| {
            let start = |key| {
                let (client, rounds) = (server.client(), &rounds);
                scope.spawn(move || {
                    let mut told = Told::default();
                    work(client, key, rounds, &mut told);
                    told
                })
            };
            let workers: Vec<_> = keys.iter().map(String::as_str).map(start).collect();
            wait_until("the load has run", || rounds.load(Relaxed) > 300);
            volume.cut_power();
            server.kill();
            workers.into_iter().map(|w| w.join().unwrap()).collect()
        });
        volume.remount();
        server.restart();
        let checks = keys.iter().zip(&told);
        lost += checks
            .map(|(key, told)| missing(server.client(), key, told))
            .sum::<usize>();
    }
    println!("{flags:?}: {lost} acknowledged changes lost in {CUTS} cuts");
    lost
}

/// Adds, delivers and acknowledges until the server is gone.
fn work(mut client: Client, key: &str, rounds: &AtomicUsize, told: &mut Told) -> Option<()> {
    let mut call = |line: String| {
        client
            .try_call(&line)
            .ok()
            .filter(|reply| !reply.is_error())
    };
    call(format!("XGROUP CREATE {key} g 0 MKSTREAM"))?;
    loop {
        let round = rounds.fetch_add(1, Relaxed);
        let value = format!("{round:0100}");
        let id = call(format!("XADD {key} * f {value}"))?;
        told.entries.push((id.clone(), value));
        call(format!("XADD chaff MAXLEN 2 * f {round:0400}"))?;
        call(format!("XREADGROUP GROUP g c STREAMS {key} >"))?;
        if round.is_multiple_of(2) {
            told.pending.push(id);
        } else {
            call(format!("XACK {key} g {}", id.text()))?;
            told.settled.push(id);
        }
    }
}

fn missing(mut client: Client, key: &str, told: &Told) -> usize {
    let entries = client.run(&format!("XRANGE {key} - +"));
    let rows = entries.items().iter().map(Reply::items);
    let entries: BTreeSet<_> = rows
        .map(|row| (&row[0], row[1].items()[1].text()))
        .collect();
    let pending = match client.call(&format!("XPENDING {key} g - + 1000000")) {
        Reply::Array(rows) => rows.iter().map(|row| row.items()[0].clone()).collect(),
        _ => BTreeSet::new(),
    };
    let is_lost = |(id, value): &&(Reply, String)| !entries.contains(&(id, value.as_str()));
    told.entries.iter().filter(is_lost).count()
        + told
            .pending
            .iter()
            .filter(|id| !pending.contains(id))
            .count()
        + told
            .settled
            .iter()
            .filter(|id| pending.contains(id))
            .count()
}
