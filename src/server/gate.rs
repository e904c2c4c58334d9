//! Holds replies back until the log that they depend on is committed.

use std::task::Waker;

use parking_lot::Mutex;

use crate::log::Position;

pub struct Gate(Mutex<Inner>);

struct Inner {
    committed: Position,
    waiting: Vec<(Position, Waker)>,
    /// How many were waiting when the gate last moved.
    last_crowd: usize,
}

impl Gate {
    pub fn new(committed: Position) -> Self {
        Self(Mutex::new(Inner {
            committed,
            waiting: Vec::new(),
            last_crowd: 0,
        }))
    }

    /// How much is committed. If that is less than `wanted`, `waker` is woken once it is not.
    pub fn committed(&self, wanted: Position, waker: Option<&Waker>) -> Position {
        let mut inner = self.0.lock();
        if inner.committed < wanted {
            inner
                .waiting
                .extend(waker.map(|waker| (wanted, waker.clone())));
        }
        inner.committed
    }

    /// Whether fewer are waiting than were for the last batch.
    pub fn expects_more(&self) -> bool {
        let inner = self.0.lock();
        inner.waiting.len() < inner.last_crowd
    }

    pub fn advance(&self, committed: Position) {
        let mut inner = self.0.lock();
        inner.committed = committed;
        inner.last_crowd = inner.waiting.len();
        inner
            .waiting
            .extract_if(.., |(wanted, _)| *wanted <= committed)
            .for_each(|(_, waker)| waker.wake());
    }
}
