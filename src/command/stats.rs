//! Counters for INFO and the metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Failure;
use super::table::{self, Row};

/// Scripts can make up error codes, so the table of them is bounded.
const MAX_ERROR_CODES: usize = 128;

pub struct Stats {
    pub connections: u64,
    pub rejected_connections: u64,
    pub expired_keys: u64,
    /// Bytes received and sent by connections that have closed.
    pub(super) closed_traffic: [u64; 2],
    /// What open connections had moved when the counters were last reset.
    pub(super) uncounted_traffic: [u64; 2],
    /// By [`Row::index`].
    pub commands: Vec<CommandStats>,
    pub errors: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub time: Duration,
    pub rejected: u64,
    pub failed: u64,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            connections: 0,
            rejected_connections: 0,
            expired_keys: 0,
            closed_traffic: [0; 2],
            uncounted_traffic: [0; 2],
            commands: vec![CommandStats::default(); table::rows().len()],
            errors: BTreeMap::new(),
        }
    }
}

impl Stats {
    /// Bytes received and sent, given those of the connections that are open.
    pub(super) fn traffic(&self, open: [u64; 2]) -> [u64; 2] {
        [0, 1].map(|way| {
            (self.closed_traffic[way] + open[way]).saturating_sub(self.uncounted_traffic[way])
        })
    }

    #[inline]
    pub(super) fn count_call(&mut self, row: &Row, time: Duration) {
        let command = &mut self.commands[row.index];
        command.calls += 1;
        command.time += time;
    }

    pub(super) fn count_failure(&mut self, row: &Row, failure: &Failure) {
        self.commands[row.index].failed += 1;
        self.count_error(failure);
    }

    pub(super) fn count_rejection(&mut self, row: Option<&Row>, failure: &Failure) {
        row.inspect(|row| self.commands[row.index].rejected += 1);
        self.count_error(failure);
    }

    fn count_error(&mut self, failure: &Failure) {
        let code = failure
            .text()
            .iter()
            .take(32)
            .take_while(|byte| byte.is_ascii_uppercase());
        let code: String = code.map(|&byte| char::from(byte)).collect();
        if self.errors.len() < MAX_ERROR_CODES || self.errors.contains_key(&code) {
            *self.errors.entry(code).or_default() += 1;
        }
    }
}
