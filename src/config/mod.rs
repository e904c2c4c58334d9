//! The broker's settings, and the three places they come from.
//!
//! Flags beat `MILLRACE_*` variables, which beat the file. All three become [`Directive`]s, so
//! they accept the same values and fail in the same words. No message repeats a secret.

mod directive;
mod foreign;
mod load;
mod settings;
mod syntax;

pub use directive::{Directive, Error, Origin, read_lines};
pub use load::{Loaded, load};
pub use settings::{Declaration, SetError, Settings};
pub use syntax::{
    AppendFsync, BindAddress, LogFormat, LogLevel, TlsAuthClients, TlsProtocol, parse_size,
};
