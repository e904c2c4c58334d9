//! Blocked commands.
//!
//! A blocked command is kept as its request. It is run again, in the order of blocking, right after
//! each command, transaction or timer that wakes one of its lines, so it sees a transaction whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::broker::{milliseconds, wall_clock};
use super::client::Client;
use super::table::Row;
use super::{Args, Broker, ClientKey, Context, Failure, Outcome, Reply, dispatch};
use crate::engine::{Line, Ticket, Waiters};
use crate::resp::OwnedRequest;
use crate::state::{EntryId, Name};

/// What a command waits for.
pub struct Wait {
    pub lines: Vec<Line>,
    /// Whether it may stay blocked when those behind it in a line could go on. If nobody is
    /// choosy, a wake-up stops at the first who gets nothing.
    pub is_choosy: bool,
    /// Only the first call's lines, deadline and `resume` count.
    pub deadline_ms: Option<u64>,
    /// When to run it again even though nothing has woken it.
    pub retry_ms: Option<u64>,
    pub resume: Resume,
    pub on_timeout: fn(&mut Reply),
}

/// Reads a timeout in milliseconds, where 0 is none.
pub fn parse_deadline(args: &mut Args, now_ms: u64) -> Outcome<Option<u64>> {
    match args.integer_or("timeout is not an integer or out of range")? {
        ..0 => Err(Failure::new("timeout is negative")),
        0 => Ok(None),
        // The clock is cut to whole milliseconds, so one more keeps the wait from being short.
        ms => ms
            .checked_add(now_ms as i64)
            .map(|at_ms| Some(at_ms as u64 + 1))
            .ok_or_else(|| Failure::new("timeout is out of range")),
    }
}

/// What a command leaves for its next run.
#[derive(Clone)]
pub enum Resume {
    /// The IDs that XREAD reads after, with `$` resolved.
    After(Arc<[EntryId]>),
    /// Who is reading in a group.
    Consumer(Name),
    /// A pop from a list needs only to know that it has waited.
    Pop,
    /// WAIT has nothing to remember.
    Replicas,
    /// The frame that WAITAOF waits to see synced.
    Sync { sequence: u64 },
    /// The request that SAVE waits for, and how often maintenance had failed before it.
    Checkpoint { request: u64, failures: u64 },
}

pub struct Blocked {
    row: &'static Row,
    request: OwnedRequest,
    ticket: Ticket,
    pub wait: Wait,
}

impl Blocked {
    fn alarm(&self) -> Option<(u64, Ticket)> {
        let times = [self.wait.deadline_ms, self.wait.retry_ms];
        Some((times.into_iter().flatten().min()?, self.ticket))
    }
}

#[derive(Default)]
pub struct BlockedClients {
    by_ticket: HashMap<Ticket, ClientKey>,
    alarms: BTreeSet<(u64, Ticket)>,
}

impl BlockedClients {
    pub fn count(&self) -> usize {
        self.by_ticket.len()
    }

    pub fn client(&self, ticket: Ticket) -> Option<ClientKey> {
        self.by_ticket.get(&ticket).copied()
    }

    pub fn next_alarm_ms(&self) -> Option<u64> {
        self.alarms.first().map(|&(at_ms, _)| at_ms)
    }

    pub(super) fn park(
        &mut self,
        client: &mut Client,
        waiters: &mut Waiters,
        row: &'static Row,
        request: OwnedRequest,
        wait: Wait,
    ) {
        let blocked = Blocked {
            row,
            request,
            ticket: waiters.join(&wait.lines, wait.is_choosy),
            wait,
        };
        self.by_ticket.insert(blocked.ticket, client.key);
        self.alarms.extend(blocked.alarm());
        client.blocked = Some(blocked);
    }

    /// Takes a client out of its lines, without answering it.
    pub(super) fn release(
        &mut self,
        client: &mut Client,
        waiters: &mut Waiters,
    ) -> Option<Blocked> {
        let blocked = client.blocked.take()?;
        waiters.leave(&blocked.wait.lines, blocked.ticket);
        self.by_ticket.remove(&blocked.ticket);
        blocked
            .alarm()
            .inspect(|alarm| _ = self.alarms.remove(alarm));
        Some(blocked)
    }

    /// Ends a client's wait with the reply that `write` gives it.
    pub(super) fn answer(
        &mut self,
        client: &mut Client,
        waiters: &mut Waiters,
        write: impl FnOnce(&Wait, &mut Reply),
    ) {
        let Some(blocked) = self.release(client, waiters) else {
            return;
        };
        let mut reply = Reply::new(client.protocol);
        write(&blocked.wait, &mut reply);
        client.mailbox.post(|mail| {
            mail.replies.push(reply);
            mail.is_unblocked = true;
        });
    }
}

impl Broker {
    /// Runs the blocked commands that changes have woken.
    #[inline]
    pub fn serve_woken(&mut self) {
        if self.engine.waiters.has_woken() && !self.services.is_stopping {
            self.serve_lines();
        }
    }

    fn serve_lines(&mut self) {
        while let Some(line) = self.engine.waiters.next_woken() {
            let mut last = Ticket::default();
            while let Some((ticket, has_choosy)) = self.engine.waiters.next_in(&line, last) {
                if !self.retry(ticket) && !has_choosy {
                    break;
                }
                last = ticket;
            }
        }
    }

    /// Deals with the first alarm, if it is due.
    pub(super) fn ring_alarm(&mut self, now_ms: u64) -> bool {
        let alarms = &mut self.services.blocked.alarms;
        let Some(&(_, ticket)) = alarms.first().filter(|&&(at_ms, _)| at_ms <= now_ms) else {
            return false;
        };
        alarms.pop_first();
        self.retry(ticket);
        true
    }

    /// Runs a blocked command again, or times it out. True if it is blocked no longer.
    fn retry(&mut self, ticket: Ticket) -> bool {
        let key = self.services.blocked.client(ticket);
        let Some(mut client) = key.and_then(|key| self.services.clients.check_out(key)) else {
            return true;
        };
        if let Some(mut blocked) = client.blocked.take() {
            let (mut reply, now) = (Reply::new(client.protocol), wall_clock());
            let wait = self.in_context(&mut client, &mut reply, now, |cx| rerun(cx, &blocked));
            let is_over = blocked
                .wait
                .deadline_ms
                .is_some_and(|deadline_ms| deadline_ms <= milliseconds(now));
            let queue = &mut self.services.blocked;
            if let Some(wait) = &wait {
                blocked
                    .alarm()
                    .inspect(|alarm| _ = queue.alarms.remove(alarm));
                blocked.wait.retry_ms = wait.retry_ms;
                queue.alarms.extend(blocked.alarm());
            }
            client.blocked = Some(blocked);
            if wait.is_none() || is_over {
                queue.answer(&mut client, &mut self.engine.waiters, |_, answer| {
                    *answer = reply;
                    wait.inspect(|wait| (wait.on_timeout)(answer));
                });
            }
        }
        let is_served = client.blocked.is_none();
        self.services.clients.check_in(client);
        is_served
    }
}

fn rerun(cx: &mut Context, blocked: &Blocked) -> Option<Wait> {
    let (row, request) = (blocked.row, blocked.request.as_request());
    if let Err(failure) = dispatch::admit(cx, row.command.flags, request.len_bytes()) {
        dispatch::reject(cx, Some(row), failure);
        return None;
    }
    cx.resumed = Some(blocked.wait.resume.clone());
    dispatch::run(cx, row, request);
    cx.wait.take()
}
