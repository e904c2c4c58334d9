//! Work that the clock brings on: timeouts, expiry and queue policies.
//!
//! Each key and each blocked command says when it next needs attention, so nothing is scanned and
//! an idle broker sleeps.

use std::time::Duration;

use super::admin::idle;
use super::broker::{milliseconds, wall_clock};
use super::{Broker, Store, policy};
use crate::state::{Change, Name};

const SLICE_TIME: Duration = Duration::from_micros(500);

impl Broker {
    /// When [`Self::run_timers`] next has work, in milliseconds since the Unix epoch.
    pub fn next_timer_ms(&self) -> Option<u64> {
        let keys = self
            .engine
            .state()
            .databases()
            .filter_map(|(_, database)| database.next_due_ms());
        keys.chain(self.services.blocked.next_alarm_ms())
            .chain(idle::next_sweep_ms(&self.services))
            .min()
            .filter(|_| !self.services.is_stopping)
    }

    /// Does a slice of what is due.
    pub fn run_timers(&mut self) {
        let began = wall_clock();
        let mut now = began;
        idle::sweep_if_due(&mut self.services, milliseconds(now));
        while now.abs_diff(began) < SLICE_TIME && !self.services.is_stopping {
            let rang = self.ring_alarm(milliseconds(now));
            let tended = self.tend_next_key(milliseconds(now));
            self.serve_woken();
            if !rang && !tended {
                return;
            }
            now = wall_clock();
        }
    }

    fn tend_next_key(&mut self, now_ms: u64) -> bool {
        let Some((db, key, is_expired)) = self.next_due_key(now_ms) else {
            return false;
        };
        let mut store = Store::new(&mut self.engine, db, now_ms);
        if is_expired {
            store.commit(&key, Change::Deleted);
            self.services.stats.expired_keys += 1;
        } else {
            policy::tend(&mut store, &self.services, &key);
        }
        self.engine.end_unit();
        true
    }

    fn next_due_key(&self, now_ms: u64) -> Option<(u8, Name, bool)> {
        let firsts = self
            .engine
            .state()
            .databases()
            .filter_map(|(db, database)| Some((db, database.next_due()?)));
        let (db, (due_ms, object)) = firsts.min_by_key(|(_, (due_ms, _))| *due_ms)?;
        (due_ms <= now_ms).then(|| (db, object.key.clone(), object.is_expired(now_ms)))
    }
}
