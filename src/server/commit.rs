//! Group commit: whatever arrives during one sync is the next batch. An idle broker syncs at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Shared, fail};
use crate::command::Broker;
use crate::config::AppendFsync;
use crate::log::{self, Batch};

/// A batch is taken once a look at the sockets adds nothing to it, or after this many looks.
const MAX_LOOKS: usize = 4;
/// While batches follow each other within `BUSY_GAP`, an empty one is watched for this long before
/// the thread sleeps, since waking it would add a tenth to a lone client's round trip.
const WATCH: Duration = Duration::from_micros(50);
const BUSY_GAP: Duration = Duration::from_micros(200);
/// On a slow disk, clients that just miss a batch wait a whole sync more, and fall into two halves
/// that take turns. So a batch waits for those that were just answered, for this share of a sync.
const PATIENCE_PER_SYNC: u32 = 8;
const MAX_PATIENCE: Duration = Duration::from_micros(500);
const FULL_DISK_RETRIES: usize = 500;
const FULL_DISK_PAUSE: Duration = Duration::from_millis(10);
const BACKGROUND_SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Commits batches until the broker stops and all is synced.
pub(super) async fn run(shared: Arc<Shared>) {
    let mut is_busy = false;
    loop {
        let mut is_stopping = false;
        let batch = shared.find_commit(|broker| {
            is_stopping = broker.services.is_stopping;
            broker
                .engine
                .take_batch(broker.services.settings.appendfsync == AppendFsync::Always)
        });
        let patience = match batch {
            Some(batch) => {
                let patience = commit(&shared, batch).await;
                if std::mem::replace(&mut is_busy, true) {
                    patience
                } else {
                    Patience::default()
                }
            }
            None if is_stopping => break,
            None => {
                let idle_since = Instant::now();
                shared.commit_wanted.notified().await;
                is_busy = idle_since.elapsed() < BUSY_GAP;
                Patience::default()
            }
        };
        gather(&shared, patience).await;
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

/// How long the next batch may wait for clients.
#[derive(Default)]
struct Patience {
    for_first: Duration,
    for_all: Duration,
}

impl Patience {
    fn after(batch: &Batch) -> Self {
        let share = (batch.time() / PATIENCE_PER_SYNC).min(MAX_PATIENCE);
        match batch.syncs() {
            false => Self::default(),
            true => Self {
                for_first: WATCH,
                for_all: if batch.is_disk_slow() {
                    share
                } else {
                    Duration::ZERO
                },
            },
        }
    }
}

/// Lets every client that is ready add to the batch.
async fn gather(shared: &Shared, patience: Patience) {
    let backlog_bytes = || shared.with(|broker| broker.engine.log().backlog_bytes());
    let began = Instant::now();
    let mut bytes = backlog_bytes();
    for looks in 1.. {
        tokio::task::yield_now().await;
        let has_grown = std::mem::replace(&mut bytes, backlog_bytes()) != bytes;
        let waited = began.elapsed();
        let awaits_clients = (bytes == 0 && waited < patience.for_first)
            || (waited < patience.for_all && shared.gate.expects_more());
        if !awaits_clients && (!has_grown || looks >= MAX_LOOKS) {
            return;
        }
    }
}

/// A quick batch is written on the event loop, since handing it to a thread and back takes as long
/// as the sync. Otherwise the loop goes on serving meanwhile.
async fn commit(shared: &Shared, batch: Arc<Batch>) -> Patience {
    if let Some(warming) = batch.warming() {
        tokio::task::spawn_blocking(|| warming.run());
    }
    let is_quick = batch.is_quick();
    let write = move || write_when_there_is_room(&batch).map(|()| batch);
    let batch = if is_quick {
        write().unwrap_or_else(|error| fail(&error))
    } else {
        off_loop(write).await
    };
    shared.commits.observe_batch(batch.len_bytes());
    if batch.syncs() {
        shared.commits.observe_sync(batch.time());
    }
    let patience = Patience::after(&batch);
    let committed = shared.with(|broker| {
        broker.engine.finish_batch(batch);
        broker.engine.log().committed()
    });
    shared.gate.advance(committed);
    patience
}

/// Maintenance may be holding the reserve, or still freeing it, just when a batch needs it.
fn write_when_there_is_room(batch: &Batch) -> Result<(), log::Error> {
    for _ in 0..FULL_DISK_RETRIES {
        match batch.write() {
            Err(error) if error.is_out_of_space() => std::thread::sleep(FULL_DISK_PAUSE),
            outcome => return outcome,
        }
    }
    batch.write()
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
