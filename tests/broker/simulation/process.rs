//! One life of the broker, with the server's threads replaced by a seeded choice of what runs next.

use std::cell::RefCell;
use std::sync::Arc;

use fastrand::Rng;
use millrace::command::{self, Broker, ClientKey, Flow, Peer, Services};
use millrace::config::Settings;
use millrace::engine::{Engine, EngineOwner};
use millrace::log::{Batch, Error, Position};
use millrace::resp::RequestReader;

use super::model::{KEYS, Model, parse_entries};
use crate::support::{Reply, encode};

/// Runs each argument as a command.
const SCRIPT: &str = "for _, line in ARGV do redis.call(unpack(line:split(' '))) end";
/// What a script that then fails, and so keeps its changes, is answered with.
const SCRIPT_ERROR: &str = "GAVEUP";

/// Every state since the start, and which of them a crash must not go back beyond.
#[derive(Default)]
pub struct History {
    pub states: Vec<Model>,
    /// The last that a reply has shown.
    pub acknowledged: usize,
    /// The last that is promised to survive a power cut.
    pub promised: usize,
}

/// A reply that the client has yet to read.
struct Unread {
    reply: command::Reply,
    /// The earliest state in which it could have been given.
    shows: usize,
    /// For XRANGE, its key.
    range_of: Option<&'static str>,
}

pub struct Process {
    pub broker: Broker,
    pub history: History,
    /// Why the process has ended.
    pub failure: Option<Error>,
    pub is_quiet: bool,
    rng: Rng,
    syncs_always: bool,
    client: ClientKey,
    /// With whether it has been written.
    batch: Option<(Arc<Batch>, bool)>,
    unread: Vec<Unread>,
}

impl Process {
    pub fn new(engine: Engine, mut rng: Rng) -> Self {
        // The seed alone decides what happens, however slow the machine is.
        let settings = Settings {
            script_time_limit: i32::MAX as u64,
            ..Settings::default()
        };
        let services = Services::new(settings).unwrap();
        let mut broker = Broker { engine, services };
        let peer = Peer {
            address: "client".into(),
            local_address: "broker".into(),
            is_local: true,
        };
        let mut process = Self {
            client: broker.connect(peer).unwrap().0,
            broker,
            history: History::default(),
            failure: None,
            is_quiet: false,
            syncs_always: rng.u8(..4) > 0,
            rng,
            batch: None,
            unread: Vec::new(),
        };
        let recovered = Model::observe(|line| process.ask(line));
        process.history.states.push(recovered);
        process
    }

    /// Lets every scheduled message arrive and every old entry go, and checks that each has, once.
    pub fn check_timers(&mut self) {
        let expected = self.history.states[0].scheduled.clone();
        (0..=2 * expected.len()).for_each(|_| self.broker.run_timers());
        let entries = self.ask("XRANGE later - +");
        let values = entries.items().iter().map(|entry| entry[1][1].text());
        assert_eq!(values.collect::<Vec<_>>(), expected);
        if !expected.is_empty() {
            let aged = self.ask("XINFO STREAM aged");
            assert_eq!(aged.field("entries-added").integer(), expected.len() as i64);
            assert_eq!(aged.field("length").integer(), 0);
        }
    }

    /// Runs a command outside the model, and reads the reply as soon as it may leave.
    pub fn ask(&mut self, line: &str) -> Reply {
        let reply = self.run(line);
        while reply.after > self.committed() {
            self.advance_batch();
            assert!(self.failure.is_none(), "{line}: {:?}", self.failure);
        }
        read(reply)
    }

    pub fn act(&mut self) {
        if self.failure.is_some() {
            return;
        }
        match self.rng.u32(..100) {
            _ if self.is_quiet => self.advance_batch(),
            ..36 => self.change(1),
            36..41 => self.change(4),
            41..45 => self.range(),
            45..48 => self.read_replies(),
            48..51 => self.sync_in_background(),
            51 => _ = self.broker.engine.request_checkpoint(),
            52 if self.rng.u8(..4) == 0 => self.broker.run_timers(),
            _ => self.advance_batch(),
        }
    }

    fn committed(&self) -> Position {
        self.broker.engine.log().committed()
    }

    fn run(&mut self, lines: &str) -> command::Reply {
        let (mut requests, mut reply) = (RequestReader::default(), command::Reply::default());
        let lines = format!("{lines}\n");
        let mut rest = lines.as_bytes();
        while !rest.is_empty() {
            let len = std::io::Read::read(&mut rest, requests.room()).unwrap();
            requests.filled(len);
        }
        while self.broker.run(self.client, &mut requests, &mut reply) == Flow::HasMore {}
        reply
    }

    fn run_script(&mut self, lines: &[String]) -> command::Reply {
        let source = match self.rng.u8(..4) {
            0 => format!("{SCRIPT} error('{SCRIPT_ERROR}')"),
            _ => SCRIPT.into(),
        };
        let request = encode(&[&["EVAL".into(), source, "0".into()], lines].concat());
        self.run(str::from_utf8(&request).unwrap())
    }

    /// Makes `count` changes as one unit.
    fn change(&mut self, count: usize) {
        let has_room = self.has_room() && !self.broker.engine.space().is_full;
        self.transact(|model, rng| {
            (0..count)
                .flat_map(|_| model.change(rng, has_room))
                .collect()
        });
    }

    fn has_room(&self) -> bool {
        self.broker.engine.space().free_bytes > 1 << 20
    }

    /// Adds enough entries for a range of them to be rendered from a copy of the stream's runs.
    pub fn add_backlog(&mut self) {
        self.transact(|model, rng| (0..1200).map(|_| model.add(KEYS[4], 0, rng)).collect());
    }

    fn transact(&mut self, make: impl FnOnce(&mut Model, &mut Rng) -> Vec<String>) {
        let mut model = self.history.states.last().unwrap().clone();
        // A script that the log cannot hold is stopped where it is, which the model cannot follow.
        let has_room = self.has_room();
        let reply = match make(&mut model, &mut self.rng).as_slice() {
            lines if has_room && self.rng.u8(..4) == 0 => self.run_script(lines),
            [line] => self.run(line),
            lines => self.run(&format!("MULTI\n{}\nEXEC", lines.join("\n"))),
        };
        let text = String::from_utf8_lossy(&reply.bytes);
        if text.contains("OOM command not allowed") {
            return;
        }
        let is_error = text.starts_with('-') || text.contains("\n-");
        assert!(!is_error || text.contains(SCRIPT_ERROR), "{text}");
        // A change that changes nothing may be answered before the earlier ones are synced.
        if self.history.states.last() != Some(&model) {
            self.unread.push(Unread {
                reply,
                shows: self.history.states.len(),
                range_of: None,
            });
            self.history.states.push(model);
        }
        self.acknowledge();
    }

    fn range(&mut self) {
        let key = self.rng.choice(KEYS).unwrap();
        let states = &self.history.states;
        let entries = states.last().unwrap().entries(key);
        let differs = states.iter().rposition(|old| old.entries(key) != entries);
        let reply = self.run(&format!("XRANGE {key} - +"));
        self.unread.push(Unread {
            reply,
            shows: differs.map_or(0, |index| index + 1),
            range_of: Some(key),
        });
        self.acknowledge();
    }

    /// A reply counts from the moment that it may leave.
    fn acknowledge(&mut self) {
        let committed = self.committed();
        let history = &mut self.history;
        self.unread.retain(|unread| {
            let may_leave = unread.reply.after <= committed;
            if may_leave {
                history.acknowledged = history.acknowledged.max(unread.shows);
            }
            !may_leave || unread.range_of.is_some()
        });
        if self.syncs_always {
            history.promised = history.acknowledged;
        }
    }

    /// Reads some ranges, and leaves others for their segments to be reclaimed under them.
    fn read_replies(&mut self) {
        let (committed, rng) = (self.committed(), &mut self.rng);
        let is_read = |unread: &mut Unread| unread.reply.after <= committed && rng.u8(..3) == 0;
        for unread in self.unread.extract_if(.., is_read) {
            let expected = self.history.states[unread.shows].entries(unread.range_of.unwrap());
            let found = parse_entries(&read(unread.reply));
            assert_eq!(found, expected.cloned().unwrap_or_default());
        }
    }

    fn advance_batch(&mut self) {
        match self.batch.take() {
            None => {
                let batch = self.broker.engine.take_batch(self.syncs_always);
                self.batch = batch.map(|batch| (batch, false));
            }
            Some((batch, false)) => {
                self.failure = batch.write().err();
                self.batch = Some((batch, true));
            }
            Some((batch, true)) => {
                self.broker.engine.finish_batch(batch);
                self.acknowledge();
            }
        }
    }

    fn sync_in_background(&mut self) {
        if let Some(job) = self.broker.engine.log().sync_job() {
            match job.run() {
                Ok(sequence) => self.broker.engine.finish_sync(sequence),
                Err(error) => return self.failure = Some(error),
            }
        }
        self.history.promised = self.history.acknowledged;
        self.broker.engine.mark_synced();
    }
}

fn read(mut reply: command::Reply) -> Reply {
    let mut bytes = Vec::new();
    while !reply.is_rendered() {
        reply.render(&mut bytes);
    }
    Reply::read(&mut bytes.as_slice()).unwrap()
}

/// Lets clients and the committer run whenever maintenance asks for the lock.
pub struct Interleaved(pub RefCell<Process>);

impl EngineOwner for Interleaved {
    fn with_engine<T>(&self, f: impl FnOnce(&mut Engine) -> T) -> T {
        let mut process = self.0.borrow_mut();
        let actions = match process.rng.u8(..16) {
            0 => 30,
            1..5 => 2,
            _ => 0,
        };
        (0..actions).for_each(|_| process.act());
        f(&mut process.broker.engine)
    }
}
