//! Any commands from several clients get well-formed replies, and leave a state that a restart
//! brings back exactly.
#![no_main]

use libfuzzer_sys::fuzz_target;
use millrace::command;
use millrace_fuzz::contents::contents;
use millrace_fuzz::disk::SimulatedDisk;
use millrace_fuzz::grammar::{self, Words};
use millrace_fuzz::node::{Connection, Node, empty_disk, parse};
use millrace_fuzz::trace;

const CLIENTS: usize = 3;
const SET_UP: &str = "\
    XADD s 1-1 k a;XADD s 2-1 k a;XADD s 3-1 k b;XADD s 4-1 a 1;XADD s 5-1 k a;\
    XGROUP CREATE s g 0;XGROUP CREATE s h 0;XGROUP CREATE t g $ MKSTREAM;\
    XREADGROUP GROUP g a COUNT 2 STREAMS s >;\
    XPOLICY SET s GROUP h ORDER-BY k MAX-DELIVERIES 2 DEAD-LETTER dead;\
    SET text 1;HSET hash a 1;ZADD zset 1 a 2 b;RPUSH list a b a";

// Steps are separated by one byte value, so that a mutation of one leaves the others as they are.
fuzz_target!(|input: &[u8]| {
    let mut session = Session::open(empty_disk());
    SET_UP.split(';').for_each(|line| session.send_line(line));
    let mut has_backlog = false;
    for step in input.split(|&byte| byte == b'\n') {
        match step {
            [] => session.deliver(),
            // Enough to split a pending list's nodes, and for long replies to take their own path.
            [0xEF] if !std::mem::replace(&mut has_backlog, true) => {
                (0..1100).for_each(|n| session.send_line(&format!("XADD s * k {}", n % 7)));
            }
            [0xF0..0xF4, ..] => session.node.run_timers(),
            [0xF4..0xF8, ..] => session.node.do_chores().unwrap(),
            [0xF8..0xFC, ..] => session.node.checkpoint().unwrap(),
            [0xFC..=0xFF, ..] => session = session.restart(),
            [who, rest @ ..] => {
                let client = usize::from(who / 8).saturating_sub(20) % CLIENTS;
                session.send(client, &grammar::command(rest));
            }
        }
        if session.node.broker.services.is_stopping {
            session = session.restart();
        }
    }
    session.restart();
});

struct Session {
    disk: SimulatedDisk,
    node: Node,
    clients: [Client; CLIENTS],
    /// Replies wait here while the state moves on, each with whether it must be one value.
    unread: Vec<(command::Reply, bool)>,
}

struct Client {
    connection: Connection,
    has_subscribed: bool,
}

impl Client {
    fn connect(node: &mut Node) -> Self {
        Self {
            connection: node.connect(),
            has_subscribed: false,
        }
    }
}

impl Session {
    fn open(disk: SimulatedDisk) -> Self {
        let mut node = Node::open(&disk).unwrap();
        Self {
            clients: [(); CLIENTS].map(|()| Client::connect(&mut node)),
            unread: Vec::new(),
            disk,
            node,
        }
    }

    fn send_line(&mut self, line: &str) {
        self.send(0, &line.split(' ').map(Vec::from).collect());
    }

    /// A client that is blocked or closed gives way to a new one.
    fn send(&mut self, index: usize, words: &Words) {
        self.collect();
        let client = &mut self.clients[index];
        if !client.connection.is_ready {
            self.node.broker.disconnect(client.connection.key);
            *client = Client::connect(&mut self.node);
        }
        client.has_subscribed |= words[0].ends_with(b"subscribe");
        let reply = self.node.send(&mut client.connection, words);
        let is_one = client.connection.is_ready && !client.has_subscribed;
        self.unread.push((reply, is_one));
    }

    fn collect(&mut self) {
        for client in &mut self.clients {
            let mail = client.connection.collect().into_iter();
            self.unread.extend(mail.map(|reply| (reply, false)));
        }
    }

    fn deliver(&mut self) {
        self.node.commit();
        self.collect();
        self.node.commit();
        for (reply, is_one) in self.unread.drain(..) {
            let bytes = self.node.render(reply);
            trace(|| format!("-> {}", bytes.escape_ascii()));
            let replies = parse(&bytes);
            assert!(replies.len() == 1 || !is_one, "{replies:?}");
        }
    }

    fn restart(mut self) -> Self {
        self.deliver();
        trace(|| "restart".into());
        let before = contents(&self.node.broker.engine).unwrap();
        drop(self.node);
        let next = Self::open(self.disk);
        assert_eq!(contents(&next.node.broker.engine).unwrap(), before);
        next
    }
}
