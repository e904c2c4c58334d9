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
mod http;
mod keys;
mod kill;
mod lua;
mod policy;
mod protocol;
mod pubsub;
mod redis_crate;
mod script;
mod storage;
