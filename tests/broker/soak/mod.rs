//! Mixed load with kills, for as long as `SOAK_ROUNDS` says: nothing acknowledged is lost, and
//! nothing that the process holds grows.
//!
//! A round is a fixed amount of work, paced to take half a second or more.

mod load;

use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;

use crate::kill::Workers;
use crate::support::{Client, Server, wait_until};
use load::Load;

const STEPS_PER_ROUND: u32 = 25;
const STEP_TIME: Duration = Duration::from_millis(20);
/// The per cent of the rounds that each process gets, though at least one. The long lives are
/// where a leak would show.
const LIVES: [usize; 12] = [6, 1, 1, 25, 1, 1, 1, 1, 60, 1, 1, 1];
/// Fewer rounds than this say nothing about a trend.
const TREND_ROUNDS: usize = 480;

struct Gauge {
    name: &'static str,
    read: fn(&Server, &mut Client) -> u64,
    /// No sample may be higher.
    ceiling: u64,
    /// How much its median may rise from the second quarter of a life to the last.
    drift: u64,
}

const GAUGES: [Gauge; 4] = [
    Gauge {
        name: "heap KB",
        read: |_, client| count(client, "used_memory") >> 10,
        ceiling: 128 << 10,
        drift: 2 << 10,
    },
    Gauge {
        name: "disk KB",
        read: |server, _| disk_bytes(server) >> 10,
        ceiling: 64 << 10,
        drift: 2 << 10,
    },
    Gauge {
        name: "descriptors",
        read: |server, _| fs::read_dir(about(server, "fd")).unwrap().count() as u64,
        ceiling: 64,
        drift: 1,
    },
    // A segment that is deleted keeps its space for as long as it is mapped.
    Gauge {
        name: "mappings",
        read: |server, _| {
            let maps = fs::read_to_string(about(server, "maps")).unwrap();
            maps.lines().count() as u64
        },
        ceiling: 1000,
        drift: 10,
    },
];

type Sample = [u64; GAUGES.len()];

#[test]
#[ignore = "needs /proc, and ten seconds or more"]
fn heap_disk_and_descriptors_stay_flat_under_mixed_load_with_kills() {
    let rounds = env::var("SOAK_ROUNDS").map_or(0, |rounds| rounds.parse().unwrap());
    let mut server = Server::start_with(&["--segment-size", "512kb"]);
    let mut rng = Rng::with_seed(0);
    let mut load = Load::new(&mut server.client());
    for share in LIVES {
        let mut client = server.client();
        let samples: Vec<_> = (0..(rounds * share / 100).max(1))
            .map(|_| {
                run_round(&server, &mut client, &mut load, &mut rng);
                sample(&server, &mut client)
            })
            .collect();
        judge(&samples, &mut client);

        let mut workers = Workers::new(&mut client, &mut rng);
        let port = server.port();
        thread::scope(|scope| {
            scope.spawn(|| while load.step(port, &mut client, &mut workers).is_ok() {});
            sleep(Duration::from_micros(rng.u64(..200_000)));
            server.kill();
        });
        load.dismiss_visitors();
        server.restart();
        let mut client = server.client();
        workers.check(&mut client);
        load.check(&mut client);
    }
}

fn run_round(server: &Server, client: &mut Client, load: &mut Load, rng: &mut Rng) {
    let mut workers = Workers::new(client, rng);
    for _ in 0..STEPS_PER_ROUND {
        let began = Instant::now();
        load.step(server.port(), client, &mut workers).unwrap();
        sleep(STEP_TIME.saturating_sub(began.elapsed()));
    }
    workers.check(client);
    load.dismiss_visitors();
}

fn sample(server: &Server, client: &mut Client) -> Sample {
    wait_until("the visitors have gone", || {
        count(client, "connected_clients") == 1
    });
    GAUGES.map(|gauge| {
        let value = (gauge.read)(server, client);
        assert!(value <= gauge.ceiling, "{}: {value}", gauge.name);
        value
    })
}

fn judge(samples: &[Sample], client: &mut Client) {
    let [commands, checkpoints, compactions] =
        ["total_commands_processed", "checkpoints", "compactions"].map(|it| count(client, it));
    println!(
        "{} rounds, {commands} commands, {checkpoints} checkpoints, {compactions} compactions",
        samples.len()
    );
    if samples.len() < TREND_ROUNDS {
        return;
    }
    assert!(compactions > 0);
    for (index, gauge) in GAUGES.iter().enumerate() {
        let quarters = samples.chunks_exact(samples.len() / 4).map(|quarter| {
            let mut values: Vec<_> = quarter.iter().map(|sample| sample[index]).collect();
            *values.select_nth_unstable(quarter.len() / 2).1
        });
        let medians: Vec<_> = quarters.collect();
        println!("  {}, the median of each quarter: {medians:?}", gauge.name);
        assert!(
            medians[3] <= medians[1] + gauge.drift,
            "{} grew",
            gauge.name
        );
    }
}

fn count(client: &mut Client, field: &str) -> u64 {
    client.info(field).parse().unwrap()
}

fn about(server: &Server, topic: &str) -> String {
    format!("/proc/{}/{topic}", server.pid())
}

/// Files come and go meanwhile.
fn disk_bytes(server: &Server) -> u64 {
    let files = fs::read_dir(server.dir()).unwrap();
    let sizes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
    sizes.sum()
}
