//! Black-box tests: each one starts the real binary and talks to it over a socket.

pub mod support;
