//! Measures a group, and says whether it is stuck and why.
//!
//! An entry's age is by the time in its ID.

use serde::Serialize;

use super::text;
use super::view::View;
use crate::log::Damage;
use crate::state::stream::{Direction, Group, Owner, Pending, Stream};

const BEHIND_AFTER_MS: u64 = 10_000;
const STUCK_AFTER_MS: u64 = 60_000;
/// So many deliveries of one entry, with no policy to end them, suggest a poison message.
const POISON_DELIVERIES: u64 = 5;

/// From best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Ok,
    Behind,
    Stuck,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Problem {
    /// The group's position is in a part of an index that cannot be read.
    Damaged { detail: String },
    /// The oldest pending entry is delivered again and again.
    Poison { id: String, deliveries: u64 },
    /// A consumer has held an entry for too long.
    Unacknowledged { consumer: String, idle_ms: u64 },
    /// Entries were given back, and nobody has taken them.
    Unclaimed { entries: u64 },
    /// Entries wait, and no consumer asks for them. Without a time, there is no consumer.
    Unattended { idle_ms: Option<u64> },
    /// Consumers read, but entries wait long for their turn.
    Slow { age_ms: u64 },
}

#[derive(Clone, Default, Serialize)]
pub struct GroupFigures {
    pub health: Health,
    pub problem: Option<Problem>,
    pub lag: u64,
    pub pending: u64,
    pub consumers: u64,
    pub oldest_unread_ms: u64,
    pub oldest_pending_ms: u64,
    /// The longest time since the delivery of an entry that a consumer still holds.
    pub longest_idle_ms: u64,
    pub redelivered: u64,
    pub dead_lettered: u64,
}

impl GroupFigures {
    /// Damage is reported as the group's problem, so that it hides no other group.
    pub fn of(view: &View, stream: &Stream, group: &Group) -> Self {
        let oldest = group.pending.iter_from(Default::default()).next();
        let idlest = (group.pending.by_age(u64::MAX)).find(|entry| entry.owner != Owner::NOBODY);
        let mut figures = Self {
            pending: group.pending.len(),
            consumers: group.consumer_count() as u64,
            oldest_pending_ms: oldest.map_or(0, |entry| view.since(entry.id.ms)),
            longest_idle_ms: idlest.map_or(0, |entry| view.since(entry.delivered_ms)),
            redelivered: group.counters.redelivered,
            dead_lettered: group.counters.dead_lettered,
            ..Self::default()
        };
        figures.problem = match figures.measure_unread(view, stream, group) {
            Ok(()) => (figures.pending_problem(group, oldest, idlest))
                .or_else(|| figures.unread_problem(view, group)),
            Err(damage) => Some(Problem::Damaged {
                detail: damage.to_string(),
            }),
        };
        figures.health = match figures.problem {
            None => Health::Ok,
            Some(Problem::Slow { .. }) => Health::Behind,
            Some(_) => Health::Stuck,
        };
        figures
    }

    /// Greater is worse. Healthy groups are all equal, so that their order does not flicker.
    pub fn badness(&self) -> (Health, u64) {
        match self.health {
            Health::Ok => (Health::Ok, 0),
            health => (health, self.lag + self.pending),
        }
    }

    fn measure_unread(
        &mut self,
        view: &View,
        stream: &Stream,
        group: &Group,
    ) -> Result<(), Damage> {
        let (entries, segments) = (&stream.entries, &view.segments);
        self.lag = group.lag(entries, segments)?;
        if self.lag > 0 {
            let first = match group.held(entries).next() {
                Some(held) => held,
                None => entries.seek_after(segments, group.last_delivered)?,
            };
            let unread = first..entries.next_ordinal();
            let oldest = entries.walk(segments, unread, Direction::Forward).next();
            self.oldest_unread_ms = (oldest.transpose()?).map_or(0, |one| view.since(one.id().ms));
        }
        Ok(())
    }

    fn pending_problem(
        &self,
        group: &Group,
        oldest: Option<&Pending>,
        idlest: Option<&Pending>,
    ) -> Option<Problem> {
        let (policy, oldest) = (&group.policy, oldest?);
        let allowed_ms = policy.ack_timeout_ms.max(policy.backoff_max_ms);
        if oldest.deliveries >= POISON_DELIVERIES && policy.max_deliveries.is_none() {
            Some(Problem::Poison {
                id: oldest.id.to_string(),
                deliveries: oldest.deliveries,
            })
        } else if self.longest_idle_ms > STUCK_AFTER_MS.saturating_add(allowed_ms.unwrap_or(0)) {
            Some(Problem::Unacknowledged {
                consumer: text::name(&group.consumer(idlest?.owner)?.name).into(),
                idle_ms: self.longest_idle_ms,
            })
        } else {
            let is_left = oldest.owner == Owner::NOBODY && self.oldest_pending_ms > STUCK_AFTER_MS;
            is_left.then_some(Problem::Unclaimed {
                entries: group.released,
            })
        }
    }

    fn unread_problem(&self, view: &View, group: &Group) -> Option<Problem> {
        let age_ms = Some(self.oldest_unread_ms).filter(|&age_ms| age_ms > BEHIND_AFTER_MS)?;
        let seen_ms = group.consumers().map(|(_, one)| one.seen_ms).max();
        let idle_ms = seen_ms.map(|seen_ms| view.since(seen_ms));
        if age_ms > STUCK_AFTER_MS && idle_ms.is_none_or(|idle_ms| idle_ms > STUCK_AFTER_MS) {
            Some(Problem::Unattended { idle_ms })
        } else {
            Some(Problem::Slow { age_ms })
        }
    }
}
