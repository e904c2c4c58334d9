//! The limits of one run of a script.
//!
//! Luau counts its own heap. A small table can stand for a vast tree, so whatever is built from
//! Lua values outside that heap is checked here as it grows.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::watchdog::Watchdog;
use crate::command::{Failure, Outcome};
use crate::config::Settings;

/// How deeply tables may nest in a reply or in JSON. It is also serde_json's limit.
const MAX_DEPTH: usize = 127;

#[derive(Clone, Copy)]
pub struct Budget<'a> {
    is_late: &'a AtomicBool,
    time_ms: u64,
    pub memory_bytes: usize,
}

impl<'a> Budget<'a> {
    pub fn starting_now(settings: &Settings, watchdog: &'a Watchdog) -> Self {
        Self {
            is_late: watchdog.allow(Duration::from_millis(settings.script_time_limit)),
            time_ms: settings.script_time_limit,
            memory_bytes: settings.script_memory_limit,
        }
    }

    #[inline]
    pub fn check_time(&self) -> Outcome {
        if self.is_late.load(Relaxed) {
            return Err(Failure::new(format_args!(
                "Script stopped: it ran for longer than script-time-limit ({} ms)",
                self.time_ms
            )));
        }
        Ok(())
    }

    #[inline]
    pub fn check_size(&self, bytes: usize) -> Outcome {
        if bytes > self.memory_bytes {
            return Err(out_of_memory());
        }
        Ok(())
    }

    /// For each step of writing out a tree of tables, which has taken `bytes` so far.
    #[inline]
    pub fn check_output(&self, bytes: usize, depth: usize) -> Outcome {
        if depth > MAX_DEPTH {
            return Err(Failure::new(format_args!(
                "Cannot serialise, excessive nesting ({depth})"
            )));
        }
        self.check_size(bytes)?;
        self.check_time()
    }
}

pub fn out_of_memory() -> Failure {
    Failure::new("Script stopped: it needs more than script-memory-limit")
}

impl From<mlua::Error> for Failure {
    fn from(error: mlua::Error) -> Self {
        Self::new(error)
    }
}
