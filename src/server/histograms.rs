//! How large commits are and how long syncs take, for the metrics. Each is observed once a batch.

use std::time::Duration;

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub struct CommitHistograms {
    sync_seconds: Histogram,
    batch_bytes: Histogram,
}

impl Default for CommitHistograms {
    fn default() -> Self {
        Self {
            // From 50 µs to 6.5 s, and from 64 bytes to 64 MB.
            sync_seconds: Histogram::new(exponential_buckets(50e-6, 2.0, 18)),
            batch_bytes: Histogram::new(exponential_buckets(64.0, 4.0, 11)),
        }
    }
}

impl CommitHistograms {
    pub(super) fn observe_sync(&self, time: Duration) {
        self.sync_seconds.observe(time.as_secs_f64());
    }

    pub(super) fn observe_batch(&self, bytes: usize) {
        self.batch_bytes.observe(bytes as f64);
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "sync_duration_seconds",
            "Time to write a batch and sync it",
            self.sync_seconds.clone(),
        );
        registry.register(
            "commit_batch_bytes",
            "Size of the batches in which the log is written",
            self.batch_bytes.clone(),
        );
    }
}
