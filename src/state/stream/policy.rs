//! The queue policies of a stream and of a group. With none set, behaviour is Redis's.

use serde::{Deserialize, Serialize};

use super::{Owner, Pending};
use crate::state::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamPolicy {
    pub retain_unacked: bool,
    pub max_age_ms: Option<u64>,
    pub max_len: Option<u64>,
    pub max_bytes: Option<u64>,
    pub drop_oldest: bool,
}

impl StreamPolicy {
    pub fn is_bounded(&self) -> bool {
        self.max_len.is_some() || self.max_bytes.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupPolicy {
    pub ack_timeout_ms: Option<u64>,
    pub backoff_max_ms: Option<u64>,
    pub max_deliveries: Option<u64>,
    pub dead_letter: Option<Name>,
    pub consumer_ttl_ms: Option<u64>,
    pub order_by: Option<Name>,
}

impl GroupPolicy {
    /// Whether an entry with this many deliveries may have no more.
    pub fn is_exhausted(&self, deliveries: u64) -> bool {
        self.max_deliveries.is_some_and(|most| deliveries >= most)
    }

    pub(super) fn redelivery(&self) -> Redelivery {
        let timeout_ms = self.ack_timeout_ms.unwrap_or(u64::MAX);
        let retries_released = self.ack_timeout_ms.is_some() || self.consumer_ttl_ms.is_some();
        Redelivery {
            is_active: retries_released || self.max_deliveries.is_some(),
            retries_released,
            timeout_ms,
            longest_timeout_ms: self.backoff_max_ms.unwrap_or(timeout_ms).max(timeout_ms),
            max_deliveries: self.max_deliveries.unwrap_or(u64::MAX),
        }
    }
}

/// The part of a group's policy that gives each pending entry its deadline.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Redelivery {
    is_active: bool,
    retries_released: bool,
    timeout_ms: u64,
    longest_timeout_ms: u64,
    max_deliveries: u64,
}

impl Redelivery {
    /// When the entry is to be delivered again, and when dead-lettered. `u64::MAX` is never.
    #[inline]
    pub(super) fn deadlines(&self, pending: &Pending) -> (u64, u64) {
        if !self.is_active {
            return (u64::MAX, u64::MAX);
        }
        let is_released = pending.owner == Owner::NOBODY;
        let factor = 1 << pending.deliveries.saturating_sub(1).min(63);
        let timeout_ms = self
            .timeout_ms
            .saturating_mul(factor)
            .min(self.longest_timeout_ms);
        let due_ms = if is_released {
            0
        } else {
            pending.delivered_ms.saturating_add(timeout_ms)
        };
        if pending.deliveries >= self.max_deliveries {
            (u64::MAX, due_ms)
        } else if is_released && !self.retries_released {
            (u64::MAX, u64::MAX)
        } else {
            (due_ms, u64::MAX)
        }
    }
}
