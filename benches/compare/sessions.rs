//! The producers, consumers and readers that the load generator plays.
//!
//! Consumer groups are all named `g`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;
use crate::client::Client;
use crate::load::{Connection, Session, Tally, run_to_end};
use crate::template::Template;
use crate::wire::{Reply, put_bulk, put_command, put_header};

/// Adds one message of the usual size to the stream `s`.
pub const ADD: &str = "XADD s * payload @100 => $";
pub const ENDLESS: Range<u64> = 1..u64::MAX;

/// Connections x pipeline depth.
#[derive(Clone, Copy)]
pub struct Shape(pub usize, pub usize);

/// Sends a template once for each number, in order.
pub fn fill(port: u16, template: &str, numbers: Range<u64>) -> Result {
    let depth = (numbers.end - numbers.start).min(1000) as usize;
    run_to_end(pipelines(port, template, Shape(1, depth), numbers)?).map(drop)
}

/// Connections that share out the numbers, and send the template for each.
pub fn pipelines(
    port: u16,
    template: &str,
    shape: Shape,
    numbers: Range<u64>,
) -> Result<Vec<Connection>> {
    Pipeline::several(template, shape, numbers)
        .map(|session| Connection::open(port, session))
        .collect()
}

/// Connections that each add `depth` entries to a stream of their own, read them and acknowledge
/// them. `prepare` is a further set-up command; in it, `#` is the stream's number.
pub fn cycles(
    port: u16,
    shape: Shape,
    fields: &str,
    prepare: Option<&str>,
) -> Result<Vec<Connection>> {
    let Shape(connections, depth) = shape;
    for command in ["XGROUP CREATE s# g 0 MKSTREAM"].into_iter().chain(prepare) {
        fill(port, command, 0..connections as u64)?;
    }
    let open = |index| {
        let add = format!("XADD s{index} * {fields} => $");
        let cycle = Cycle {
            producer: Pipeline::new(&add, depth, Arc::default(), u64::MAX),
            consumer: Consumer::new(&format!("s{index}"), 0, depth),
            adds: Vec::new(),
            step: 0,
        };
        Connection::open(port, cycle)
    };
    (0..connections).map(open).collect()
}

/// Pipelines a template, `depth` messages at a time.
pub struct Pipeline {
    /// One for each place in the batch, so that payloads differ.
    templates: Vec<Template>,
    next_number: Arc<AtomicU64>,
    end: u64,
    rendered: usize,
    command: usize,
}

impl Pipeline {
    pub fn several(
        template: &str,
        shape: Shape,
        numbers: Range<u64>,
    ) -> impl Iterator<Item = Self> {
        let next_number = Arc::new(AtomicU64::new(numbers.start));
        (0..shape.0).map(move |_| Self::new(template, shape.1, next_number.clone(), numbers.end))
    }

    fn new(template: &str, depth: usize, next_number: Arc<AtomicU64>, end: u64) -> Self {
        let templates = (0..depth).map(|_| Template::new(template)).collect();
        Self {
            templates,
            next_number,
            end,
            rendered: 0,
            command: 0,
        }
    }
}

impl Session for Pipeline {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        let depth = self.templates.len() as u64;
        let first = self.next_number.fetch_add(depth, Ordering::Relaxed);
        let count = self.end.saturating_sub(first).min(depth) as usize;
        if count != self.rendered || !self.templates[0].is_constant() {
            request.clear();
            for (number, template) in (first..).zip(&self.templates[..count]) {
                template.render(number, request);
            }
            self.rendered = count;
        }
        count * self.templates[0].expected.len()
    }

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result {
        let expected = &self.templates[0].expected;
        reply.expect(&expected[self.command])?;
        self.command += 1;
        if self.command == expected.len() {
            self.command = 0;
            tally.messages += 1;
        }
        Ok(())
    }
}

/// Reads from a group and acknowledges what came, until nothing is left.
pub struct Consumer {
    key: String,
    read: Vec<u8>,
    ack: Vec<u8>,
    unacked: usize,
    drained: bool,
}

impl Consumer {
    pub fn new(key: &str, index: usize, count: usize) -> Self {
        let mut read = Vec::new();
        put_command(
            &mut read,
            &format!("XREADGROUP GROUP g c{index} COUNT {count} STREAMS {key} >"),
        );
        Self {
            key: key.into(),
            read,
            ack: Vec::new(),
            unacked: 0,
            drained: false,
        }
    }
}

impl Session for Consumer {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        request.clone_from(if self.unacked > 0 {
            &self.ack
        } else {
            &self.read
        });
        usize::from(!self.drained)
    }

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result {
        if self.unacked > 0 {
            let count = std::mem::take(&mut self.unacked);
            tally.messages += count as u64;
            self.ack.clear();
            put_header(&mut self.ack, b':', count);
            return reply.expect(&self.ack);
        }
        let ids = reply.labels().skip(1);
        (self.unacked, self.drained) = (ids.len(), ids.len() == 0);
        self.ack.clear();
        put_header(&mut self.ack, b'*', 3 + ids.len());
        for word in [b"XACK", self.key.as_bytes(), b"g"].into_iter().chain(ids) {
            put_bulk(&mut self.ack, &[word]);
        }
        Ok(())
    }
}

struct Cycle {
    producer: Pipeline,
    consumer: Consumer,
    adds: Vec<u8>,
    /// 1 while adding, 2 while reading, 3 while acknowledging.
    step: u8,
}

impl Session for Cycle {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        self.step = self.step % 3 + 1;
        if self.step <= 2 {
            // The producer reuses its last request, so keep that aside between its turns.
            std::mem::swap(request, &mut self.adds);
        }
        match self.step {
            1 => self.producer.next(request),
            _ => self.consumer.next(request),
        }
    }

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result {
        match self.step {
            1 => reply.expect(b"$"),
            2 if reply.labels().len() != 1 + self.producer.rendered => {
                Err("a read did not return the entries just added".into())
            }
            _ => self.consumer.check(reply, tally),
        }
    }
}

/// Pages through the stream `s` with XRANGE.
pub struct Pager {
    page: usize,
    cursor: String,
    passes_left: usize,
}

impl Pager {
    pub fn new(page: usize, passes: usize) -> Self {
        Self {
            page,
            cursor: "-".into(),
            passes_left: passes,
        }
    }
}

impl Session for Pager {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        request.clear();
        put_command(
            request,
            &format!("XRANGE s {} + COUNT {}", self.cursor, self.page),
        );
        self.passes_left.min(1)
    }

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result {
        reply.expect(b"*")?;
        tally.messages += reply.labels().len() as u64;
        match reply.labels().nth(self.page - 1) {
            Some(last) => self.cursor = format!("({}", str::from_utf8(last)?),
            None => (self.cursor, self.passes_left) = ("-".into(), self.passes_left - 1),
        }
        Ok(())
    }
}

/// When each message of a fixed-rate run is due. Message `n` has the ID `n-1`.
///
/// Latency counts from the due time, so a server that holds up the producer is charged for it.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Instant,
    pub interval: Duration,
    pub messages: u32,
}

impl Schedule {
    fn due(&self, number: u32) -> Instant {
        self.start + self.interval * number
    }
}

/// Adds to `s` on a schedule. It sleeps, so it needs a thread to itself.
pub struct PacedProducer {
    schedule: Schedule,
    template: Template,
    sent: u32,
}

impl PacedProducer {
    pub fn new(schedule: Schedule) -> Self {
        let template = Template::new("XADD s #-1 payload @100");
        Self {
            schedule,
            template,
            sent: 0,
        }
    }
}

impl Session for PacedProducer {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        sleep(
            self.schedule
                .due(self.sent)
                .saturating_duration_since(Instant::now()),
        );
        let (now, first) = (Instant::now(), self.sent);
        request.clear();
        while self.sent < self.schedule.messages && self.schedule.due(self.sent) <= now {
            self.template.render(self.sent.into(), request);
            self.sent += 1;
        }
        (self.sent - first) as usize
    }

    fn check(&mut self, reply: &Reply, _: &mut Tally) -> Result {
        reply.expect(b"$")
    }
}

/// Blocks on `s` until it has seen every scheduled message, in order.
pub struct Follower {
    schedule: Schedule,
    in_group: bool,
    seen: u32,
}

impl Follower {
    pub fn new(schedule: Schedule, in_group: bool) -> Self {
        Self {
            schedule,
            in_group,
            seen: 0,
        }
    }
}

impl Session for Follower {
    fn next(&mut self, request: &mut Vec<u8>) -> usize {
        request.clear();
        match self.in_group {
            true => put_command(request, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >"),
            false => put_command(request, &format!("XREAD BLOCK 0 STREAMS s {}-0", self.seen)),
        }
        usize::from(self.seen < self.schedule.messages)
    }

    fn check(&mut self, reply: &Reply, tally: &mut Tally) -> Result {
        reply.expect(b"*1\r\n")?;
        let (now, mut digits) = (Instant::now(), itoa::Buffer::new());
        for id in reply.labels().skip(1) {
            if id.strip_suffix(b"-1") != Some(digits.format(self.seen).as_bytes()) {
                return Err(format!("expected {}-1, got {}", self.seen, id.escape_ascii()).into());
            }
            tally.record_delivery(now - self.schedule.due(self.seen));
            tally.messages += 1;
            self.seen += 1;
        }
        Ok(())
    }
}

/// Says nothing, and waits for replies to what its client has already asked.
pub struct Listener(usize);

impl Listener {
    pub fn expecting(client: Client, replies: usize) -> Result<Connection> {
        Connection::new(client, Self(replies))
    }
}

impl Session for Listener {
    fn next(&mut self, _: &mut Vec<u8>) -> usize {
        std::mem::take(&mut self.0)
    }

    fn check(&mut self, reply: &Reply, _: &mut Tally) -> Result {
        reply.expect(b"*")
    }
}
