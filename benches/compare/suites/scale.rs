//! Memory, disk, restarts and stalls when Millrace holds a great deal.
//!
//! A scenario loads its data once and reports several rows from it.

use std::io::Read;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;
use crate::client::wait_for;
use crate::load::{Connection, run_during, run_for, run_to_end};
use crate::options::{Options, Peer};
use crate::process::{MemoryLimit, disk_bytes, evict, heap_bytes};
use crate::report::{MB, Table, figure, verdict};
use crate::server::Server;
use crate::sessions::{ADD, ENDLESS, Pager, Shape, fill, pipelines};

type Scenario = fn(&mut Bench) -> Result;

const SCENARIOS: [(&str, Scenario); 6] = [
    ("backlog", backlog),
    ("woven", woven),
    ("compaction", compaction),
    ("pending", pending),
    ("streams", streams),
    ("groups", groups),
];

const PAYLOAD_BYTES: f64 = 100.0;
/// What the targets allow for giving disk space back.
const RECLAIM_TIME: Duration = Duration::from_secs(15);
/// A wait longer than this counts as a stall.
const STALL_MS: f64 = 50.0;
/// A cost counts as flat if ten times the size multiplies it by no more than this.
const FLAT: f64 = 1.5;

pub fn run(options: &Options) -> Result {
    if options.port.is_some() {
        return Err("the scale suite restarts its server, so it cannot use --port".into());
    }
    let mut table = Table::new(&[("What", 72), ("Measured", 10), ("At most", 20)]);
    for (name, scenario) in SCENARIOS.into_iter().filter(|row| options.selects(row.0)) {
        let server = Server::start(options, Peer::Millrace, &[])?;
        let mut bench = Bench {
            options,
            server,
            table: &mut table,
        };
        if let Err(error) = scenario(&mut bench) {
            bench.fail(format!("The rest of `{name}`"), error);
        }
    }
    table.finish()
}

fn backlog(bench: &mut Bench) -> Result {
    let mut sizes = bench.options.millions.clone();
    sizes.sort();
    sizes.dedup();
    let mut entries = sizes[0].get() * 500_000;
    fill(bench.server.port, ADD, 0..entries)?;
    let mut earlier_heap = bench.heap()?;
    for millions in sizes {
        let added = millions.get() * 1_000_000 - entries;
        fill(bench.server.port, ADD, 0..added)?;
        let heap = bench.heap()?;
        bench.at_most(
            &format!("Heap, {millions}M entries"),
            heap / MB,
            128.0,
            " MB",
        );
        let what = format!("Heap growth an entry, from {}M", entries as f64 / 1e6);
        bench.at_most(&what, (heap - earlier_heap) / added as f64, 2.0, " B");
        (entries, earlier_heap) = (entries + added, heap);

        let warm = bench.restart(entries, false)?;
        bench.at_most(
            &format!("From kill -9 to first reply, {millions}M entries"),
            warm,
            0.5,
            " s",
        );
        let cold = bench.restart(entries, true)?;
        bench.note("The same, page cache cold", cold, " s");
    }

    bench.server.call("XGROUP CREATE s g 0")?;
    let quiet_p99 = bench.quiet_p99()?;
    bench.p99_during("a consumer reads a cold backlog", quiet_p99, |bench| {
        let read = "XREADGROUP GROUP g c NOACK COUNT 100 STREAMS s > => *1";
        let reader = pipelines(bench.server.port, read, Shape(1, 1), 0..entries / 100)?;
        run_for(reader, bench.options.duration()).map(drop)
    })?;
    slow_reader(bench, entries.min(10_000_000))?;
    read_back_confined(bench, entries)?;

    let kept = entries / 4;
    bench.stall(
        &format!("XTRIM of {}M", (entries - kept) as f64 / 1e6),
        &format!("XTRIM s MAXLEN {kept}"),
    )?;
    let live = (kept + bench.server.client()?.integer("XLEN probe")?) as f64 * PAYLOAD_BYTES;
    bench.disk_falls_to("Disk after that trim", 2.0 * live + 512.0 * MB)?;
    bench.stall(&format!("DEL of {}M", kept as f64 / 1e6), "DEL s")
}

/// Reads one huge XRANGE reply, at first slowly, and watches the heap and another client.
fn slow_reader(bench: &mut Bench, entries: u64) -> Result {
    const LINES_AN_ENTRY: u64 = 8;
    let before = bench.heap()?;
    let mut peak = before;
    let (others, ()) = run_during(bench.bystander()?, || {
        let mut client = bench.server.client()?;
        client.send(&format!("XRANGE s - + COUNT {entries}"))?;
        let (start, mut lines, mut buffer) = (Instant::now(), 0, vec![0; 256 << 10]);
        while lines < 1 + entries * LINES_AN_ENTRY {
            let count = client.socket.read(&mut buffer)?;
            if count == 0 || (lines == 0 && buffer[0] != b'*') {
                return Err("the long XRANGE was refused or cut short".into());
            }
            lines += memchr::memchr_iter(b'\n', &buffer[..count]).count() as u64;
            peak = peak.max(bench.heap()?);
            if start.elapsed() < bench.options.duration() {
                sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    })?;
    let what = format!("XRANGE of {}M to a slow client", entries / 1_000_000);
    bench.at_most(
        &format!("Extra heap, {what}"),
        (peak - before) / MB,
        16.0,
        " MB",
    );
    bench.at_most(
        &format!("Worst wait during {what}"),
        others.latency_us(1.0) / 1e3,
        STALL_MS,
        " ms",
    );
    Ok(())
}

/// Reads everything from a cold start, in a quarter of the memory that the payloads would fill.
fn read_back_confined(bench: &mut Bench, entries: u64) -> Result {
    let bytes = entries as f64 * PAYLOAD_BYTES / 4.0;
    let what = format!(
        "Read back {}M entries in {} MB of memory",
        entries / 1_000_000,
        figure(bytes / MB)
    );
    let limit = match MemoryLimit::new(bytes as u64) {
        Ok(limit) => limit,
        Err(error) => {
            bench.table.row([what, format!("skipped: {error}")]);
            return Ok(());
        }
    };
    let server = &mut bench.server;
    server.kill()?;
    evict(&server.data_dir())?;
    let outcome = server
        .launch(Some(&limit))
        .and_then(|()| run_to_end(vec![Connection::open(server.port, Pager::new(1000, 1))?]));
    // The cgroup can be removed only once it is empty.
    server.kill()?;
    server.launch(None)?;
    match outcome.and_then(|tally| expect_entries(tally.messages, entries).map(|()| tally)) {
        Ok(tally) => bench.note(&what, tally.per_second(), "/s"),
        Err(error) => bench.fail(what, error),
    }
    Ok(())
}

fn woven(bench: &mut Bench) -> Result {
    const SLOW_ENTRIES: u64 = 3000;
    let port = bench.server.port;
    let traffic = " ; XADD busy MAXLEN ~ 10000 * payload @1000".repeat(1000);
    let template = format!("XADD s #-1 payload slow-#{traffic}");
    run_to_end(pipelines(port, &template, Shape(1, 1), 0..SLOW_ENTRIES)?)?;
    bench.disk_falls_to(
        "Disk, a slow stream woven through 3 GB of trimmed traffic",
        512.0 * MB,
    )?;
    let mut client = bench.server.client()?;
    for number in 0..SLOW_ENTRIES {
        let reply = client.call(&format!("XRANGE s {number} {number}"))?;
        if !reply.ends_with(format!("\nslow-{number}\r\n").as_bytes()) {
            return Err(format!("slow entry {number} is lost or damaged").into());
        }
    }
    Ok(())
}

/// Leaves every segment a quarter live, so that space comes back only by copying.
fn compaction(bench: &mut Bench) -> Result {
    let template = "XADD s * payload @500 ; XADD doomed * payload @1500";
    fill(bench.server.port, template, 0..1_000_000)?;
    let quiet_p99 = bench.quiet_p99()?;
    let full = bench.disk()?;
    bench.p99_during("2 GB is compacted", quiet_p99, |bench| {
        bench.server.call("DEL doomed")?;
        wait_for("compaction", || {
            sleep(Duration::from_millis(50));
            Ok(bench.disk()? < full * 0.6)
        })
    })
}

fn pending(bench: &mut Bench) -> Result {
    const ENTRIES: u64 = 5_000_000;
    let port = bench.server.port;
    let deliver = |group: &str, entries: u64| {
        let read = format!("XREADGROUP GROUP {group} c COUNT 1000 STREAMS s > => *1");
        run_to_end(pipelines(port, &read, Shape(1, 1), 0..entries / 1000)?)
    };
    fill(port, "XADD s #-1 payload @100", 1..ENTRIES + 1)?;
    fill(port, "XGROUP CREATE s g# 0", 1..3)?;
    let before = bench.heap()?;
    deliver("g1", ENTRIES)?;
    bench.at_most(
        "Heap a pending entry, 5M pending",
        (bench.heap()? - before) / ENTRIES as f64,
        48.0,
        " B",
    );

    deliver("g2", ENTRIES / 10)?;
    for (name, template) in [
        ("XPENDING", "XPENDING s GROUP #SIZE + 1 => *1"),
        ("XCLAIM", "XCLAIM s GROUP c 0 #SIZE-1 JUSTID => *1"),
        (
            "XAUTOCLAIM",
            "XAUTOCLAIM s GROUP c 0 #SIZE COUNT 1 JUSTID => *3",
        ),
    ] {
        let rate = |group, size: u64| {
            bench.rate(
                &template
                    .replace("GROUP", group)
                    .replace("SIZE", &size.to_string()),
            )
        };
        let growth = rate("g2", ENTRIES / 10)? / rate("g1", ENTRIES)?;
        bench.at_most(
            &format!("Cost of {name}, 5M pending against a tenth"),
            growth,
            FLAT,
            "x",
        );
    }

    let quiet_p99 = bench.quiet_p99()?;
    bench.p99_during("5M pending entries are checkpointed", quiet_p99, |bench| {
        let (start, mut client) = (Instant::now(), bench.server.client()?);
        while start.elapsed() < bench.options.duration() {
            client.call("BGREWRITEAOF")?;
            client.await_info("persistence", "aof_rewrite_in_progress", "0")?;
        }
        Ok(())
    })?;
    deliver("g2", ENTRIES - ENTRIES / 10)?;
    bench.stall("DELCONSUMER of 5M", "XGROUP DELCONSUMER s g1 c")?;
    bench.stall("XGROUP DESTROY of 5M", "XGROUP DESTROY s g2")
}

fn streams(bench: &mut Bench) -> Result {
    let work = "XADD s#SIZE * payload @100 => $ ; XREVRANGE s#SIZE + - COUNT 1 => *1";
    bench.flat(
        "XADD and a read, 100,000 streams",
        100_000,
        "XADD s# * payload @100",
        work,
    )
}

fn groups(bench: &mut Bench) -> Result {
    let work = "XADD s * payload @100 => $ ; XREADGROUP GROUP g#SIZE c COUNT 1 STREAMS s > => *1";
    bench.flat(
        "XADD and a read, 1,000 groups",
        1000,
        "XGROUP CREATE s g# $ MKSTREAM",
        work,
    )
}

fn expect_entries(found: u64, expected: u64) -> Result {
    if found != expected {
        return Err(format!("found {found} entries of {expected}").into());
    }
    Ok(())
}

/// A scenario's server, and the measurements that scenarios share.
struct Bench<'a> {
    options: &'a Options,
    server: Server,
    table: &'a mut Table,
}

impl Bench<'_> {
    fn note(&mut self, what: &str, value: f64, unit: &str) {
        self.table.row([what.into(), figure(value) + unit]);
    }

    fn fail(&mut self, what: String, error: impl ToString) {
        let cell = self.table.failed(error);
        self.table.row([what, cell]);
    }

    fn at_most(&mut self, what: &str, value: f64, limit: f64, unit: &str) {
        let judged = verdict(&format!("{limit}{unit}"), value <= limit);
        self.table.row([what.into(), figure(value) + unit, judged]);
    }

    fn heap(&self) -> Result<f64> {
        heap_bytes(self.server.pid)
    }

    fn disk(&self) -> Result<f64> {
        disk_bytes(&self.server.data_dir())
    }

    fn rate(&self, template: &str) -> Result<f64> {
        let connections = pipelines(self.server.port, template, Shape(8, 16), ENDLESS)?;
        Ok(run_for(connections, self.options.duration())?.per_second())
    }

    /// Seconds from SIGKILL until `s` reports its length, less the time taken to evict.
    fn restart(&mut self, entries: u64, cold: bool) -> Result<f64> {
        let mut start = Instant::now();
        self.server.kill()?;
        if cold {
            let dying = start.elapsed();
            evict(&self.server.data_dir())?;
            start = Instant::now() - dying;
        }
        self.server.launch(None)?;
        expect_entries(self.server.client()?.integer("XLEN s")?, entries)?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn disk_falls_to(&mut self, what: &str, limit: f64) -> Result {
        let start = Instant::now();
        while self.disk()? > limit && start.elapsed() < RECLAIM_TIME {
            sleep(Duration::from_millis(100));
        }
        let what = format!("{what}, {:.1} s on", start.elapsed().as_secs_f64());
        self.at_most(&what, self.disk()? / MB, (limit / MB).floor(), " MB");
        Ok(())
    }

    fn producers(&self, connections: usize) -> Result<Vec<Connection>> {
        pipelines(
            self.server.port,
            "XADD probe * payload @100 => $",
            Shape(connections, 1),
            ENDLESS,
        )
    }

    fn bystander(&self) -> Result<Vec<Connection>> {
        self.producers(1)
    }

    fn quiet_p99(&self) -> Result<f64> {
        Ok(run_for(self.producers(8)?, self.options.duration())?.latency_us(0.99))
    }

    fn p99_during(
        &mut self,
        what: &str,
        quiet_us: f64,
        work: impl FnOnce(&Self) -> Result,
    ) -> Result {
        let (tally, ()) = run_during(self.producers(8)?, || work(self))?;
        let busy_us = tally.latency_us(0.99);
        let what = format!("XADD p99 while {what}, {quiet_us:.0} to {busy_us:.0} µs");
        self.at_most(&what, busy_us / quiet_us, 2.0, "x");
        Ok(())
    }

    /// The longest that another client waits during a command and the clean-up after it.
    fn stall(&mut self, what: &str, command: &str) -> Result {
        let (tally, ()) = run_during(self.bystander()?, || {
            sleep(Duration::from_millis(50));
            self.server.call(command)?;
            sleep(self.options.duration());
            Ok(())
        })?;
        self.at_most(
            &format!("Worst wait during {what}"),
            tally.latency_us(1.0) / 1e3,
            STALL_MS,
            " ms",
        );
        Ok(())
    }

    /// Compares the cost of `work` with `size` things made by `create`, and with a tenth as many.
    fn flat(&mut self, what: &str, size: u64, create: &str, work: &str) -> Result {
        let grow = |from: u64, to: u64| {
            fill(self.server.port, create, from + 1..to + 1)?;
            self.rate(&work.replace("SIZE", &to.to_string()))
        };
        let growth = grow(0, size / 10)? / grow(size / 10, size)?;
        self.at_most(
            &format!("Cost of {what}, against a tenth"),
            growth,
            FLAT,
            "x",
        );
        Ok(())
    }
}
