//! Running out of room: on a real file system, and under `maxmemory`.

use std::fs::{self, File};
use std::io::Write;

use rustix::process::Signal;

use crate::support::{Client, Reply, Server, Volume, encode, wait_until};

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'. ";
const ENTRY_BYTES: usize = 100_000;

#[test]
#[ignore = "needs root"]
fn a_full_disk_refuses_new_data_and_can_be_emptied() {
    let volume = Volume::new(1 << 30);
    let mut server = volume.serve(&[]);
    let mut client = server.client();
    client.run("XGROUP CREATE a g 0 MKSTREAM");
    // Woven together, so that no deletion leaves a whole segment dead.
    let added = fill(&mut client, &["a", "b", "c"]);
    println!("{} MB of entries fit", (added * ENTRY_BYTES) >> 20);
    assert!(added * ENTRY_BYTES > 800 << 20, "only {added} entries fit");
    let lengths = client.pipeline(["XLEN a", "XLEN b", "XLEN c"]);
    assert_eq!(
        lengths.iter().map(Reply::integer).sum::<i64>(),
        added as i64
    );
    consume(&mut client);

    server.restart();
    let mut client = server.client();
    assert_eq!(client.pipeline(["XLEN a", "XLEN b", "XLEN c"]), lengths);
    consume(&mut client);
    client.run("DEL b");
    wait_for_room(&mut client);

    fill(&mut client, &["a", "c"]);
    client.run("XTRIM c MAXLEN 1");
    server.restart();
    wait_for_room(&mut server.client());
}

#[test]
#[ignore = "needs root"]
fn the_broker_outlasts_another_program_that_fills_the_disk() {
    let volume = Volume::new(128 << 20);
    let mut server = volume.serve(&[]);
    let mut client = server.client();
    client.run("XGROUP CREATE a g 0 MKSTREAM");
    (0..300).for_each(|_| assert!(add(&mut client, "a")));
    let path = volume.path().join("other");
    let other = File::create(&path).unwrap();

    take_all_but_the_reserve(&other, &server);
    server.signal(Signal::CONT);
    let added = 300 + fill(&mut client, &["a"]);
    take_all_but_the_reserve(&other, &server);
    server.signal(Signal::CONT);
    consume(&mut client);
    take_all_but_the_reserve(&other, &server);
    server.kill();
    take_the_rest(&other);
    server.restart();
    let mut client = server.client();
    assert_eq!(client.run("XLEN a").integer(), added as i64);
    consume(&mut client);
    client.run("XTRIM a MAXLEN 0");
    wait_for_room(&mut client);

    take_all_but_the_reserve(&other, &server);
    server.signal(Signal::CONT);
    fill(&mut client, &["a"]);
    drop(other);
    fs::remove_file(path).unwrap();
    wait_for_room(&mut client);
}

#[test]
fn maxmemory_refuses_new_data_and_evicts_nothing() {
    let server = Server::start_with(&["--maxmemory", "200kb"]);
    let mut client = server.client();
    client.run("XGROUP CREATE a g 0 MKSTREAM");
    assert!(add(&mut client, "a"));
    let replies = client.pipeline((0..5000).map(|n| format!("XADD s{n} * f v")));
    let added = replies.iter().filter(|reply| !reply.is_error()).count();
    assert!(replies.last().unwrap().error().starts_with(OOM));
    assert_eq!(client.run("DBSIZE").integer(), 1 + added as i64);
    consume(&mut client);

    let replies = client.pipeline(["MULTI", "DEL a", "XADD a * f v", "EXEC", "EXISTS a"]);
    assert!(replies[2].error().starts_with(OOM) && replies[3].is_error());
    assert_eq!(replies[4].integer(), 1);
    client.pipeline((0..added / 2).map(|n| format!("DEL s{n}")));
    client.run("XADD a * f v");
}

fn take_the_rest(mut other: &File) {
    while other.write_all(&[1; 4096]).is_ok() {}
}

/// Leaves the broker stopped, at a moment when the reserve is neither lent out nor being refilled.
fn take_all_but_the_reserve(other: &File, server: &Server) {
    wait_until("the reserve is in place", || {
        stop(server);
        let reserve = fs::metadata(server.dir().join("reserve"));
        let disk = rustix::fs::fstatvfs(other).unwrap();
        let least = (disk.f_bavail * disk.f_frsize).min(2 << 20);
        let is_in_place = reserve.is_ok_and(|reserve| reserve.len() > least);
        if !is_in_place {
            server.signal(Signal::CONT);
        }
        is_in_place
    });
    take_the_rest(other);
}

/// A thread that is in a system call finishes it first.
fn stop(server: &Server) {
    server.signal(Signal::STOP);
    wait_until("every thread has stopped", || {
        let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
        let mut states = threads
            .flatten()
            .flat_map(|it| fs::read_to_string(it.path().join("stat")));
        states.all(|state| state.contains(") T "))
    });
}

/// Whether there was room for one more entry.
fn add(client: &mut Client, key: &str) -> bool {
    client.send_raw(&encode(&["XADD", key, "*", "f", &"v".repeat(ENTRY_BYTES)]));
    let reply = client.receive();
    let is_full = || reply.error().starts_with(&format!("{OOM}The disk is full"));
    assert!(!reply.is_error() || is_full(), "{reply}");
    !reply.is_error()
}

/// Adds to the streams in turn, and returns how many entries it took to fill the disk.
fn fill(client: &mut Client, keys: &[&str]) -> usize {
    let keys = keys.iter().cycle();
    keys.take_while(|key| add(client, key)).count()
}

fn consume(client: &mut Client) {
    let reply = client.run("XREADGROUP GROUP g c COUNT 1 STREAMS a >");
    let entry = &reply[0][1][0];
    assert_eq!(entry[1][1].bytes().len(), ENTRY_BYTES);
    let acked = client.run(&format!("XACK a g {}", entry[0].text()));
    assert_eq!(acked.integer(), 1);
}

fn wait_for_room(client: &mut Client) {
    wait_until("adding resumes", || add(client, "a"));
}
