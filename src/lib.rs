//! Millrace: a durable message broker that speaks Redis Streams.
