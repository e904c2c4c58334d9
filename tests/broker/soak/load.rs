//! The soak's load. What is live stays the same size, while the names of keys, consumers,
//! producers and channels never come again, so whatever is kept for a name shows as growth.

use std::collections::VecDeque;
use std::io::{self, Write};

use crate::kill::Workers;
use crate::support::{Client, Reply, encode, split};

/// The archive is slow, so its entries outlive their segments and are compacted, again and again.
const ARCHIVE_LEN: u64 = 3000;
const VISITORS: usize = 8;

const SET_UP: &str = "
    XGROUP CREATE events g $ MKSTREAM
    XGROUP CREATE jobs g $ MKSTREAM
    XCFGSET jobs IDMP-DURATION 2
    XPOLICY SET jobs RETAIN UNACKED
    XPOLICY SET jobs GROUP g ORDER-BY k ACK-TIMEOUT 100 MAX-DELIVERIES 2 DEAD-LETTER dead CONSUMER-TTL 1s
    XADD dead * f v
    XPOLICY SET dead MAX-AGE 3s
    XADD bounded * f v
    XPOLICY SET bounded MAX-BYTES 200kb ON-FULL DROP-OLDEST";

/// `@` is the step's number, `%` is its last two digits, and `&` is a kilobyte.
const STEP: &str = r#"
    XADD events MAXLEN ~ 1200 @-1 f &
    XADD events @-2 f &
    XADD events @-3 f &
    XADD events @-4 f &
    XREADGROUP GROUP g reader@ STREAMS events >
    XACK events g @-1
    XCLAIM events g claimer 0 @-2 @-3
    XACKDEL events g IDS 1 @-2
    XNACK events g FAIL IDS 1 @-3
    XAUTOCLAIM events g reader@ 0 0 COUNT 5 JUSTID
    XDEL events @-4
    XGROUP DELCONSUMER events g reader@
    XADD bounded * f &
    XREVRANGE bounded + - COUNT 5
    XADD jobs IDMP producer@ 1 * k %
    XADD jobs IDMP producer@ 1 * k %
    XSCHEDULE jobs AFTER 300 k @
    XREADGROUP GROUP g quitter@ COUNT 1 STREAMS jobs >
    EVAL "local read = redis.call('XREADGROUP', 'GROUP', 'g', ARGV[1], 'STREAMS', KEYS[1], '>') for _, entry in read and read[1][2] or {} do redis.call('XACK', KEYS[1], 'g', entry[1]) end return %" 1 jobs worker@
    MULTI
    XADD draft:@ * f &
    XGROUP CREATE draft:@ g@ 0
    XREADGROUP GROUP g@ c STREAMS draft:@ >
    XSCHEDULE draft:@ AFTER 1d f v
    RENAME draft:@ brief:@
    PEXPIRE brief:@ 2000
    HSET hash:@ a 1 b &
    PEXPIRE hash:@ 1500
    RPUSH list a@ b@
    LPOP list 2
    EXEC
    SET string:@ & PX 1000
    INCR counter:%
    HSET hash % @
    ZADD zset @ member@
    ZREMRANGEBYSCORE zset -inf (@
    SET doomed:% &
    DEL doomed:%
    PUBLISH news:@ &
    SCAN 0 COUNT 20"#;

/// What a client sends before it goes, some steps later, without reading the answer.
const VISITS: [&str; 9] = [
    "XREAD BLOCK 0 STREAMS events $",
    "XREAD BLOCK 0 STREAMS never:@ $",
    "XREADGROUP GROUP g visitor@ COUNT 1 BLOCK 50 STREAMS jobs >",
    "BLPOP never:@ 0",
    "SUBSCRIBE channel:@\nPSUBSCRIBE news:* pattern:@*",
    "WATCH watched:@ events\nMULTI\nSET never:@ &",
    "XRANGE archive - +",
    "HELLO 3 SETNAME visitor@\nXINFO STREAM jobs FULL",
    "NO-SUCH-COMMAND-@",
];

#[derive(Default)]
pub struct Load {
    steps: u64,
    /// How many entries the archive is known to have been given.
    archived: u64,
    visitors: VecDeque<Client>,
}

impl Load {
    pub fn new(client: &mut Client) -> Self {
        SET_UP.trim().lines().for_each(|line| _ = client.run(line));
        client.run(&add_to_archive(1));
        Self {
            archived: 1,
            ..Self::default()
        }
    }

    pub fn step(
        &mut self,
        port: u16,
        client: &mut Client,
        workers: &mut Workers,
    ) -> io::Result<()> {
        self.steps += 1;
        let visitor = Client::connect(port)?;
        let visit = self.requests(VISITS[self.steps as usize % VISITS.len()]);
        visitor.socket().write_all(&visit.concat())?;
        self.visitors.push_front(visitor);
        self.visitors.truncate(VISITORS);

        let requests = self.requests(STEP);
        for reply in client.exchange(&requests.concat(), requests.len())? {
            assert!(!has_error(&reply), "step {}: {reply}", self.steps);
        }
        workers.step(client, self.steps)?;
        let reply = client.try_call(&add_to_archive(self.archived + 1))?;
        assert!(!reply.is_error(), "{reply}");
        self.archived += 1;
        Ok(())
    }

    fn requests(&self, lines: &str) -> Vec<Vec<u8>> {
        let lines = lines.replace('@', &self.steps.to_string());
        let lines = lines.replace('%', &(self.steps % 100).to_string());
        let lines = lines.replace('&', &"x".repeat(1024));
        let lines = lines.trim().lines();
        lines.map(|line| encode(&split(line))).collect()
    }

    pub fn dismiss_visitors(&mut self) {
        self.visitors.clear();
    }

    /// After a kill, which may have cut off the reply to one more entry.
    pub fn check(&mut self, client: &mut Client) {
        let cut_off = client.run(&format!("XRANGE archive {} +", self.archived + 1));
        self.archived += u64::from(!cut_off.items().is_empty());
        let numbers = self.archived.saturating_sub(ARCHIVE_LEN) + 1..=self.archived;
        let entries = client.run("XRANGE archive - +");
        assert_eq!(entries.items().len(), numbers.clone().count());
        for (entry, n) in entries.items().iter().zip(numbers) {
            assert_eq!(*entry, &*format!(r#"["{n}-0", ["n", "{n:0200}"]]"#));
        }
    }
}

fn add_to_archive(n: u64) -> String {
    format!("XADD archive MAXLEN {ARCHIVE_LEN} {n} n {n:0200}")
}

fn has_error(reply: &Reply) -> bool {
    match reply {
        Reply::Array(items) => items.iter().any(has_error),
        reply => reply.is_error(),
    }
}
