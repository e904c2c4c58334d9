//! Millrace: a durable message broker that speaks Redis Streams.

pub mod acl;
pub mod cli;
pub mod command;
pub mod config;
pub mod copy;
pub mod engine;
pub mod glob;
pub mod http;
pub mod log;
pub mod offline;
pub mod remote;
pub mod resp;
pub mod server;
pub mod state;
pub mod tls;
