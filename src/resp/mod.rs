//! The Redis protocol.

mod words;

pub use words::split_words;
