//! Finds the keys to work on, a page at a time, and deals them out to the workers.

use std::collections::HashSet;

use bytes::Bytes;

use super::server::Server;
use super::{Error, Link, Run, ledger};
use crate::remote::Reply;

#[derive(Clone, Copy)]
pub enum Scan {
    Source,
    /// Keys that an earlier run copied and the source no longer has.
    Orphans,
}

/// A position in a SCAN; none once it is over.
pub struct Cursor(Option<Bytes>);

impl Cursor {
    pub fn start() -> Self {
        Self(Some(Bytes::from_static(b"0")))
    }

    pub fn next_page(
        &mut self,
        server: &mut Server,
        pattern: &[u8],
    ) -> Result<Option<Vec<Bytes>>, Error> {
        let Some(position) = self.0.take() else {
            return Ok(None);
        };
        server.call(
            &[b"SCAN", &position, b"MATCH", pattern, b"COUNT", b"1000"],
            |reply| {
                let [next, keys] = reply.tuple()?;
                self.0 = Some(next.bytes()?).filter(|next| next != "0");
                let mut keys = keys.each(Reply::bytes)?;
                keys.retain(|key| !key.starts_with(ledger::PREFIX.as_bytes()));
                Ok(Some(keys))
            },
        )
    }
}

pub struct KeyQueue {
    scan: Scan,
    cursor: Cursor,
    waiting: Vec<Bytes>,
    /// SCAN may give a key twice, and two workers must not write it at once.
    taken: HashSet<Bytes>,
}

impl KeyQueue {
    pub fn new(scan: Scan) -> Self {
        Self {
            scan,
            cursor: Cursor::start(),
            waiting: Vec::new(),
            taken: HashSet::new(),
        }
    }

    /// Refills through the caller's link: a connection kept for scanning could idle for hours.
    pub(super) fn take(&mut self, run: &Run, link: &mut Link) -> Result<Option<Bytes>, Error> {
        loop {
            while let Some(key) = self.waiting.pop() {
                if self.taken.insert(key.clone()) {
                    return Ok(Some(key));
                }
            }
            let server = match self.scan {
                Scan::Source => &mut link.source,
                Scan::Orphans => &mut link.target,
            };
            let Some(keys) = self.cursor.next_page(server, &run.options.pattern)? else {
                return Ok(None);
            };
            self.waiting = match self.scan {
                Scan::Source => keys,
                Scan::Orphans => {
                    let recorded =
                        keep(&mut link.target, &[b"HEXISTS", run.ledger.name()], keys, 1)?;
                    keep(&mut link.source, &[b"EXISTS"], recorded, 0)?
                }
            };
            run.progress.keys_found(self.waiting.len());
        }
    }

    pub fn finish(&mut self, key: &[u8]) {
        self.taken.remove(key);
    }

    pub fn close(&mut self) {
        self.cursor = Cursor(None);
        self.waiting.clear();
    }
}

/// The keys for which `question`, followed by the key, is answered with `wanted`.
fn keep(
    server: &mut Server,
    question: &[&[u8]],
    keys: Vec<Bytes>,
    wanted: u64,
) -> Result<Vec<Bytes>, Error> {
    let commands: Vec<_> = keys.iter().map(|key| [question, &[key]].concat()).collect();
    server.ask(&commands.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let mut kept = Vec::new();
    for key in keys {
        if server.answer(Reply::integer::<u64>)? == wanted {
            kept.push(key);
        }
    }
    Ok(kept)
}
