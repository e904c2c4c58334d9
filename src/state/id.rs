//! Entry IDs.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::log::Locator;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct EntryId {
    pub ms: u64,
    pub seq: u64,
}

impl EntryId {
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    pub const fn new(ms: u64, seq: u64) -> Self {
        Self { ms, seq }
    }

    pub fn of(locator: &Locator) -> Self {
        let [ms, seq] = locator.id();
        Self { ms, seq }
    }

    pub fn next(self) -> Option<Self> {
        let same_ms = self.seq.checked_add(1).map(|seq| Self::new(self.ms, seq));
        same_ms.or_else(|| Some(Self::new(self.ms.checked_add(1)?, 0)))
    }

    pub fn previous(self) -> Option<Self> {
        let same_ms = self.seq.checked_sub(1).map(|seq| Self::new(self.ms, seq));
        same_ms.or_else(|| Some(Self::new(self.ms.checked_sub(1)?, u64::MAX)))
    }

    /// The ID to generate after this one. It never goes back, even if the clock does.
    pub fn generate_next(self, now_ms: u64) -> Option<Self> {
        if now_ms > self.ms {
            Some(Self::new(now_ms, 0))
        } else {
            self.next()
        }
    }
}

/// Only the full form, as replies have it.
impl FromStr for EntryId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (ms, seq) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self::new(ms.parse()?, seq.parse()?))
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.seq)
    }
}
