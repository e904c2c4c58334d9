//! Group commit. There is no timer: whatever arrives during one sync is the next batch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Shared, fail};
use crate::command::Broker;
use crate::config::AppendFsync;
use crate::log::{self, Batch};

/// A batch is taken once a look at the sockets adds nothing to it, or after this many looks.
const MAX_GATHERING_ROUNDS: usize = 4;
const BACKGROUND_SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Commits batches until the broker stops and all is synced.
pub(super) async fn run(shared: Arc<Shared>) {
    loop {
        let mut is_stopping = false;
        let batch = shared.find_commit(|broker| {
            is_stopping = broker.services.is_stopping;
            broker
                .engine
                .take_batch(broker.services.settings.appendfsync == AppendFsync::Always)
        });
        match batch {
            Some(batch) => commit(&shared, batch).await,
            None if is_stopping => break,
            None => shared.commit_wanted.notified().await,
        }
        gather(&shared).await;
    }
    sync_written(&shared).await;
    let mark = shared.with(|broker| {
        broker.engine.mark_synced();
        broker.engine.take_batch(true)
    });
    if let Some(mark) = mark {
        commit(&shared, mark).await;
    }
}

/// Lets every client that is ready add to the batch.
async fn gather(shared: &Shared) {
    let backlog_bytes = || shared.with(|broker| broker.engine.log().backlog_bytes());
    for _ in 0..MAX_GATHERING_ROUNDS {
        let before = backlog_bytes();
        tokio::task::yield_now().await;
        if backlog_bytes() == before {
            return;
        }
    }
}

/// A quick batch is written on the event loop, since handing it to a thread and back takes as long
/// as the sync. Otherwise the loop goes on serving meanwhile.
async fn commit(shared: &Shared, batch: Arc<Batch>) {
    let is_quick = batch.is_quick();
    let write = move || batch.write().map(|()| batch);
    let batch = if is_quick {
        write().unwrap_or_else(|error| fail(&error))
    } else {
        off_loop(write).await
    };
    shared.commits.observe_batch(batch.len_bytes());
    if batch.syncs() {
        shared.commits.observe_sync(batch.time());
    }
    let committed = shared.with(|broker| {
        broker.engine.finish_batch(batch);
        broker.engine.log().committed()
    });
    shared.gate.advance(committed);
}

/// Syncs for `appendfsync everysec` and for WAITAOF. In every mode, it also marks the end of an idle
/// log as synced.
pub(super) async fn sync_every_second(shared: Arc<Shared>) {
    let wants_sync = |broker: &mut Broker| {
        broker.services.settings.appendfsync != AppendFsync::No
            || broker.engine.waiters.awaits_progress()
    };
    let mut tick = tokio::time::interval(BACKGROUND_SYNC_INTERVAL);
    loop {
        tick.tick().await;
        if shared.with(wants_sync) {
            sync_written(&shared).await;
        }
        shared.with(|broker| broker.engine.mark_synced());
    }
}

async fn sync_written(shared: &Shared) {
    if let Some(job) = shared.with(|broker| broker.engine.log().sync_job()) {
        let began = Instant::now();
        let sequence = off_loop(|| job.run()).await;
        shared.commits.observe_sync(began.elapsed());
        shared.with(|broker| broker.engine.finish_sync(sequence));
    }
}

async fn off_loop<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, log::Error> + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(job).await {
        Ok(outcome) => outcome.unwrap_or_else(|error| fail(&error)),
        // The runtime is being torn down.
        Err(_) => std::future::pending().await,
    }
}
