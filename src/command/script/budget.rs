//! The limits of one run of a script.
//!
//! Luau counts its own heap. A small table can stand for a vast tree, so whatever is built from
//! Lua values outside that heap is checked here as it grows.

use std::time::{Duration, Instant};

use mlua::Lua;

use crate::command::{Failure, Outcome};
use crate::config::Settings;

/// How deeply tables may nest in a reply or in JSON. It is also serde_json's limit.
const MAX_DEPTH: usize = 127;

#[derive(Clone, Copy)]
pub struct Budget {
    began: Instant,
    time: Duration,
    pub memory_bytes: usize,
}

impl Budget {
    pub fn starting_now(settings: &Settings) -> Self {
        Self {
            began: Instant::now(),
            time: Duration::from_millis(settings.script_time_limit),
            memory_bytes: settings.script_memory_limit,
        }
    }

    /// The budget of the script that is running.
    pub fn of(lua: &Lua) -> Outcome<Self> {
        let budget = lua.app_data_ref::<Self>().map(|budget| *budget);
        budget.ok_or_else(|| Failure::new("no script is running"))
    }

    pub fn check_time(&self) -> Outcome {
        if self.began.elapsed() > self.time {
            return Err(Failure::new(format_args!(
                "Script stopped: it ran for longer than script-time-limit ({} ms)",
                self.time.as_millis()
            )));
        }
        Ok(())
    }

    pub fn check_size(&self, bytes: usize) -> Outcome {
        if bytes > self.memory_bytes {
            return Err(out_of_memory());
        }
        Ok(())
    }

    /// For each step of writing out a tree of tables, which has taken `bytes` so far.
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
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::from((*cause).clone()),
            mlua::Error::MemoryError(_) => out_of_memory(),
            other => Self::new(other),
        }
    }
}
