//! The one lock, and the signals that follow from what is done under it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::gate::Gate;
use super::histograms::CommitHistograms;
use crate::command::Broker;
use crate::engine::{Engine, EngineOwner};
use crate::log::Position;

pub struct Shared {
    guarded: Mutex<Guarded>,
    pub commits: CommitHistograms,
    pub(super) gate: Gate,
    pub(super) commit_wanted: Notify,
    pub(super) timer_moved: Notify,
    pub(super) stop_requested: Notify,
    chores_wanted: Condvar,
}

struct Guarded {
    broker: Broker,
    /// When the timer task will wake by itself.
    timer_ms: Option<u64>,
    is_committer_awake: bool,
}

impl Shared {
    pub(super) fn new(broker: Broker) -> Self {
        Self {
            gate: Gate::new(broker.engine.log().committed()),
            guarded: Mutex::new(Guarded {
                broker,
                timer_ms: None,
                is_committer_awake: true,
            }),
            commits: CommitHistograms::default(),
            commit_wanted: Notify::new(),
            timer_moved: Notify::new(),
            stop_requested: Notify::new(),
            chores_wanted: Condvar::new(),
        }
    }

    /// Runs `f` under the lock. Keep it short: every client waits.
    pub fn with<T>(&self, f: impl FnOnce(&mut Broker) -> T) -> T {
        self.locked(&mut self.guarded.lock(), |guarded| f(&mut guarded.broker))
    }

    /// Waits until what was logged before this position may be shown.
    pub async fn committed(&self, position: Position) {
        poll_fn(|cx| {
            if self.gate.committed(position, Some(cx.waker())) < position {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
        .await;
    }

    fn locked<T>(&self, guarded: &mut Guarded, f: impl FnOnce(&mut Guarded) -> T) -> T {
        let outcome = f(guarded);
        let Guarded {
            broker,
            timer_ms,
            is_committer_awake,
        } = guarded;
        broker.serve_woken();
        if !*is_committer_awake && broker.engine.log().backlog_bytes() > 0 {
            *is_committer_awake = true;
            self.commit_wanted.notify_one();
        }
        if let Some(next_ms) = broker
            .next_timer_ms()
            .filter(|&next_ms| timer_ms.is_none_or(|ms| next_ms < ms))
        {
            *timer_ms = Some(next_ms);
            self.timer_moved.notify_one();
        }
        if broker.engine.has_chores() {
            self.chores_wanted.notify_one();
        }
        if broker.services.is_stopping {
            self.stop_requested.notify_one();
        }
        outcome
    }

    /// For the committer: if `f` finds nothing to commit, the next record wakes it.
    pub(super) fn find_commit<T>(&self, f: impl FnOnce(&mut Broker) -> Option<T>) -> Option<T> {
        self.locked(&mut self.guarded.lock(), |guarded| {
            let found = f(&mut guarded.broker);
            guarded.is_committer_awake = found.is_some();
            found
        })
    }

    /// For the timer task: does a slice of what is due, and says when more is.
    pub(super) fn run_timers(&self) -> Option<u64> {
        self.locked(&mut self.guarded.lock(), |guarded| {
            guarded.broker.run_timers();
            guarded.timer_ms = guarded.broker.next_timer_ms();
            guarded.timer_ms
        })
    }

    pub(super) fn wait_for_chores(&self, timeout: Duration) {
        let mut guarded = self.guarded.lock();
        self.chores_wanted.wait_while_for(
            &mut guarded,
            |guarded| !guarded.broker.engine.has_chores(),
            timeout,
        );
    }
}

impl EngineOwner for Shared {
    fn with_engine<T>(&self, f: impl FnOnce(&mut Engine) -> T) -> T {
        let mut guarded = self.guarded.lock();
        let outcome = self.locked(&mut guarded, |guarded| f(&mut guarded.broker.engine));
        // Hands the lock to a waiting client, or a run of short steps would be one long stall.
        MutexGuard::unlock_fair(guarded);
        outcome
    }
}
