//! Millrace: a durable message broker that speaks Redis Streams.

pub mod config;
pub mod glob;
pub mod resp;
