//! The process: listeners, connections, the committer, timers, maintenance and shutdown.

mod commit;
mod connection;
mod gate;
mod histograms;
mod listen;
mod outbox;
mod shared;
mod socket_file;

pub use shared::Shared;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};

use crate::command::{Broker, Peer, Services, StartError};
use crate::config::Settings;
use crate::engine::{self, Maintenance};
use crate::log::{self, OsDisk};
use crate::tls::Acceptor;
use listen::Listeners;

/// The log target of an error that ends the process, and is also printed on standard error.
pub const FATAL: &str = "fatal";

/// Low enough to yield, and high enough to keep up on a machine that has no idle time.
const MAINTENANCE_NICENESS: i32 = 10;
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);
/// Timers follow the wall clock, which can jump while the task sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Takes each connection to the HTTP port, and must not block.
pub type Site = Arc<dyn Fn(TcpStream, Peer) + Send + Sync>;
pub type OpenSite = fn(Arc<Shared>, Option<Acceptor>) -> Site;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] StartError),
    #[error(transparent)]
    Data(#[from] log::Error),
    #[error(transparent)]
    Tls(#[from] crate::tls::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
}

/// Serves until SIGTERM, SIGINT or SHUTDOWN.
pub fn run(settings: Settings, open_site: OpenSite) -> Result<(), Error> {
    raise_descriptor_limit();
    let mut runtime = match settings.io_threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    // A finished sync is handed back from another thread, and every client is waiting for it.
    let runtime = runtime
        .worker_threads(settings.io_threads)
        .global_queue_interval(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(Services::new(settings)?, open_site));
    runtime.shutdown_background();
    outcome
}

async fn serve(services: Services, open_site: OpenSite) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let listeners = Listeners::bind(&services.settings)?;
    let disk = Arc::new(OsDisk::lock(&services.settings.dir)?);
    let (engine, maintenance) = engine::open(disk, services.settings.segment_size)?;
    let shared = Arc::new(Shared::new(Broker { engine, services }));

    let (maintained, directory) = (shared.clone(), maintenance.directory().clone());
    std::thread::Builder::new()
        .name("maintenance".into())
        .spawn(move || maintain(&maintained, maintenance))?;
    let committer = tokio::spawn(commit::run(shared.clone()));
    tokio::spawn(commit::sync_every_second(shared.clone()));
    tokio::spawn(run_timers(shared.clone()));
    let mut accepting = listeners.accept(&shared, open_site);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = shared.stop_requested.notified() => {}
    }
    tracing::info!("shutting down");
    accepting.shutdown().await;
    shared.with(Broker::stop);
    shared.commit_wanted.notify_one();
    committer.await.map_err(io::Error::from)?;
    let (_, synced) = shared.with(|broker| broker.engine.log().sequences());
    if let Err(error) = log::stop::write(&directory, synced) {
        tracing::warn!("the log alone tells where it ends: {error}");
    }
    // Connections now send their last replies, or give up.
    while shared.with(|broker| broker.client_count()) > 0 {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    tracing::info!("stopped: everything is on disk");
    Ok(())
}

fn maintain(shared: &Shared, mut maintenance: Maintenance) {
    // On Linux this lowers only the calling thread, which then gives way to the event loop.
    if let Err(error) = rustix::process::nice(MAINTENANCE_NICENESS) {
        tracing::debug!("cannot lower the priority of maintenance: {error}");
    }
    loop {
        maintenance
            .step(shared)
            .unwrap_or_else(|error| fail(&error));
        shared.wait_for_chores(MAINTENANCE_INTERVAL);
    }
}

async fn run_timers(shared: Arc<Shared>) {
    loop {
        let next_ms = shared.run_timers();
        let due =
            next_ms.and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        match due.map(|due| due.duration_since(SystemTime::now())) {
            None => shared.timer_moved.notified().await,
            Some(Ok(wait)) => {
                _ = tokio::time::timeout(wait.min(LONGEST_SLEEP), shared.timer_moved.notified())
                    .await
            }
            Some(Err(_)) => tokio::task::yield_now().await,
        }
    }
}

/// Ends the process after a failed write or sync. Trying again is not safe: a second sync can
/// report success although the kernel has dropped the data.
fn fail(error: &log::Error) -> ! {
    let line = format!("stopping, so that nothing is acknowledged that is not on disk: {error}");
    tracing::error!(target: FATAL, "{line}");
    _ = writeln!(io::stderr(), "error: {line}");
    std::process::exit(1)
}

/// The usual soft limit of 1,024 is far below `maxclients`.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
