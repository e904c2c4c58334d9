//! The Redis protocol: framing requests and writing replies.

mod double;
mod reader;
mod request;
mod words;
mod writer;

pub use double::format_double;
pub use reader::{Limits, ProtocolError, RequestReader};
pub use request::{OwnedRequest, Request, parse_integer};
pub use words::split_words;
pub use writer::{Protocol, Writer, bulk_strings, write_bulk, write_header};
