//! `millrace check`, `backup` and `copy`, beside what Redis has for the same job.
//!
//! Each runs on two shapes of data and at two sizes, ten times apart, with the page cache warm.

use std::ops::Range;
use std::process::Command;
use std::time::Instant;

use crate::Result;
use crate::options::{Options, Peer};
use crate::process::{Cost, cost_of};
use crate::report::{MB, Table, alternate, figure, median};
use crate::server::{Server, scratch_dir};
use crate::sessions::{ADD, fill};

/// A name, and how to add the entries with these numbers.
type Data = (&'static str, fn(u16, Range<u64>) -> Result);

const DATA: [Data; 2] = [
    ("one stream", |port, entries| fill(port, ADD, entries)),
    ("small streams", small_streams),
];

/// The names of the runs that it measures on one peer.
type Tool = (
    &'static [&'static str],
    fn(&mut Bench, usize) -> Result<Vec<Cost>>,
);

const TOOLS: [Tool; 3] = [
    (&["check"], check),
    (&["backup", "backup of 1% more"], backup),
    (&["copy", "copy of 1% more"], copy),
];

/// Streams of 100 entries, each with a group that has 10 pending.
fn small_streams(port: u16, entries: Range<u64>) -> Result {
    let adds = " ; XADD s# * payload @100 => $".repeat(100);
    let stream = format!(
        "XGROUP CREATE s# g 0 MKSTREAM{adds} ; XREADGROUP GROUP g c COUNT 10 STREAMS s# > => *1"
    );
    fill(port, &stream, entries.start / 100..entries.end / 100)
}

pub fn run(options: &Options) -> Result {
    if options.port.is_some() {
        return Err("the tools suite reads its servers' files, so it cannot use --port".into());
    }
    let peers = Peer::chosen(options, &[Peer::Millrace, Peer::Redis])?;
    let mut columns = vec![("Seconds and peak memory", 44)];
    columns.extend(peers.iter().map(|peer| (peer.name(), 20)));
    let mut table = Table::new(&columns);
    let sizes = options.millions.iter().map(|size| size.get() * 1_000_000);
    for data in DATA {
        for entries in sizes.clone().flat_map(|size| [size / 10, size]) {
            let title = |run: &str| format!("{run}, {}, {}M", data.0, entries as f64 / 1e6);
            let is_wanted = |tool: &&Tool| options.selects(&title(tool.0[0]));
            let tools: Vec<_> = TOOLS.iter().filter(is_wanted).collect();
            if tools.is_empty() {
                continue;
            }
            let mut bench = Bench::load(options, &peers, data, entries)?;
            for (runs, measure) in tools {
                let places: Vec<_> = (0..peers.len()).collect();
                let outcomes = alternate(options, &places, |place| measure(&mut bench, place));
                for (index, run) in runs.iter().enumerate() {
                    let mut cells = vec![title(run)];
                    cells.extend(outcomes.iter().map(|outcome| match outcome {
                        Ok(rounds) => describe(rounds.iter().map(|round| round[index])),
                        Err(error) => table.failed(error),
                    }));
                    table.row(cells);
                }
            }
        }
    }
    table.finish()
}

fn describe(costs: impl Iterator<Item = Cost> + Clone) -> String {
    let seconds = median(costs.clone().map(|cost| cost.seconds));
    let bytes = median(costs.map(|cost| cost.peak_bytes));
    format!("{} s, {} MB", figure(seconds), figure(bytes / MB))
}

/// A server of each peer, all loaded alike.
struct Bench<'a> {
    options: &'a Options,
    servers: Vec<Server>,
    data: Data,
    one_percent: u64,
    next_entry: u64,
}

impl<'a> Bench<'a> {
    fn load(options: &'a Options, peers: &[Peer], data: Data, entries: u64) -> Result<Self> {
        let load = |&peer| {
            let server = Server::start(options, peer, &[])?;
            data.1(server.port, 0..entries)?;
            settle(&server).map(|()| server)
        };
        Ok(Self {
            options,
            servers: peers.iter().map(load).collect::<Result<_>>()?,
            data,
            one_percent: entries / 100,
            next_entry: entries,
        })
    }

    fn add_one_percent(&mut self, place: usize) -> Result {
        let (server, first) = (&self.servers[place], self.next_entry);
        self.next_entry += self.one_percent;
        self.data.1(server.port, first..self.next_entry)?;
        settle(server)
    }
}

/// Waits out the rewrite or the checkpoint that adding may have begun.
fn settle(server: &Server) -> Result {
    (server.client()?).await_info("persistence", "aof_rewrite_in_progress", "0")
}

fn millrace(subcommand: &str) -> Command {
    let mut command = Command::new(Peer::Millrace.program());
    command.arg(subcommand);
    command
}

/// Beside redis-check-aof, which is looked for in the server's folder.
fn check(bench: &mut Bench, place: usize) -> Result<Vec<Cost>> {
    let server = &mut bench.servers[place];
    if server.peer == Peer::Millrace {
        server.kill()?;
        let cost = cost_of(millrace("check").arg(server.data_dir()));
        server.launch(None)?;
        return Ok(vec![cost?]);
    }
    let name = format!("{}-check-aof", server.peer.name().to_lowercase());
    let mut command = Command::new(server.peer.program().with_file_name(name));
    command.arg(
        server
            .data_dir()
            .join("appendonlydir/appendonly.aof.manifest"),
    );
    Ok(vec![cost_of(&mut command)?])
}

/// Beside BGSAVE, whose memory is what its child process did not share with the server.
fn backup(bench: &mut Bench, place: usize) -> Result<Vec<Cost>> {
    let copy = scratch_dir()?;
    let back_up = |server: &Server| {
        if server.peer == Peer::Millrace {
            return cost_of(millrace("backup").arg(server.data_dir()).arg(copy.path()));
        }
        let (mut client, start) = (server.client()?, Instant::now());
        client.call("BGSAVE")?;
        client.await_info("persistence", "rdb_bgsave_in_progress", "0")?;
        let seconds = start.elapsed().as_secs_f64();
        let copied = client.info("persistence", "rdb_last_cow_size")?;
        Ok(Cost {
            seconds,
            peak_bytes: copied.ok_or("INFO has no rdb_last_cow_size")?.parse()?,
        })
    };
    let first = back_up(&bench.servers[place])?;
    bench.add_one_percent(place)?;
    Ok(vec![first, back_up(&bench.servers[place])?])
}

/// Redis has no such tool, so it is `millrace copy` from the last peer into an empty server of each.
fn copy(bench: &mut Bench, place: usize) -> Result<Vec<Cost>> {
    let target = Server::start(bench.options, bench.servers[place].peer, &[])?;
    let source = bench.servers.len() - 1;
    let urls = [&bench.servers[source], &target].map(|it| format!("redis://127.0.0.1:{}", it.port));
    let first = cost_of(millrace("copy").args(&urls))?;
    bench.add_one_percent(source)?;
    settle(&target)?;
    Ok(vec![first, cost_of(millrace("copy").args(&urls))?])
}
