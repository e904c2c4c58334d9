//! Queue policies, through the commands that an unmodified consumer sends.

mod order;
mod redelivery;
mod retention;
mod schedule;
mod setting;

use crate::support::{Client, Reply, Server, wait_until};

/// A server with stream `s`, its group `g` under these options, and entries 1-0 to `count`-0.
fn with_group(options: &str, count: u64) -> (Server, Client) {
    let server = Server::start();
    let mut client = server.client();
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    if !options.is_empty() {
        client.run(&format!("XPOLICY SET s GROUP g {options}"));
    }
    client.pipeline((1..=count).map(|n| format!("XADD s {n} n {n}")));
    (server, client)
}

/// The millisecond parts of these entries' IDs.
fn numbers(entries: &Reply) -> Vec<u64> {
    let number = |entry: &Reply| entry[0].text().split('-').next().unwrap().parse().unwrap();
    entries.items().iter().map(number).collect()
}

/// Reads new entries of `s` in `g`, as `consumer` and with any options after its name.
fn read(client: &mut Client, consumer: &str) -> Vec<u64> {
    let reply = client.run(&format!("XREADGROUP GROUP g {consumer} STREAMS s >"));
    if reply.is_null() {
        Vec::new()
    } else {
        numbers(&reply[0][1])
    }
}

fn stored(client: &mut Client) -> Vec<u64> {
    numbers(&client.run("XRANGE s - +"))
}

fn wait_for_len(client: &mut Client, key: &str, len: i64) {
    wait_until("the stream has its length", || {
        client.run(&format!("XLEN {key}")).integer() == len
    });
}

fn restarted(server: &mut Server) -> Client {
    server.restart();
    server.client()
}

fn texts(reply: &Reply) -> Vec<&str> {
    reply.items().iter().map(Reply::text).collect()
}
