//! The ledger: a hash at the target that says, for each key, what the copy left there.
//!
//! It is what tells our own earlier copy from someone else's key, and from a copy that clients
//! have since used. Each source has its own, so two sources can fill one target. A key's record is
//! written in the same transaction as the change that it describes.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Error;
use super::scan::Cursor;
use super::server::Server;
use crate::remote::{Address, Reply};
use crate::state::EntryId;

/// Keys with this prefix are the copy's own, and are never copied.
pub const PREFIX: &str = "millrace:copy:";

/// Stands for a key's content.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(u128);

impl Fingerprint {
    /// Adds a sequence of parts. The order in which sequences are added makes no difference.
    pub fn add(&mut self, parts: &[impl AsRef<[u8]>]) {
        let mut hash = Sha256::new();
        for part in parts.iter().map(AsRef::as_ref) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        let sum = hash
            .finalize()
            .into_iter()
            .fold(0, |sum, byte| sum << 8 | u128::from(byte));
        self.0 = self.0.wrapping_add(sum);
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// A stream is being written, up to `through`. Its entries after `verified` are unchecked.
    Open { verified: EntryId, through: EntryId },
    /// The key was verified, and left with this content.
    Sealed(Fingerprint),
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The source's `run_id`.
    source_run: String,
    pub state: State,
}

impl Record {
    /// A record that cannot be read vouches for nothing.
    pub fn parse(reply: Reply) -> Option<Self> {
        serde_json::from_slice(&reply.bytes().ok()?).ok()
    }
}

pub struct Ledger {
    name: String,
    source_run: String,
}

impl Ledger {
    pub fn new(source: &Address, source_run: String) -> Self {
        let name = format!(
            "{PREFIX}{}:{}/{}",
            source.host, source.port, source.database
        );
        Self { name, source_run }
    }

    pub fn name(&self) -> &[u8] {
        self.name.as_bytes()
    }

    pub fn encode(&self, state: State) -> Vec<u8> {
        let record = Record {
            source_run: self.source_run.clone(),
            state,
        };
        serde_json::to_vec(&record).expect("a record has no maps, so it always serializes")
    }

    /// After a restart, what the source lacks may be lost rather than deleted, and our copy the
    /// only one left.
    pub fn source_restarted_since(&self, record: &Record) -> bool {
        record.source_run != self.source_run
    }

    pub fn exists(&self, target: &mut Server) -> Result<bool, Error> {
        Ok(target.call(&[b"EXISTS", self.name()], Reply::integer::<u64>)? > 0)
    }

    /// Drops the records of the keys that match.
    pub fn clear(&self, target: &mut Server, pattern: &[u8]) -> Result<(), Error> {
        if pattern == b"*" {
            return target.call(&[b"DEL", self.name()], |_| Ok(()));
        }
        let mut cursor = Cursor::start();
        while let Some(keys) = cursor.next_page(target, pattern)? {
            keys.iter()
                .try_for_each(|key| target.write(&[b"HDEL", self.name(), key]))?;
        }
        target.settle()
    }
}
