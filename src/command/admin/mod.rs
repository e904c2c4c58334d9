//! Commands for operators and their tools: looking at the server, and steering it.

pub mod catalog;
pub mod clients;
pub mod config;
pub mod idle;
pub mod info;
pub mod monitor;
pub mod server;
pub mod slowlog;
pub mod wait;

mod process;
mod secrets;
mod syntax;

use super::Flags;

const ADMIN: &[Flags] = &[Flags::ADMIN, Flags::NO_SCRIPT];
