//! Makes a group's pending list at the target equal to the source's, a page at a time.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::Summary;
use crate::copy::Error;
use crate::copy::key::Job;
use crate::copy::server::{Command, Server, parse_time, text};
use crate::remote::{self, Reply};
use crate::state::EntryId;

const PAGE_ENTRIES: usize = 1000;
/// Groups asked about in one round trip.
const GROUPS_AT_ONCE: usize = 64;

struct Delivery {
    /// None after XNACK.
    owner: Option<Bytes>,
    time_ms: u64,
    count: u64,
}

type Deliveries = BTreeMap<EntryId, Delivery>;

impl Delivery {
    fn matches(&self, other: &Self, slack_ms: u64) -> bool {
        (&self.owner, self.count) == (&other.owner, other.count)
            && self.time_ms.abs_diff(other.time_ms) <= slack_ms
    }
}

/// The IDs that any group has pending at the source, from `from` up to the ID also returned.
pub(super) fn ids(
    job: &mut Job,
    source: &Summary,
    from: EntryId,
    mut through: EntryId,
) -> Result<(BTreeSet<EntryId>, EntryId), Error> {
    let server = &mut job.link.source;
    let (start, end, count) = (text(from), text(through), text(PAGE_ENTRIES));
    let commands: Vec<_> = (source.groups.keys())
        .map(|group| [b"XPENDING", job.key, group, &start, &end, &count])
        .collect();
    let mut ids = BTreeSet::new();
    for commands in commands.chunks(GROUPS_AT_ONCE) {
        server.ask(
            &commands
                .iter()
                .map(|command| &command[..])
                .collect::<Vec<_>>(),
        )?;
        for _ in commands {
            let page = server.answer(|reply| parse_page(reply, 0))?;
            through = through.min(cut_at(&page).unwrap_or(through));
            ids.extend(page.into_keys());
        }
    }
    ids.retain(|&id| id <= through);
    Ok((ids, through))
}

/// Brings every group's pending entries in `from..=through` up to date, and reads them back.
pub(super) fn reconcile(
    job: &mut Job,
    source: &Summary,
    from: EntryId,
    through: EntryId,
) -> Result<(), Error> {
    for group in source.groups.keys() {
        let mut next = Some(from);
        while let Some(from) = next.filter(|&from| from <= through) {
            next = reconcile_page(job, group, from, through)?.next();
        }
    }
    Ok(())
}

/// Returns the ID that it got to.
fn reconcile_page(
    job: &mut Job,
    group: &[u8],
    from: EntryId,
    through: EntryId,
) -> Result<EntryId, Error> {
    let (key, slack_ms, target) = (job.key, job.run.clock_slack_ms, &mut job.link.target);
    let mut wanted = read(&mut job.link.source, key, group, from, through)?;
    let through = cut_at(&wanted).unwrap_or(through);
    let present = read(target, key, group, from, through)?;
    let through = cut_at(&present).unwrap_or(through);
    wanted.retain(|&id, _| id <= through);

    let agrees = |present: &Deliveries, (id, delivery): (&EntryId, &Delivery)| {
        present
            .get(id)
            .is_some_and(|found| found.matches(delivery, slack_ms))
    };
    let is_complete = |present: &Deliveries| {
        present.len() == wanted.len() && wanted.iter().all(|pair| agrees(present, pair))
    };
    if is_complete(&present) {
        return Ok(through);
    }
    for id in present.keys().filter(|id| !wanted.contains_key(id)) {
        target.write(&[b"XACK", key, group, &text(id)])?;
    }
    for (id, delivery) in wanted.iter().filter(|&pair| !agrees(&present, pair)) {
        let (id, time, count) = (text(id), text(delivery.time_ms), text(delivery.count));
        let command: Command = match &delivery.owner {
            Some(owner) => &[
                b"XCLAIM",
                key,
                group,
                owner,
                b"0",
                &id,
                b"TIME",
                &time,
                b"RETRYCOUNT",
                &count,
                b"FORCE",
                b"JUSTID",
            ],
            None => &[
                b"XNACK",
                key,
                group,
                b"FAIL",
                b"IDS",
                b"1",
                &id,
                b"RETRYCOUNT",
                &count,
                b"FORCE",
            ],
        };
        target.write(command)?;
    }
    if is_complete(&read(target, key, group, from, through)?) {
        Ok(through)
    } else {
        Err(Error::Differs("pending entries"))
    }
}

/// XPENDING gives idle times, so the clock is read in the same transaction.
fn read(
    server: &mut Server,
    key: &[u8],
    group: &[u8],
    from: EntryId,
    through: EntryId,
) -> Result<Deliveries, Error> {
    let list = [
        b"XPENDING",
        key,
        group,
        &text(from),
        &text(through),
        &text(PAGE_ENTRIES),
    ];
    server.transact(&[&[b"TIME"], &list])?;
    let now_ms = server.answer(parse_time)?;
    server.answer(|reply| parse_page(reply, now_ms))
}

fn parse_page(reply: Reply, now_ms: u64) -> Result<Deliveries, remote::Error> {
    let parse = |row: Reply| {
        let [id, owner, idle_ms, count] = row.tuple()?;
        // A consumer may be named "", so it is the idle time of -1 that marks an unowned entry.
        let idle_ms = u64::try_from(idle_ms.integer::<i64>()?).ok();
        let delivery = Delivery {
            owner: Some(owner.bytes()?).filter(|owner| idle_ms.is_some() || !owner.is_empty()),
            time_ms: idle_ms.map_or(0, |idle_ms| now_ms.saturating_sub(idle_ms)),
            count: count.integer()?,
        };
        Ok((id.parse()?, delivery))
    };
    reply.items()?.into_iter().map(parse).collect()
}

/// The last ID of a page that is full, and so may have more after it.
fn cut_at(page: &Deliveries) -> Option<EntryId> {
    page.keys()
        .next_back()
        .copied()
        .filter(|_| page.len() >= PAGE_ENTRIES)
}
