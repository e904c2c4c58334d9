//! Counters for INFO and the metrics.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Failure;
use super::table::{self, Row};

/// Scripts can make up error codes, so the table of them is bounded.
const MAX_ERROR_CODES: usize = 128;

const SAMPLE_INTERVAL_MS: u64 = 100;
/// The rate of commands is their mean over this long.
const RATE_WINDOW_MS: u64 = 1600;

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
    /// Recent times, each with the number of calls before it.
    pub(super) samples: VecDeque<(u64, u64)>,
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
            samples: VecDeque::new(),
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

    pub fn total_calls(&self) -> u64 {
        self.commands.iter().map(|command| command.calls).sum()
    }

    /// Called before each turn, so that an idle broker needs no timer for the rate.
    #[inline]
    pub(super) fn sample(&mut self, now_ms: u64) {
        let last = self.samples.back();
        if last.is_none_or(|&(at_ms, _)| now_ms.abs_diff(at_ms) >= SAMPLE_INTERVAL_MS) {
            (self.samples).retain(|&(at_ms, _)| is_recent(at_ms, now_ms));
            self.samples.push_back((now_ms, self.total_calls()));
        }
    }

    pub(super) fn calls_per_second(&self, now_ms: u64) -> u64 {
        let mut samples = self.samples.iter();
        let oldest = samples.find(|&&(at_ms, _)| is_recent(at_ms, now_ms));
        oldest.map_or(0, |&(_, calls)| self.total_calls() - calls) * 1000 / RATE_WINDOW_MS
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

fn is_recent(at_ms: u64, now_ms: u64) -> bool {
    (now_ms.saturating_sub(RATE_WINDOW_MS)..=now_ms).contains(&at_ms)
}
