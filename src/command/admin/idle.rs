//! The `timeout` setting: closes connections on which nothing has moved for that long.
//!
//! A sweep each second compares byte counts, so commands pay nothing for it. Blocked clients,
//! subscribers and monitors are waiting rather than idle.

use crate::command::Services;

const SWEEP_INTERVAL_MS: u64 = 1000;

/// A connection's byte count, and when a sweep first saw it.
#[derive(Default)]
pub struct Stillness(Option<(u64, u64)>);

#[inline]
pub fn next_sweep_ms(services: &Services) -> Option<u64> {
    (services.settings.timeout > 0).then_some(services.swept_ms + SWEEP_INTERVAL_MS)
}

pub fn sweep_if_due(services: &mut Services, now_ms: u64) {
    if next_sweep_ms(services).is_none_or(|due_ms| now_ms < due_ms) {
        return;
    }
    services.swept_ms = now_ms;
    for client in services.clients.iter_mut() {
        let is_waiting = client.blocked.is_some()
            || client.subscriptions.total() > 0
            || services.monitors.clients.contains(&client.key);
        let bytes = client.mailbox.traffic().iter().sum();
        match client.stillness.0 {
            Some((old_bytes, since_ms)) if old_bytes == bytes && !is_waiting => {
                if now_ms.saturating_sub(since_ms) / 1000 >= services.settings.timeout {
                    tracing::debug!("closed {}: it was idle", client.peer.address);
                    client.dismiss();
                }
            }
            _ => client.stillness.0 = (!is_waiting).then_some((bytes, now_ms)),
        }
    }
}
