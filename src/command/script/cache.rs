//! Compiled scripts by their SHA-1, up to a limit.
//!
//! The least recently used goes first. Those that only EVAL brought go before any that SCRIPT LOAD
//! did, so that a client that puts values into its source cannot push out the scripts of others.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Script;

const MAX_SCRIPTS: usize = 10_000;
const MAX_SOURCE_BYTES: usize = 32 << 20;

pub type Digest = [u8; 20];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Eval,
    Load,
}

/// The lowest is evicted first. The number counts uses of the cache.
type Rank = (Origin, u64);

struct Entry {
    script: Script,
    source_bytes: usize,
    rank: Rank,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Digest, Entry>,
    by_rank: BTreeMap<Rank, Digest>,
    source_bytes: usize,
    uses: u64,
}

impl Cache {
    pub fn contains(&self, digest: &Digest) -> bool {
        self.entries.contains_key(digest)
    }

    pub fn get(&mut self, digest: &Digest, origin: Origin) -> Option<&Script> {
        let entry = self.entries.get_mut(digest)?;
        self.uses += 1;
        self.by_rank.remove(&entry.rank);
        entry.rank = (entry.rank.0.max(origin), self.uses);
        self.by_rank.insert(entry.rank, *digest);
        Some(&entry.script)
    }

    /// Adds a script that is not in the cache.
    pub fn insert(&mut self, digest: Digest, script: Script, source_bytes: usize, origin: Origin) {
        self.source_bytes += source_bytes;
        while (self.entries.len() >= MAX_SCRIPTS || self.source_bytes > MAX_SOURCE_BYTES)
            && let Some((_, evicted)) = self.by_rank.pop_first()
            && let Some(evicted) = self.entries.remove(&evicted)
        {
            self.source_bytes -= evicted.source_bytes;
        }
        self.uses += 1;
        let rank = (origin, self.uses);
        self.by_rank.insert(rank, digest);
        self.entries.insert(
            digest,
            Entry {
                script,
                source_bytes,
                rank,
            },
        );
    }
}
