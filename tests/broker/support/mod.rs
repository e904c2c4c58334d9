//! What the tests share: server processes, a client that keeps exact reply types, and waiting.

mod certificates;
mod client;
mod reply;
mod server;
mod volume;
mod words;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use certificates::Certificates;
pub use client::{Client, encode};
pub use reply::Reply;
pub use server::{Port, Server, millrace, redis_server_path};
pub use volume::Volume;
pub use words::{join, split};

/// How long anything may take before a test calls it a hang. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and fails the test, naming `what`, if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(2));
    }
}
