//! SIGKILL at random moments under load, and clean shutdowns: nothing acknowledged is lost.
//!
//! Each worker keeps a ledger of what it was told. Only the one request that a kill cut off may
//! have gone either way, and it must have happened entirely or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use rustix::process::Signal;

use crate::script::TINY_SEGMENTS;
use crate::support::{Client, Reply, Server, wait_until};

const WORKERS: u64 = 3;
const KILLS: usize = 6;

/// Adds numbered entries to the shared stream, alone or three to a transaction.
struct Producer {
    name: String,
    rng: Rng,
    /// The ID of each entry that was acknowledged, in order of number.
    added: Vec<Reply>,
    in_flight: usize,
}

impl Producer {
    fn fields(&self, number: usize) -> [String; 2] {
        let padding = "x".repeat(number * 37 % 300);
        [self.name.clone(), format!("{number}{padding}")]
    }

    fn step(&mut self, client: &mut Client) -> io::Result<()> {
        self.in_flight = if self.rng.u8(..4) == 0 { 3 } else { 1 };
        let numbers = self.added.len()..self.added.len() + self.in_flight;
        let adds = numbers.map(|number| format!("XADD s * {}", self.fields(number).join(" ")));
        let adds: Vec<_> = adds.collect();
        if let [add] = &adds[..] {
            self.added.push(client.try_call(add)?);
        } else {
            client.try_call("MULTI")?;
            for add in &adds {
                client.try_call(add)?;
            }
            self.added
                .extend_from_slice(client.try_call("EXEC")?.items());
        }
        Ok(())
    }

    fn check(&mut self, entries: &[Reply]) {
        let own = entries.iter().filter(|e| e[1][0].text() == self.name);
        let mut ids = Vec::new();
        for (number, entry) in own.enumerate() {
            assert_eq!(entry[1].items(), self.fields(number).map(Reply::bulk));
            ids.push(entry[0].clone());
        }
        assert!(ids.starts_with(&self.added), "{} lost entries", self.name);
        let extra = ids.len() - self.added.len();
        assert!(extra == 0 || extra == self.in_flight, "half a transaction");
        self.added = ids;
    }
}

/// Owner and delivery count, by entry ID.
type Pending = BTreeMap<String, (String, i64)>;

/// Works in the shared group under two names, and passes entries between them.
struct Consumer {
    names: [String; 2],
    rng: Rng,
    pending: Pending,
    acked: BTreeSet<String>,
    in_flight: InFlight,
}

enum InFlight {
    /// A read of new entries by this name.
    Read(String),
    /// A request that leaves these entries pending.
    Change(Pending),
}

impl Consumer {
    fn step(&mut self, client: &mut Client) -> io::Result<()> {
        let name = self.names[self.rng.usize(..2)].clone();
        let mut next = self.pending.clone();
        let request = match (self.rng.u8(..8), self.rng.choice(self.pending.keys())) {
            (0..3, Some(id)) => {
                next.remove(id);
                format!("XACK s g {id}")
            }
            (3, Some(id)) => {
                next.insert(id.clone(), (name.clone(), self.pending[id].1 + 1));
                format!("XCLAIM s g {name} 0 {id}")
            }
            (4, _) => {
                let own = next.values_mut().filter(|(owner, _)| *owner == name);
                own.for_each(|(_, deliveries)| *deliveries += 1);
                format!("XREADGROUP GROUP g {name} STREAMS s 0")
            }
            _ => return self.read(client, name),
        };
        self.in_flight = InFlight::Change(next.clone());
        let reply = client.try_call(&request)?;
        assert!(!reply.is_error(), "{request} gave {reply}");
        self.advance(next);
        Ok(())
    }

    fn read(&mut self, client: &mut Client, name: String) -> io::Result<()> {
        self.in_flight = InFlight::Read(name.clone());
        let request = format!("XREADGROUP GROUP g {name} COUNT 3 BLOCK 5 STREAMS s >");
        let reply = client.try_call(&request)?;
        if !reply.is_null() {
            let ids = reply[0][1].items().iter().map(|e| e[0].text().to_owned());
            self.pending.extend(ids.map(|id| (id, (name.clone(), 1))));
        }
        Ok(())
    }

    fn advance(&mut self, next: Pending) {
        let gone = self.pending.keys().filter(|id| !next.contains_key(*id));
        self.acked.extend(gone.cloned());
        self.pending = next;
    }

    fn check(&mut self, rows: &[Reply]) {
        let found: Pending = (rows.iter())
            .map(|row| {
                (
                    row[0].text().into(),
                    (row[1].text().into(), row[3].integer()),
                )
            })
            .filter(|(_, (owner, _))| self.names.contains(owner))
            .collect();
        let mut expected = self.pending.clone();
        match &self.in_flight {
            InFlight::Change(next) if *next == found => expected = next.clone(),
            InFlight::Change(_) => {}
            InFlight::Read(name) => {
                let new = found.keys().filter(|id| !self.pending.contains_key(*id));
                let new = new.filter(|id| !self.acked.contains(*id)).take(3);
                expected.extend(new.map(|id| (id.clone(), (name.clone(), 1))));
            }
        }
        assert_eq!(found, expected);
        self.advance(found);
    }
}

/// Every entry up to the group's position went to exactly one consumer, and no later one did.
fn check_deliveries(consumers: &[Consumer], entries: &[Reply]) {
    let delivered = consumers
        .iter()
        .flat_map(|c| c.pending.keys().chain(&c.acked));
    let mut delivered: Vec<_> = delivered.map(String::as_str).collect();
    let mut expected: Vec<_> = entries.iter().map(|entry| entry[0].text()).collect();
    delivered.sort_unstable();
    expected.sort_unstable();
    assert_eq!(delivered, expected);
}

/// Producers and consumers on the stream `s`, which they begin afresh.
pub struct Workers {
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
}

impl Workers {
    pub fn new(client: &mut Client, rng: &mut Rng) -> Self {
        client.run("DEL s");
        client.run("XGROUP CREATE s g $ MKSTREAM");
        let (mut producers, mut consumers) = (Vec::new(), Vec::new());
        for worker in 0..WORKERS {
            producers.push(Producer {
                name: format!("producer{worker}"),
                rng: rng.fork(),
                added: Vec::new(),
                in_flight: 0,
            });
            consumers.push(Consumer {
                names: ["a", "b"].map(|suffix| format!("consumer{worker}{suffix}")),
                rng: rng.fork(),
                pending: Pending::new(),
                acked: BTreeSet::new(),
                in_flight: InFlight::Change(Pending::new()),
            });
        }
        Self {
            producers,
            consumers,
        }
    }

    /// One producer and one consumer take a step.
    pub fn step(&mut self, client: &mut Client, turn: u64) -> io::Result<()> {
        let worker = (turn % WORKERS) as usize;
        self.producers[worker].step(client)?;
        self.consumers[worker].step(client)
    }

    fn work_until_killed(&mut self, server: &mut Server, steps: usize) {
        let done = &AtomicUsize::new(0);
        let work = |mut client: Client, step: &mut dyn FnMut(&mut Client) -> io::Result<()>| {
            while step(&mut client).is_ok() {
                done.fetch_add(1, Relaxed);
            }
        };
        thread::scope(|scope| {
            for (producer, consumer) in self.producers.iter_mut().zip(&mut self.consumers) {
                let (first, second) = (server.client(), server.client());
                scope.spawn(move || work(first, &mut |client| producer.step(client)));
                scope.spawn(move || work(second, &mut |client| consumer.step(client)));
            }
            wait_until("the work is done", || done.load(Relaxed) >= steps);
            server.kill();
        });
    }

    pub fn check(&mut self, client: &mut Client) {
        let entries = client.run("XRANGE s - +");
        (self.producers.iter_mut()).for_each(|p| p.check(entries.items()));
        let rows = client.run("XPENDING s g - + 1000000");
        (self.consumers.iter_mut()).for_each(|c| c.check(rows.items()));
        let groups = client.run("XINFO GROUPS s");
        let position = groups[0].field("last-delivered-id").text();
        let delivered = client.run(&format!("XRANGE s - {position}"));
        check_deliveries(&self.consumers, delivered.items());
    }
}

fn survives_kills(appendfsync: &str) {
    for (seed, segments) in [&[], TINY_SEGMENTS].into_iter().enumerate() {
        let mut server = Server::start_with(&[&["--appendfsync", appendfsync], segments].concat());
        let mut rng = Rng::with_seed(seed as u64);
        let mut workers = Workers::new(&mut server.client(), &mut rng);
        for _ in 0..KILLS {
            workers.work_until_killed(&mut server, rng.usize(20..600));
            server.restart();
            workers.check(&mut server.client());
        }
    }
}

#[test]
fn acknowledged_work_survives_kills_with_appendfsync_always() {
    survives_kills("always");
}

#[test]
fn acknowledged_work_survives_kills_with_appendfsync_everysec() {
    survives_kills("everysec");
}

#[test]
fn acknowledged_work_survives_kills_with_appendfsync_no() {
    survives_kills("no");
}

/// Segments end, and so begin the next checkpoint, while a compaction is still copying.
#[test]
fn entries_survive_compactions_that_overlap_writes() {
    let mut server = Server::start_with(TINY_SEGMENTS);
    let mut client = server.client();
    let padding = "x".repeat(1000);
    let mut added = 0;
    wait_until("many compactions are done", || {
        for _ in 0..20 {
            client.pipeline([
                "XADD slow * f v".into(),
                format!("XADD fast MAXLEN 1 * f {padding}"),
            ]);
            added += 1;
        }
        client.info("compactions").parse::<u64>().unwrap() >= 20
    });
    assert_eq!(client.run("XRANGE slow - +").items().len(), added);
    server.restart();
    assert_eq!(server.client().run("XRANGE slow - +").items().len(), added);
}

#[test]
fn generated_ids_never_go_back() {
    let mut server = Server::start();
    let mut client = server.client();
    client.run("XADD s 9000000000000-5 f v");
    client.run("XTRIM s MAXLEN 0");
    server.restart();
    assert_eq!(server.client().call("XADD s * f v"), r#""9000000000000-6""#);
}

#[test]
fn signals_and_shutdown_stop_the_server_cleanly() {
    let stops: [fn(&Server); 3] = [
        |server| server.signal(Signal::TERM),
        |server| server.signal(Signal::INT),
        |server| assert!(server.client().try_call("SHUTDOWN").is_err()),
    ];
    let mut server = Server::start_with(&["--appendfsync", "no"]);
    for (stop, length) in stops.into_iter().zip(1..) {
        let (mut idle, mut blocked) = (server.client(), server.client());
        idle.run("XADD s * f v");
        blocked.send("XREAD BLOCK 0 STREAMS s $");
        wait_until("the reader blocks", || idle.info("blocked_clients") == "1");
        stop(&server);
        assert!(server.wait().success());
        assert!(idle.is_closed());
        server.restart();
        assert_eq!(server.client().run("XLEN s").integer(), length);
    }
}
