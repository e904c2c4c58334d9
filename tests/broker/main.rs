//! Black-box tests: each one starts the real binary and talks to it over a socket.

mod copy;
mod operating;
pub mod support;

mod admin;
mod blocking;
mod cases;
mod catalog;
mod data;
mod differential;
mod full_disk;
mod http;
mod keys;
mod kill;
mod limits;
mod lua;
mod policy;
mod power_cut;
mod protocol;
mod pubsub;
mod redis_crate;
mod script;
mod simulation;
mod soak;
mod storage;
