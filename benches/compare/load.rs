//! The load generator: one thread drives many connections, each in a closed loop.
//!
//! Every reply goes to its session to be checked. A run ends only when no reply is owed, so that
//! it leaves no work behind for the next one.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::Result;
use crate::client::{Client, PATIENCE};
use crate::wire::{Inbox, Reply};

/// What one connection says, and what it must hear.
pub trait Session: Send {
    /// Replaces `request`, which still holds the last one, and returns how many replies it is
    /// owed. Zero ends the session.
    fn next(&mut self, request: &mut Vec<u8>) -> usize;

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result;
}

pub struct Tally {
    pub messages: u64,
    pub elapsed: Duration,
    round_trips_ns: Histogram<u64>,
    deliveries_ns: Histogram<u64>,
}

impl Tally {
    pub fn per_second(&self) -> f64 {
        self.messages as f64 / self.elapsed.as_secs_f64()
    }

    pub fn record_delivery(&mut self, latency: Duration) {
        self.deliveries_ns
            .saturating_record(latency.as_nanos() as u64);
    }

    /// From producer to consumer where that was recorded, otherwise of a round trip.
    pub fn latency_us(&self, quantile: f64) -> f64 {
        let histogram = match self.deliveries_ns.is_empty() {
            true => &self.round_trips_ns,
            false => &self.deliveries_ns,
        };
        histogram.value_at_quantile(quantile) as f64 / 1e3
    }
}

pub struct Connection {
    socket: TcpStream,
    session: Box<dyn Session>,
    inbox: Inbox,
    request: Vec<u8>,
    written: usize,
    replies_owed: usize,
    sent_at: Instant,
}

impl Connection {
    pub fn new(client: Client, session: impl Session + 'static) -> Result<Self> {
        client.socket.set_nonblocking(true)?;
        Ok(Self {
            socket: TcpStream::from_std(client.socket),
            session: Box::new(session),
            inbox: Inbox::default(),
            request: Vec::new(),
            written: 0,
            replies_owed: 0,
            sent_at: Instant::now(),
        })
    }

    pub fn open(port: u16, session: impl Session + 'static) -> Result<Self> {
        Self::new(Client::connect(port)?, session)
    }

    fn begin(&mut self, now: Instant) -> Result {
        self.replies_owed = self.session.next(&mut self.request);
        (self.written, self.sent_at) = (0, now);
        self.flush()
    }

    fn flush(&mut self) -> Result {
        while self.replies_owed > 0 && self.written < self.request.len() {
            match self.socket.write(&self.request[self.written..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                count => self.written += count?,
            }
        }
        Ok(())
    }

    fn receive(&mut self, tally: &mut Tally) -> Result {
        let mut more = true;
        while more && self.replies_owed > 0 {
            match self.inbox.fill(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                filled => more = filled?,
            }
            while let Some(reply) = self.inbox.take()? {
                self.replies_owed = self.replies_owed.checked_sub(1).ok_or("a reply too many")?;
                self.session.check(&reply, tally)?;
            }
        }
        Ok(())
    }
}

/// Runs until every session has ended or `limit` has passed.
pub fn run_for(connections: Vec<Connection>, limit: Duration) -> Result<Tally> {
    run(connections, |elapsed| elapsed >= limit)
}

pub fn run_to_end(connections: Vec<Connection>) -> Result<Tally> {
    run(connections, |_| false)
}

/// Runs the connections on a second thread for as long as `work` takes.
pub fn run_during<T>(
    connections: Vec<Connection>,
    work: impl FnOnce() -> Result<T>,
) -> Result<(Tally, T)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let load = scope.spawn(|| run(connections, |_| done.load(Ordering::Relaxed)));
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        let tally = load.join().map_err(|_| "the load generator panicked")??;
        Ok((tally, outcome?))
    })
}

fn run(mut connections: Vec<Connection>, stop: impl Fn(Duration) -> bool) -> Result<Tally> {
    let histogram = || Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3);
    let mut tally = Tally {
        messages: 0,
        elapsed: Duration::ZERO,
        round_trips_ns: histogram()?,
        deliveries_ns: histogram()?,
    };
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    for (index, connection) in connections.iter_mut().enumerate() {
        let interest = Interest::READABLE | Interest::WRITABLE;
        poll.registry()
            .register(&mut connection.socket, Token(index), interest)?;
    }
    let (start, mut live) = (Instant::now(), 0);
    for connection in &mut connections {
        connection.begin(Instant::now())?;
        live += usize::from(connection.replies_owed > 0);
    }
    while live > 0 {
        match poll.poll(&mut events, Some(PATIENCE)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        if events.is_empty() {
            return Err("the server stopped replying".into());
        }
        for event in &events {
            let connection = &mut connections[event.token().0];
            if connection.replies_owed == 0 {
                continue;
            }
            connection.flush()?;
            if event.is_readable() {
                connection.receive(&mut tally)?;
            }
            if connection.replies_owed == 0 {
                let now = Instant::now();
                let round_trip = now - connection.sent_at;
                tally
                    .round_trips_ns
                    .saturating_record(round_trip.as_nanos() as u64);
                if !stop(now - start) {
                    connection.begin(now)?;
                }
                live -= usize::from(connection.replies_owed == 0);
            }
        }
    }
    tally.elapsed = start.elapsed();
    Ok(tally)
}
