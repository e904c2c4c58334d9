//! A broker without its server: the caller decides when it commits, keeps time and does chores.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::Waker;

use millrace::command::{self, Broker, ClientKey, Flow, Mailbox, Peer, Services};
use millrace::config::Settings;
use millrace::engine::{self, Engine, EngineOwner, Maintenance};
use millrace::log::Error;
use millrace::resp::{RequestReader, write_bulk, write_header};

use crate::disk::SimulatedDisk;
use crate::reply::Reply;

const SEGMENT_BYTES: u64 = 4096;
/// No input is large enough to earn a longer reply, or more rounds of chores.
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ROUNDS: usize = 100;

pub struct Node {
    pub broker: Broker,
    maintenance: Maintenance,
}

pub struct Connection {
    pub key: ClientKey,
    mailbox: Arc<Mailbox>,
    requests: RequestReader,
    /// False while it is blocked, and once it is closed.
    pub is_ready: bool,
}

pub fn empty_disk() -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    disk.machine().capacity = 1 << 30;
    disk
}

impl Node {
    pub fn open(disk: &SimulatedDisk) -> Result<Self, Error> {
        let (engine, maintenance) = engine::open(Arc::new(disk.clone()), SEGMENT_BYTES)?;
        let services = Services::new(Settings::default()).unwrap();
        Ok(Self {
            broker: Broker { engine, services },
            maintenance,
        })
    }

    pub fn connect(&mut self) -> Connection {
        let peer = Peer {
            address: "client".into(),
            local_address: "broker".into(),
            is_local: true,
        };
        let (key, mailbox) = self.broker.connect(peer).unwrap();
        Connection {
            key,
            mailbox,
            requests: RequestReader::default(),
            is_ready: true,
        }
    }

    /// The reply can be rendered after the next commit.
    pub fn send(&mut self, from: &mut Connection, words: &[impl AsRef<[u8]>]) -> command::Reply {
        crate::trace(|| {
            let shown: Vec<_> = words.iter().map(Reply::bulk).collect();
            format!("{:?} {shown:?}", from.key)
        });
        let mut bytes = Vec::new();
        write_header(&mut bytes, b'*', words.len());
        (words.iter()).for_each(|word| write_bulk(&mut bytes, word.as_ref()));
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let len = std::io::Read::read(&mut rest, from.requests.room()).unwrap();
            from.requests.filled(len);
        }
        let mut reply = command::Reply::default();
        loop {
            let flow = self.broker.run(from.key, &mut from.requests, &mut reply);
            if flow != Flow::HasMore {
                from.is_ready = flow == Flow::NeedsInput;
                return reply;
            }
        }
    }

    /// Runs words that are separated by spaces, and returns the bytes of the reply.
    pub fn ask(&mut self, from: &mut Connection, line: &str) -> Vec<u8> {
        let reply = self.send(from, &line.split(' ').collect::<Vec<_>>());
        self.commit();
        self.render(reply)
    }

    pub fn render(&self, mut reply: command::Reply) -> Vec<u8> {
        assert!(reply.after <= self.broker.engine.log().committed());
        let mut bytes = Vec::new();
        while !reply.is_rendered() {
            reply.render(&mut bytes);
            assert!(bytes.len() < MAX_REPLY_BYTES, "a reply has no end");
        }
        bytes
    }

    pub fn commit(&mut self) {
        commit(&mut self.broker.engine);
        self.broker.serve_woken();
    }

    /// Does all that is due by now.
    pub fn run_timers(&mut self) {
        crate::trace(|| "timers".into());
        let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        for _ in 0..100 * MAX_ROUNDS {
            if self.broker.next_timer_ms().is_none_or(|due| due > now_ms) {
                return;
            }
            self.broker.run_timers();
        }
        // Timers that stay due would keep the server busy until the clock saves it.
        panic!("the timers never rest");
    }

    pub fn do_chores(&mut self) -> Result<(), Error> {
        crate::trace(|| "chores".into());
        for _ in 0..MAX_ROUNDS {
            let engine = &mut self.broker.engine;
            self.maintenance.step(&Committing(RefCell::new(engine)))?;
            self.commit();
            if !self.broker.engine.has_chores() {
                return Ok(());
            }
        }
        panic!("maintenance never rests");
    }

    pub fn checkpoint(&mut self) -> Result<(), Error> {
        crate::trace(|| "checkpoint".into());
        self.broker.engine.request_checkpoint();
        self.do_chores()
    }
}

impl Connection {
    /// The answer to a blocked command, and what was pushed.
    pub fn collect(&mut self) -> Vec<command::Reply> {
        let mail = self.mailbox.collect(Waker::noop());
        self.is_ready = (self.is_ready || mail.is_unblocked) && !mail.is_dismissed;
        mail.replies.into_iter().chain(mail.pushes).collect()
    }
}

fn commit(engine: &mut Engine) {
    while let Some(batch) = engine.take_batch(true) {
        batch.write().unwrap();
        engine.finish_batch(batch);
    }
}

struct Committing<'a>(RefCell<&'a mut Engine>);

impl EngineOwner for Committing<'_> {
    fn with_engine<T>(&self, f: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.0.borrow_mut();
        commit(&mut engine);
        f(&mut engine)
    }
}

/// Panics unless the bytes are whole, well-formed replies.
pub fn parse(mut bytes: &[u8]) -> Vec<Reply> {
    let mut replies = Vec::new();
    while !bytes.is_empty() {
        replies.push(Reply::read(&mut bytes).expect("a whole reply"));
    }
    replies
}
