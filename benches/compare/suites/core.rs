//! Throughput and latency of the common stream loads, on a fresh server for every run.

use std::time::{Duration, Instant};

use crate::load::{Connection, run_during, run_for, run_to_end};
use crate::options::{Options, Peer};
use crate::process::{cpu_seconds, heap_bytes};
use crate::report::{MB, Table, alternate, figure, median, verdict};
use crate::server::Server;
use crate::sessions::{
    ADD, Consumer, ENDLESS, Follower, PacedProducer, Pager, Schedule, Shape, cycles, fill,
    pipelines,
};
use crate::{Result, chart};

use Load::{Cycle, Drain, Follow, Pages, Pipelined, ReadBeside};
use Target::{P99NoWorse, P99UnderOneSync, Rate, RateAndVolatile};

#[derive(Clone, Copy)]
enum Load {
    Pipelined(&'static str, Shape),
    Cycle(Shape),
    Drain,
    Pages,
    /// One reader is a group's consumer; several each read everything.
    Follow {
        readers: usize,
        per_second: u32,
    },
    /// Reads old entries while another connection repeats this write.
    ReadBeside(&'static str),
}

#[derive(Clone, Copy)]
enum Target {
    /// Times the faster durable peer.
    Rate(f64),
    /// The same, and times Redis with no persistence.
    RateAndVolatile(f64, f64),
    P99NoWorse,
    P99UnderOneSync,
}

#[rustfmt::skip]
const ROWS: &[(&str, Load, Target)] = &[
    ("XADD 1 x 1", Pipelined(ADD, Shape(1, 1)), Rate(1.3)),
    ("XADD 50 x 1, one stream", Pipelined(ADD, Shape(50, 1)), Rate(1.3)),
    ("Add, read, acknowledge 50 x 1", Cycle(Shape(50, 1)), Rate(1.3)),
    ("XADD 50 x 16, one stream", Pipelined(ADD, Shape(50, 16)), Rate(3.0)),
    ("XADD 50 x 16, 1,000 streams", Pipelined("XADD s#1000 * payload @100 => $", Shape(50, 16)), Rate(3.0)),
    ("XADD 50 x 16, MAXLEN ~", Pipelined("XADD s MAXLEN ~ 100000 * payload @100 => $", Shape(50, 16)), Rate(3.0)),
    ("XADD 8 x 128", Pipelined(ADD, Shape(8, 128)), RateAndVolatile(4.0, 2.0)),
    ("XADD 50 x 16, 1 KB", Pipelined("XADD s * payload @1024 => $", Shape(50, 16)), Rate(2.5)),
    ("XADD 8 x 4, 16 KB", Pipelined("XADD s * payload @16384 => $", Shape(8, 4)), Rate(2.0)),
    ("Add, read, acknowledge 8 x 100", Cycle(Shape(8, 100)), Rate(4.0)),
    ("Drain a backlog 4 x 100", Drain, Rate(4.0)),
    ("XRANGE pages 4 x 100", Pages, Rate(2.0)),
    ("Blocked consumer at 20,000/s", Follow { readers: 1, per_second: 20_000 }, P99NoWorse),
    ("Fan-out to 100 readers at 500/s", Follow { readers: 100, per_second: 500 }, P99NoWorse),
];

const SLOW_SYNC_US: f64 = 2000.0;

#[rustfmt::skip]
const SLOW_SYNC_ROWS: &[(&str, Load, Target)] = &[
    ("Synced reads, other stream written", ReadBeside("XADD w * payload @100 => $"), P99UnderOneSync),
    ("Synced reads, same stream written", ReadBeside(ADD), P99UnderOneSync),
];

/// Messages a second, p50 and p99, the server's and our CPU a message, and heap.
#[derive(Clone, Copy)]
struct Sample([f64; 6]);

impl Sample {
    fn median_of(samples: &[Self]) -> Self {
        Self(std::array::from_fn(|index| {
            median(samples.iter().map(|sample| sample.0[index]))
        }))
    }

    fn per_second(self) -> f64 {
        self.0[0]
    }

    fn p99_us(self) -> f64 {
        self.0[2]
    }
}

pub fn run(options: &Options) -> Result {
    let usual = [
        Peer::Millrace,
        Peer::Redis,
        Peer::Valkey,
        Peer::RedisVolatile,
    ];
    let peers = Peer::chosen(options, &usual)?;
    let mut table = Table::new(&[
        ("Load (connections x depth)", 34),
        ("Server", 21),
        ("Messages/s", 0),
        ("p50 µs", 7),
        ("p99 µs", 7),
        ("CPU µs/msg", 0),
        ("Client µs/msg", 0),
        ("Heap MB", 0),
        ("Ratio", 6),
        ("Target", 24),
    ]);
    let mut bars = Vec::new();
    let rows = ROWS
        .iter()
        .chain(SLOW_SYNC_ROWS.iter().filter(|_| options.slow_sync));
    for &(name, load, target) in rows.filter(|row| options.selects(row.0)) {
        let outcomes = alternate(options, &peers, |peer| measure(options, peer, load));
        let medians: Vec<Result<Sample>> = outcomes
            .into_iter()
            .map(|samples| Ok(Sample::median_of(&samples?)))
            .collect();
        let sample_of = |wanted| {
            let index = peers.iter().position(|&peer| peer == wanted)?;
            medians[index].as_ref().ok().copied()
        };
        for (&peer, outcome) in peers.iter().zip(&medians) {
            let label = if peer == peers[0] { name } else { "" };
            let mut cells = vec![label.to_owned(), peer.name().to_owned()];
            match outcome {
                Ok(sample) => cells.extend(sample.0.map(figure)),
                Err(error) => cells.push(table.failed(error)),
            }
            if peer == Peer::Millrace
                && let Some((ratio, verdict)) = target.judge(sample_of)
            {
                cells.extend([format!("{ratio:.2}x"), verdict]);
                let suffix = if target.is_latency() { " (p99)" } else { "" };
                bars.push((format!("{name}{suffix}"), ratio));
            }
            table.row(cells);
        }
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::render(&bars))?;
    }
    table.finish()
}

impl Target {
    fn is_latency(self) -> bool {
        matches!(self, P99NoWorse | P99UnderOneSync)
    }

    /// How many times better Millrace is than the best durable peer, and whether that is enough.
    fn judge(self, sample_of: impl Fn(Peer) -> Option<Sample>) -> Option<(f64, String)> {
        let ours = sample_of(Peer::Millrace)?;
        let lead_over = |peer| {
            sample_of(peer).map(|theirs| match self.is_latency() {
                true => theirs.p99_us() / ours.p99_us(),
                false => ours.per_second() / theirs.per_second(),
            })
        };
        let ratio = [Peer::Redis, Peer::Valkey]
            .into_iter()
            .filter_map(lead_over)
            .reduce(f64::min)?;
        let at_least = |goal: f64, ratio: f64| verdict(&format!("{goal}x"), ratio >= goal);
        let text = match (self, lead_over(Peer::RedisVolatile)) {
            (RateAndVolatile(goal, volatile_goal), Some(lead)) => {
                let (first, second) = (at_least(goal, ratio), at_least(volatile_goal, lead));
                format!("{first}; {lead:.2}x no persistence, {second}")
            }
            (Rate(goal) | RateAndVolatile(goal, _), _) => at_least(goal, ratio),
            (P99NoWorse, _) => verdict("p99 no worse", ratio >= 1.0),
            (P99UnderOneSync, _) => verdict("p99 under one sync", ours.p99_us() < SLOW_SYNC_US),
        };
        Some((ratio, text))
    }
}

fn measure(options: &Options, peer: Peer, load: Load) -> Result<Sample> {
    let server = Server::start(options, peer, &[])?;
    let (measured, background) = connect(&server, load, options.duration())?;
    let cpu = || Result::Ok([cpu_seconds(server.pid)?, cpu_seconds(std::process::id())?]);
    let cpu_before = cpu()?;
    let (_, tally) = run_during(background, || match load {
        Follow { .. } => run_to_end(measured),
        _ => run_for(measured, options.duration()),
    })?;
    let cpu_after = cpu()?;
    let cpu_us =
        |index: usize| (cpu_after[index] - cpu_before[index]) * 1e6 / tally.messages as f64;
    Ok(Sample([
        tally.per_second(),
        tally.latency_us(0.5),
        tally.latency_us(0.99),
        cpu_us(0),
        cpu_us(1),
        heap_bytes(server.pid)? / MB,
    ]))
}

/// Prepares the data, and returns the connections to measure and those that run beside them.
fn connect(
    server: &Server,
    load: Load,
    duration: Duration,
) -> Result<(Vec<Connection>, Vec<Connection>)> {
    let (port, mut background) = (server.port, Vec::new());
    let measured = match load {
        Pipelined(template, shape) => pipelines(port, template, shape, ENDLESS),
        Cycle(shape) => cycles(port, shape, "payload @100", None),
        Drain => {
            fill(port, ADD, 0..(duration.as_secs_f64() * 1e6) as u64 + 1)?;
            server.call("XGROUP CREATE s g 0")?;
            // Redis rewrites its file after a load this large; that is not part of draining.
            server
                .client()?
                .await_info("persistence", "aof_rewrite_in_progress", "0")?;
            (0..4)
                .map(|index| Connection::open(port, Consumer::new("s", index, 100)))
                .collect()
        }
        Pages => {
            fill(port, ADD, 0..200_000)?;
            (0..4)
                .map(|_| Connection::open(port, Pager::new(100, usize::MAX)))
                .collect()
        }
        Follow {
            readers,
            per_second,
        } => {
            server.call("XGROUP CREATE s g 0 MKSTREAM")?;
            let clients = (0..readers)
                .map(|_| server.client())
                .collect::<Result<Vec<_>>>()?;
            let schedule = Schedule {
                // Leaves time for the readers to block.
                start: Instant::now() + Duration::from_millis(20),
                interval: Duration::from_secs(1) / per_second,
                messages: (duration * per_second).as_secs().try_into()?,
            };
            background.push(Connection::open(port, PacedProducer::new(schedule))?);
            let follow = |client| Connection::new(client, Follower::new(schedule, readers == 1));
            clients.into_iter().map(follow).collect()
        }
        ReadBeside(write) => {
            fill(port, ADD, 0..1000)?;
            background = pipelines(port, write, Shape(1, 1), ENDLESS)?;
            pipelines(port, "XRANGE s - + COUNT 1 => *1", Shape(1, 1), ENDLESS)
        }
    };
    Ok((measured?, background))
}
