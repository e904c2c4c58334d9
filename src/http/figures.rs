//! Figures about the server as a whole.

use serde::Serialize;

use crate::command::Broker;

#[derive(Clone, Serialize)]
pub struct ServerFigures {
    pub clients: u64,
    pub max_clients: u64,
    pub connections: u64,
    pub rejected_connections: u64,
    pub commands: u64,
    pub errors: u64,
    pub heap_bytes: u64,
    pub disk_used_bytes: u64,
    pub disk_live_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_total_bytes: u64,
    pub is_disk_full: bool,
    pub segments: u64,
    pub damaged_segments: u64,
    pub checkpoints: u64,
    pub is_compacting: bool,
    pub compactions: u64,
    pub compacted_bytes: u64,
    pub reclaimed_bytes: u64,
    pub maintenance_failures: u64,
    pub maintenance_failure: Option<String>,
}

impl ServerFigures {
    /// Runs under the lock, in time that does not depend on the number of keys.
    pub fn of(broker: &Broker) -> Self {
        let Broker { engine, services } = broker;
        let (stats, progress) = (&services.stats, &engine.progress);
        let (space, footprint) = (engine.space(), engine.state().footprint());
        let segments = || engine.segments().iter();
        let sealed = segments().filter_map(|segment| segment.sealed_lens());
        let sealed_bytes: usize = sealed.map(|(data, index)| data + index).sum();
        Self {
            clients: broker.client_count() as u64,
            max_clients: services.settings.maxclients as u64,
            connections: stats.connections,
            rejected_connections: stats.rejected_connections,
            commands: stats.total_calls(),
            errors: stats.errors.values().sum(),
            heap_bytes: footprint.heap_bytes,
            disk_used_bytes: (sealed_bytes + engine.log().offset()) as u64
                + progress.checkpoint_bytes,
            disk_live_bytes: footprint.disk_bytes,
            disk_free_bytes: space.free_bytes,
            disk_total_bytes: space.total_bytes,
            is_disk_full: space.is_full,
            segments: segments().count() as u64,
            damaged_segments: segments().filter(|one| one.is_known_damaged()).count() as u64,
            checkpoints: progress.checkpoints,
            is_compacting: progress.is_compacting,
            compactions: progress.compactions,
            compacted_bytes: progress.compacted_bytes,
            reclaimed_bytes: progress.reclaimed_bytes,
            maintenance_failures: progress.failures,
            maintenance_failure: progress.failure.clone(),
        }
    }
}
