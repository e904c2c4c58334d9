//! Commands: what each means, decided against the state and answered in RESP.
//!
//! A command reads top to bottom as parse, decide, record, reply. It runs under the one lock, and
//! knows nothing of sockets or files. One that fails has its partial reply taken back, so it
//! must not fail after it has committed a record.

mod admin;
mod args;
mod auth;
mod blocking;
mod broker;
mod client;
mod connection;
mod context;
mod data;
mod dispatch;
mod expiry;
mod failure;
mod keys;
mod listing;
mod policy;
mod prefetch;
mod pubsub;
mod render;
mod reply;
mod script;
mod stats;
mod store;
mod stream;
mod table;
mod timers;
mod transaction;

pub use auth::may_run;
pub use broker::{Broker, Flow, Refusal, Services, StartError, milliseconds, wall_clock};
pub use client::{ClientKey, Mail, Mailbox, Peer};
pub use policy::options::{Policy, Shown};
pub use reply::Reply;
pub use stats::Stats;
pub use stream::ids::parse as parse_entry_id;

use args::Args;
use context::Context;
use failure::{Failure, Outcome};
use store::Store;
use table::{Command, Flags};
