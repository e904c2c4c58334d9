//! Who is blocked on what, in the order they blocked.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::state::{Change, DATABASES, GroupChange, Name, Record};

/// A blocked command's place in its lines. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Something to wait for.
#[derive(Clone)]
pub enum Line {
    /// A change to a key. The members of a group have a line of their own.
    Key {
        db: u8,
        key: Name,
        group: Option<Name>,
    },
    /// A sync or a checkpoint.
    Progress,
}

#[derive(Default)]
struct Queue {
    /// Each with whether it is choosy: it may stay blocked although those behind it could go on.
    tickets: BTreeMap<Ticket, bool>,
    choosy: usize,
    is_woken: bool,
}

impl Queue {
    fn wake(&mut self, woken: &mut VecDeque<Line>, line: impl FnOnce() -> Line) {
        if !self.tickets.is_empty() && !std::mem::replace(&mut self.is_woken, true) {
            woken.push_back(line());
        }
    }
}

struct KeyQueues {
    key: Name,
    plain: Queue,
    groups: BTreeMap<Name, Queue>,
}

impl KeyQueues {
    fn wake_all(&mut self, db: u8, woken: &mut VecDeque<Line>) {
        let groups = self
            .groups
            .iter_mut()
            .map(|(name, queue)| (Some(name), queue));
        for (group, queue) in [(None, &mut self.plain)].into_iter().chain(groups) {
            queue.wake(woken, || Line::Key {
                db,
                key: self.key.clone(),
                group: group.cloned(),
            });
        }
    }
}

#[derive(Default)]
pub struct Waiters {
    by_key: [HashMap<Name, KeyQueues>; DATABASES],
    progress: Queue,
    woken: VecDeque<Line>,
    last_ticket: Ticket,
}

impl Waiters {
    pub fn join(&mut self, lines: &[Line], is_choosy: bool) -> Ticket {
        self.last_ticket.0 += 1;
        for line in lines {
            let queue = match line {
                Line::Progress => &mut self.progress,
                Line::Key { db, key, group } => {
                    let new = || KeyQueues {
                        key: key.clone(),
                        plain: Queue::default(),
                        groups: BTreeMap::new(),
                    };
                    let queues = self.by_key[usize::from(*db)]
                        .entry(key.clone())
                        .or_insert_with(new);
                    match group {
                        Some(group) => queues.groups.entry(group.clone()).or_default(),
                        None => &mut queues.plain,
                    }
                }
            };
            if queue.tickets.insert(self.last_ticket, is_choosy).is_none() {
                queue.choosy += usize::from(is_choosy);
            }
        }
        self.last_ticket
    }

    pub fn leave(&mut self, lines: &[Line], ticket: Ticket) {
        for line in lines {
            let Some(queue) = self.queue(line) else {
                continue;
            };
            queue.choosy -= usize::from(queue.tickets.remove(&ticket) == Some(true));
            if let (true, Line::Key { db, key, group }) = (queue.tickets.is_empty(), line) {
                let keys = &mut self.by_key[usize::from(*db)];
                let Some(queues) = keys.get_mut(key) else {
                    continue;
                };
                if let Some(group) = group {
                    queues.groups.remove(group);
                }
                if queues.groups.is_empty() && queues.plain.tickets.is_empty() {
                    keys.remove(key);
                }
            }
        }
    }

    fn queue(&mut self, line: &Line) -> Option<&mut Queue> {
        let Line::Key { db, key, group } = line else {
            return Some(&mut self.progress);
        };
        let queues = self.by_key[usize::from(*db)].get_mut(key)?;
        group.as_ref().map_or(Some(&mut queues.plain), |group| {
            queues.groups.get_mut(group)
        })
    }

    #[inline]
    pub fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub fn next_woken(&mut self) -> Option<Line> {
        let line = self.woken.pop_front()?;
        if let Some(queue) = self.queue(&line) {
            queue.is_woken = false;
        }
        Some(line)
    }

    /// The first in the line behind `after`, and whether the line has anyone choosy.
    pub fn next_in(&mut self, line: &Line, after: Ticket) -> Option<(Ticket, bool)> {
        let queue = self.queue(line)?;
        Some((
            *queue.tickets.range(Ticket(after.0 + 1)..).next()?.0,
            queue.choosy > 0,
        ))
    }

    pub fn of_group(&self, db: u8, key: &[u8], group: &[u8]) -> impl Iterator<Item = Ticket> {
        let queue = self.by_key[usize::from(db)]
            .get(key)
            .and_then(|queues| queues.groups.get(group));
        queue
            .into_iter()
            .flat_map(|queue| queue.tickets.keys().copied())
    }

    /// How many keys have waiters, and how many of those have group readers.
    pub fn key_counts(&self) -> (usize, usize) {
        let keys = || self.by_key.iter().flat_map(HashMap::values);
        (
            keys().count(),
            keys().filter(|queues| !queues.groups.is_empty()).count(),
        )
    }

    pub fn wake_group(&mut self, db: u8, key: &[u8], group: &[u8]) {
        if let Some(queues) = self.by_key[usize::from(db)].get_mut(key)
            && let Some(queue) = queues.groups.get_mut(group)
        {
            queue.wake(&mut self.woken, || Line::Key {
                db,
                key: queues.key.clone(),
                group: Some(group.into()),
            });
        }
    }

    pub fn awaits_progress(&self) -> bool {
        !self.progress.tickets.is_empty()
    }

    pub(super) fn wake_on_progress(&mut self) {
        self.progress.wake(&mut self.woken, || Line::Progress);
    }

    /// Wakes whoever the record may concern.
    #[inline]
    pub(super) fn notice(&mut self, record: &Record) {
        match record.change {
            Change::Swapped { with } => [record.db, with]
                .into_iter()
                .for_each(|db| self.wake_database(db)),
            _ if self.by_key[usize::from(record.db)].is_empty() => {}
            Change::Flushed => self.wake_database(record.db),
            Change::Renamed { to } => [record.key, to]
                .into_iter()
                .for_each(|key| self.wake_key(record.db, key)),
            Change::Stream(_) | Change::Expires { .. } => {}
            Change::Group {
                change: GroupChange::ConsumerSeen { .. },
                ..
            } => {}
            Change::Group { name, .. } => self.wake_group(record.db, record.key, name),
            _ => self.wake_key(record.db, record.key),
        }
    }

    fn wake_key(&mut self, db: u8, key: &[u8]) {
        if let Some(queues) = self.by_key[usize::from(db)].get_mut(key) {
            queues.wake_all(db, &mut self.woken);
        }
    }

    fn wake_database(&mut self, db: u8) {
        self.by_key[usize::from(db)]
            .values_mut()
            .for_each(|queues| queues.wake_all(db, &mut self.woken));
    }
}
