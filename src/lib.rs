//! Millrace: a durable message broker that speaks Redis Streams.

pub mod acl;
pub mod cli;
pub mod config;
pub mod copy;
pub mod glob;
pub mod remote;
pub mod resp;
pub mod tls;
