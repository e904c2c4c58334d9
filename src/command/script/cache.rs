//! Compiled scripts by their SHA-1 and by their source, up to a limit.
//!
//! The least recently used goes first. Those that only EVAL brought go before any that SCRIPT LOAD
//! did, so that a client that puts values into its source cannot push out the scripts of others.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    script: Arc<Script>,
    source: Arc<[u8]>,
    rank: Rank,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Digest, Entry>,
    /// Looking a source up is much quicker than taking its SHA-1.
    digests: HashMap<Arc<[u8]>, Digest>,
    /// Each script at a rank that it has had. Ranks only rise, and eviction catches up with them.
    by_rank: BTreeMap<Rank, Digest>,
    source_bytes: usize,
    uses: u64,
}

impl Cache {
    pub fn contains(&self, digest: &Digest) -> bool {
        self.entries.contains_key(digest)
    }

    pub fn get(&mut self, digest: &Digest, origin: Origin) -> Option<Arc<Script>> {
        let entry = self.entries.get_mut(digest)?;
        self.uses += 1;
        entry.rank = (entry.rank.0.max(origin), self.uses);
        Some(entry.script.clone())
    }

    pub fn get_by_source(&mut self, source: &[u8], origin: Origin) -> Option<Arc<Script>> {
        let digest = *self.digests.get(source)?;
        self.get(&digest, origin)
    }

    /// Adds a script whose digest is not in the cache.
    pub fn insert(&mut self, script: Arc<Script>, source: Arc<[u8]>, origin: Origin) {
        self.source_bytes += source.len();
        while (self.entries.len() >= MAX_SCRIPTS || self.source_bytes > MAX_SOURCE_BYTES)
            && let Some((filed_at, digest)) = self.by_rank.pop_first()
            && let Some(entry) = self.entries.get(&digest)
        {
            if entry.rank > filed_at {
                self.by_rank.insert(entry.rank, digest);
            } else {
                self.source_bytes -= entry.source.len();
                self.digests.remove(&entry.source);
                self.entries.remove(&digest);
            }
        }
        self.uses += 1;
        let (digest, rank) = (script.digest, (origin, self.uses));
        self.by_rank.insert(rank, digest);
        self.digests.insert(source.clone(), digest);
        let entry = Entry {
            script,
            source,
            rank,
        };
        self.entries.insert(digest, entry);
    }
}
