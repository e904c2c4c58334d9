//! The client side: a small blocking RESP2 connection to Millrace or any Redis-like server.
//!
//! No error, and no `Display` or `Debug` output, ever contains a password.

mod address;
mod connection;
mod pipeline;
mod reply;
mod tls;

use std::io;

pub use address::Address;
pub use connection::Connection;
pub use pipeline::Pipeline;
pub use reply::Reply;
pub use tls::TlsFiles;

/// What can go wrong between a URL and a reply. Callers add which server it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; the form is redis[s]://[[user]:password@]host[:port][/database]")]
    Url(String),
    #[error(transparent)]
    TlsFile(#[from] crate::tls::Error),
    #[error("TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the server closed the connection")]
    Closed,
    #[error("the server did not answer in time")]
    TimedOut,
    #[error(transparent)]
    Io(io::Error),
    #[error("unexpected reply: wanted {0}")]
    Unexpected(&'static str),
    /// An error reply. Unlike the others, it leaves the connection usable.
    #[error("{0}")]
    Refused(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Closed,
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Io(error),
        }
    }
}
