//! What the broker should hold, kept in the simplest way, and random changes to it.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use super::jobs::Jobs;
use crate::support::Reply;

pub const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    streams: BTreeMap<&'static str, Rc<Stream>>,
    jobs: Jobs,
    counter: u64,
    /// Both a hash and a sorted set.
    scores: BTreeMap<String, u64>,
    /// A list of every message that was scheduled for the stream `later`. For each, the stream
    /// `aged` got an entry that was past its MAX-AGE.
    pub scheduled: Vec<String>,
}

/// Every ID is `1-n`, and is kept as `n`.
#[derive(Clone, Debug, Default, PartialEq)]
struct Stream {
    entries: BTreeMap<u64, Rc<str>>,
    next_id: u64,
    group: Option<Group>,
    /// Too high to refuse anything.
    max_len: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Group {
    next_id: u64,
    /// Owners and delivery counts.
    pending: BTreeMap<u64, (String, i64)>,
}

impl Model {
    /// Makes a change, and returns the commands that do the same.
    pub fn change(&mut self, rng: &mut Rng, has_room: bool) -> Vec<String> {
        let (name, number) = (format!("m{}", rng.u8(..4)), rng.u64(..1000));
        match rng.u8(..50) {
            0 => {
                self.counter += number;
                vec![format!("INCRBY counter {number}")]
            }
            1 => {
                self.scores.insert(name.clone(), number);
                vec![
                    format!("HSET hash {name} {number}"),
                    format!("ZADD zset {number} {name}"),
                ]
            }
            2 => {
                self.scores.remove(&name);
                vec![format!("HDEL hash {name}"), format!("ZREM zset {name}")]
            }
            3 => {
                self.scheduled.push(number.to_string());
                vec![
                    format!("RPUSH list {number}"),
                    format!("XSCHEDULE later AT 0 f {number}"),
                    format!("XADD aged 1-* f {number}"),
                    "XPOLICY SET aged MAX-AGE 1d".into(),
                ]
            }
            4 | 5 => self.jobs.change(rng, has_room),
            _ => vec![self.change_stream(rng)],
        }
    }

    fn change_stream(&mut self, rng: &mut Rng) -> String {
        // The first key is busy and short, and the last is slow and lasting: that takes compaction.
        let key = KEYS[rng.usize(..KEYS.len()).min(rng.usize(..KEYS.len()))];
        let (Some(stream), roll @ 55..) = (self.streams.get_mut(key), rng.u32(..100)) else {
            let len = if rng.u32(..100) == 0 { 5000 } else { 400 };
            return self.add(key, rng.usize(..len), rng);
        };
        let stream = Rc::make_mut(stream);
        let some_id = rng.choice(stream.entries.keys()).copied().unwrap_or(0);
        let consumer = format!("c{}", rng.u8(..3));
        match (roll, &mut stream.group) {
            (..58, _) => {
                self.streams.remove(key);
                format!("DEL {key}")
            }
            (..61, _) => {
                let (to, value) = (rng.choice(KEYS).unwrap(), self.streams.remove(key).unwrap());
                self.streams.insert(to, value);
                format!("RENAME {key} {to}")
            }
            (..68, _) => {
                stream.entries.retain(|&id, _| id >= some_id);
                format!("XTRIM {key} MINID 1-{some_id}")
            }
            (68, _) => {
                let max_len = *stream.max_len.insert(rng.u64(10_000..20_000));
                format!("XPOLICY SET {key} MAX-LEN {max_len}")
            }
            (..78, _) => {
                stream.entries.remove(&some_id);
                format!("XDEL {key} 1-{some_id}")
            }
            (_, None) => {
                stream.group = Some(Group::default());
                format!("XGROUP CREATE {key} g 0")
            }
            (..88, Some(group)) => {
                for (&id, _) in stream.entries.range(group.next_id..).take(3) {
                    group.pending.insert(id, (consumer.clone(), 1));
                    group.next_id = id + 1;
                }
                format!("XREADGROUP GROUP g {consumer} COUNT 3 STREAMS {key} >")
            }
            (..93, Some(group)) if stream.entries.contains_key(&some_id) => {
                if let Some(pending) = group.pending.get_mut(&some_id) {
                    *pending = (consumer.clone(), pending.1 + 1);
                }
                format!("XCLAIM {key} g {consumer} 0 1-{some_id}")
            }
            (_, Some(group)) => {
                let id = group.pending.pop_first().map_or(0, |(id, _)| id);
                format!("XACK {key} g 1-{id}")
            }
        }
    }

    pub fn add(&mut self, key: &'static str, len: usize, rng: &mut Rng) -> String {
        let stream = Rc::make_mut(self.streams.entry(key).or_default());
        let value = format!("{:x}", rng.u32(..)).repeat(len / 8 + 1);
        let command = format!("XADD {key} 1-* f {value}");
        stream.entries.insert(stream.next_id, value.into());
        stream.next_id += 1;
        command
    }

    pub fn entries(&self, key: &str) -> Option<&BTreeMap<u64, Rc<str>>> {
        let entries = self.streams.get(key).map(|stream| &stream.entries);
        entries.filter(|entries| !entries.is_empty())
    }

    /// What a broker holds, found by asking it.
    pub fn observe(mut ask: impl FnMut(&str) -> Reply) -> Self {
        let counter = ask("GET counter");
        let (scores, list) = (parse_scores(&ask("HGETALL hash")), ask("LRANGE list 0 -1"));
        assert_eq!(parse_scores(&ask("ZRANGE zset 0 -1 WITHSCORES")), scores);
        let mut model = Self {
            streams: BTreeMap::new(),
            jobs: Jobs::observe(&mut ask),
            counter: if counter.is_null() {
                0
            } else {
                number(&counter)
            },
            scores,
            scheduled: list.items().iter().map(|item| item.text().into()).collect(),
        };
        for key in KEYS {
            if ask(&format!("EXISTS {key}")).integer() == 0 {
                continue;
            }
            let info = ask(&format!("XINFO STREAM {key}"));
            let groups = ask(&format!("XINFO GROUPS {key}"));
            let group = groups.items().first().map(|group| {
                let pending = ask(&format!("XPENDING {key} g - + 10000"));
                let rows = pending.items().iter().map(Reply::items);
                Group {
                    next_id: next_id(group.field("last-delivered-id")),
                    pending: rows
                        .map(|row| (id(&row[0]), (row[1].text().to_owned(), row[3].integer())))
                        .collect(),
                }
            });
            let policy = ask(&format!("XPOLICY GET {key}"));
            let mut options = policy.items().chunks(2);
            let max_len = options.find(|pair| pair[0].text().eq_ignore_ascii_case("max-len"));
            let stream = Stream {
                max_len: max_len.map(|pair| pair[1].integer() as u64),
                entries: parse_entries(&ask(&format!("XRANGE {key} - +"))),
                next_id: next_id(info.field("last-generated-id")),
                group,
            };
            assert_eq!(info.field("length").integer(), stream.entries.len() as i64);
            model.streams.insert(key, Rc::new(stream));
        }
        model
    }
}

pub fn parse_entries(reply: &Reply) -> BTreeMap<u64, Rc<str>> {
    let entries = reply.items().iter().map(Reply::items);
    let entries: Vec<_> = entries
        .map(|entry| (id(&entry[0]), entry[1].items()[1].text().into()))
        .collect();
    assert!(entries.is_sorted_by(|a, b| a.0 < b.0), "IDs out of order");
    entries.into_iter().collect()
}

fn parse_scores(reply: &Reply) -> BTreeMap<String, u64> {
    let pairs = reply.items().chunks(2);
    pairs
        .map(|pair| (pair[0].text().into(), number(&pair[1])))
        .collect()
}

fn number(reply: &Reply) -> u64 {
    reply.text().parse().unwrap()
}

pub fn id(reply: &Reply) -> u64 {
    reply.text().strip_prefix("1-").unwrap().parse().unwrap()
}

pub fn next_id(last: &Reply) -> u64 {
    if last.text() == "0-0" {
        0
    } else {
        id(last) + 1
    }
}
