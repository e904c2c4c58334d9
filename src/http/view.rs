//! The broker at one moment, as one user may see it, for reading without the lock.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Semaphore;

use super::access::Visitor;
use super::figures::ServerFigures;
use super::{Error, text};
use crate::command::{Broker, milliseconds, wall_clock};
use crate::log::{Position, Segments};
use crate::server::Shared;
use crate::state::Snapshot;
use crate::state::stream::Stream;

/// Further requests wait their turn, so that HTTP cannot take every core from the broker.
const MAX_VIEWS: usize = 2;
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
const STOPPING: Error = Error::Unavailable("The server is shutting down.");

#[derive(Clone)]
pub struct Viewer {
    pub shared: Arc<Shared>,
    turns: Arc<Semaphore>,
}

impl Viewer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            turns: Arc::new(Semaphore::new(MAX_VIEWS)),
        }
    }

    /// Runs `read` on a blocking thread, once all that its view shows is committed.
    pub async fn look<T: Send + 'static>(
        &self,
        visitor: Visitor,
        read: impl FnOnce(&View) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = (self.turns.clone().acquire_owned().await).map_err(|_| STOPPING)?;
        let may_see_server = visitor.may_see_server();
        let (view, head) = self.shared.with(|broker| {
            let engine = &broker.engine;
            let view = View {
                snapshot: engine.state().snapshot(),
                segments: engine.segments().clone(),
                now_ms: milliseconds(wall_clock()),
                server: may_see_server.then(|| ServerFigures::of(broker)),
                visitor,
            };
            (view, engine.log().head())
        });
        self.wait_for(head).await?;
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            read(&view)
        });
        reading.await.map_err(|_| STOPPING)?
    }

    /// Succeeds if the broker takes commands and its log is reaching the disk.
    pub async fn check_progress(&self) -> Result<(), Error> {
        let head = self.shared.with(|Broker { engine, services }| {
            (!services.is_stopping).then(|| engine.log().head())
        });
        self.wait_for(head.ok_or(STOPPING)?).await
    }

    async fn wait_for(&self, position: Position) -> Result<(), Error> {
        let wait = tokio::time::timeout(COMMIT_PATIENCE, self.shared.committed(position));
        (wait.await).map_err(|_| Error::Unavailable("The disk is not completing writes."))
    }
}

pub struct View {
    snapshot: Snapshot,
    pub segments: Segments,
    pub now_ms: u64,
    /// Absent if the visitor may not see them.
    pub server: Option<ServerFigures>,
    visitor: Visitor,
}

/// A stream with its place.
#[derive(Clone, Copy)]
pub struct Keyed<'a> {
    pub db: u8,
    pub key: &'a [u8],
    pub stream: &'a Stream,
}

/// How a request names a stream: by the [`text::name`] of its key.
#[derive(Deserialize)]
pub struct StreamName {
    #[serde(default)]
    pub db: u8,
    pub stream: String,
}

impl View {
    /// The streams that the visitor may read. No other is ever shown or counted.
    pub fn streams(&self) -> impl Iterator<Item = Keyed<'_>> {
        self.snapshot.objects().filter_map(|(db, object)| {
            let (key, stream) = (&*object.key, object.value.as_stream()?);
            let is_shown = !object.is_expired(self.now_ms) && self.visitor.may_read(key);
            is_shown.then_some(Keyed { db, key, stream })
        })
    }

    pub fn find(&self, name: &StreamName) -> Result<Keyed<'_>, Error> {
        self.streams()
            .find(|found| found.db == name.db && text::name(found.key) == name.stream)
            .ok_or(Error::NotFound("stream, or you may not read it"))
    }

    /// How long ago this time was; zero if it is still to come.
    pub fn since(&self, time_ms: u64) -> u64 {
        self.now_ms.saturating_sub(time_ms)
    }
}
