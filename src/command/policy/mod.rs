//! Queue policies.

use super::stream::deliver::Reader;
use super::{Command, Context, Outcome, Services, Store};
use crate::config::{self, Directive};
use crate::state::{EntryId, StreamChange};

pub const COMMANDS: &[Command] = &[];

pub struct PolicyRules;

impl PolicyRules {
    pub fn parse(_: &[Directive]) -> Result<Self, config::Error> {
        Ok(Self)
    }
    pub fn stamp_stream(&self, _: &mut Store, _key: &[u8]) {}
    pub fn stamp_group(&self, _: &mut Store, _key: &[u8], _group: &[u8]) {}
}

pub fn make_room(_: &mut Store, _key: &[u8], _payload_len: u32) -> Outcome {
    Ok(())
}
pub fn redeliver(_: &mut Context, _: Reader, _count: u64, _with_counts: bool) -> Outcome<u64> {
    Ok(0)
}
pub fn take_in_order(
    _: &mut Context,
    _: Reader,
    _count: u64,
    _is_noack: bool,
    _with_counts: bool,
) -> Outcome<u64> {
    Ok(0)
}
pub fn dead_letter(_: &mut Store, _: &Services, _key: &[u8], _group: &[u8], _ids: &[EntryId]) {}

/// Does a slice of what is due for a stream, and sets its timer again.
pub fn tend(store: &mut Store, _: &Services, key: &[u8]) {
    let now_ms = store.now_ms;
    let has_orphans = store.annotate(key, |stream| stream.sweep_orphans()) == Some(true);
    let Ok(stream) = store.existing_stream(key) else {
        return;
    };
    if stream
        .idempotence
        .next_expiry_ms()
        .is_some_and(|at_ms| at_ms <= now_ms)
    {
        let through_ms = now_ms.saturating_sub(stream.idempotence.limits.duration_s * 1000);
        store.commit_stream(key, StreamChange::Forgotten { through_ms });
    }
    store.annotate(key, |stream| {
        let expiry_ms = stream
            .idempotence
            .next_expiry_ms()
            .map_or(u64::MAX, |at_ms| at_ms.max(now_ms + 1000));
        stream.upkeep.due_ms = if has_orphans { now_ms } else { expiry_ms };
    });
}
