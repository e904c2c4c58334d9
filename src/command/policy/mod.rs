//! Queue policies: what the broker does for a stream or a group with no client asking.
//!
//! Policies and all that they do are ordinary records, so replay needs none of this code.

mod commands;
pub mod options;
mod order;
mod redelivery;
mod retention;
mod rules;
mod schedule;

pub use commands::COMMANDS;
pub use order::take_in_order;
pub use redelivery::{dead_letter, redeliver};
pub use retention::{admit_size, make_room};
pub use rules::PolicyRules;

use super::{Outcome, Services, Store};
use crate::state::StreamChange;

const NEVER: u64 = u64::MAX;
/// How long to wait after work that could not be done, such as an add to a full stream.
const RETRY_MS: u64 = 250;
const FORGET_INTERVAL_MS: u64 = 1000;

/// Does a slice of one kind of work, and says when there is more.
type Chore = fn(&mut Store, &Services, &[u8]) -> Outcome<u64>;

/// Does a slice of all that is due for a stream, and sets its timer again.
pub fn tend(store: &mut Store, services: &Services, key: &[u8]) {
    store.annotate(key, |stream| stream.upkeep.due_ms = NEVER);
    let chores: [Chore; 5] = [
        sweep_orphans,
        forget_messages,
        redelivery::tend,
        schedule::tend,
        retention::tend,
    ];
    for chore in chores {
        let due_ms = chore(store, services, key).unwrap_or(store.now_ms + RETRY_MS);
        store.annotate(key, |stream| stream.upkeep.due_by(due_ms));
    }
}

fn sweep_orphans(store: &mut Store, _: &Services, key: &[u8]) -> Outcome<u64> {
    let has_more = store.annotate(key, |stream| stream.sweep_orphans()) == Some(true);
    Ok(if has_more { store.now_ms } else { NEVER })
}

/// Lets idempotent XADD forget what is older than its duration.
fn forget_messages(store: &mut Store, _: &Services, key: &[u8]) -> Outcome<u64> {
    let idempotence = &store.existing_stream(key)?.idempotence;
    let expiry_ms = idempotence.next_expiry_ms().unwrap_or(NEVER);
    if expiry_ms > store.now_ms {
        return Ok(expiry_ms.max(store.now_ms + FORGET_INTERVAL_MS / 10));
    }
    let through_ms = store
        .now_ms
        .saturating_sub(idempotence.limits.duration_s.saturating_mul(1000));
    store.commit_stream(key, StreamChange::Forgotten { through_ms });
    Ok(store.now_ms + FORGET_INTERVAL_MS)
}
