//! Copies one stream, or brings an earlier copy up to date.
//!
//! At every moment the target has each entry that the source still has, up to the target's last
//! ID. So a run can stop anywhere, new entries are those after that ID, and equal lengths show
//! that nothing was deleted without reading the old entries.

mod entries;
mod page;
mod pending;
mod policy;
mod summary;

pub use summary::Summary;

use super::Error;
use super::key::{Existing, Job, Kind};
use super::ledger::State;
use super::progress::Share;
use super::server::{Command, text};
use crate::remote::Reply;
use crate::state::EntryId;
use entries::Comparison;
use summary::Idempotency;

pub(super) fn copy(job: &mut Job, existing: &Existing) -> Result<(), Error> {
    let (source, tracked_ids) = Summary::read_with_tracked_ids(&mut job.link.source, job.key)?;
    if existing.kind == Kind::None {
        create(job, &source)?;
    } else {
        update(job, &source, existing)?;
    }
    let mut left_behind = Vec::new();
    if source
        .idempotency
        .is_some_and(|settings| settings != Idempotency::DEFAULT)
        && Summary::read(&mut job.link.target, job.key)?
            .idempotency
            .is_none()
    {
        left_behind.push("its XCFGSET settings, which the target lacks".to_owned());
    }
    if tracked_ids > 0 {
        left_behind.push(format!(
            "its {tracked_ids} recent idempotent IDs, which no command can read; \
             they expire once producers have been stopped for the stream's IDMP-DURATION"
        ));
    }
    if job.run.source_is_millrace {
        left_behind.extend(policy::carry(job, &source)?);
    }
    if left_behind.is_empty() {
        Ok(())
    } else {
        Err(Error::Without(left_behind.join("; and without ")))
    }
}

fn create(job: &mut Job, source: &Summary) -> Result<(), Error> {
    // Unlike an XADD and a trim, this leaves an empty stream's last ID and counters at zero.
    let make_empty: [Command; 2] = [
        &[b"XGROUP", b"CREATE", job.key, b"copy", b"0", b"MKSTREAM"],
        &[b"XGROUP", b"DESTROY", job.key, b"copy"],
    ];
    job.commit(
        &make_empty,
        State::Open {
            verified: EntryId::MIN,
            through: source.last_id,
        },
    )?;
    let target = Summary::read(&mut job.link.target, job.key)?;
    catch_up(job, source, &target, EntryId::MIN)
}

fn update(job: &mut Job, source: &Summary, existing: &Existing) -> Result<(), Error> {
    let target = Summary::read(&mut job.link.target, job.key)?;
    let verified = match existing.record.as_ref().map(|record| record.state) {
        _ if !target.is_ours(existing) => {
            adopt(job, source, &target, existing)?;
            target.last_id
        }
        _ if job.run.options.verify_all => EntryId::MIN,
        Some(State::Open { verified, .. }) => verified,
        _ if source.difference(&target).is_none()
            && !source.has_pending()
            && job.is_sealed(existing, target.fingerprint()) =>
        {
            return Ok(());
        }
        _ => target.last_id,
    };
    let outcome = check_lineage(job, source, &target).and_then(|()| {
        // An expiry from the last run must not fire halfway through this one.
        let open = State::Open {
            verified,
            through: source.last_id,
        };
        job.commit(&[&[b"PERSIST", job.key]], open)?;
        catch_up(job, source, &target, verified)
    });
    match outcome {
        // Entries cannot be inserted, so a stream that was replaced at the source starts over.
        Err(Error::Differs(_)) if job.source_restarted_since(existing) => Err(Error::LostAtSource),
        Err(Error::Differs(_)) if existing.record.is_some() => {
            let existing = job.look_at_target()?;
            job.remove(&existing)?;
            create(job, source)
        }
        outcome => outcome,
    }
}

/// Accepts a stream that we did not leave there only if the source has all that it holds.
fn adopt(
    job: &mut Job,
    source: &Summary,
    target: &Summary,
    existing: &Existing,
) -> Result<(), Error> {
    let is_plausible = match existing.record {
        Some(_) => source.difference(target).is_none(),
        None => target.last_id <= source.last_id && source.has_groups_of(target),
    };
    if !is_plausible {
        return Err(existing.refusal());
    }
    let mut share = job.run.progress.expect(target.length);
    let mut comparison = Comparison::down_from(target.last_id);
    loop {
        match comparison.step(job) {
            Ok(None) => return Ok(()),
            Ok(Some(window)) if window.deleted.is_empty() && !window.has_trimmed => {
                share.advance(window.matched);
            }
            Ok(Some(_)) | Err(Error::Differs(_)) => return Err(existing.refusal()),
            Err(error) => return Err(error),
        }
    }
}

/// Checks, before anything is written, that the source is a later state of the same stream.
fn check_lineage(job: &mut Job, source: &Summary, target: &Summary) -> Result<(), Error> {
    let counters = source.counters.zip(target.counters);
    if source.last_id < target.last_id
        || counters.is_some_and(|(source, target)| source.entries_added < target.entries_added)
    {
        return Err(Error::Differs("history"));
    }
    Comparison::down_from(target.last_id).step(job).map(drop)
}

/// The order matters: entries are made pending before they are trimmed or deleted, and a group's
/// count of entries read is set after the stream's count of entries added.
fn catch_up(
    job: &mut Job,
    source: &Summary,
    target: &Summary,
    verified: EntryId,
) -> Result<(), Error> {
    let missing = match source.counters.zip(target.counters) {
        Some((all, had)) => all
            .entries_added
            .saturating_sub(had.entries_added)
            .min(source.length),
        None => source.length.saturating_sub(target.length),
    };
    let to_compare = if verified < target.last_id {
        source.length
    } else {
        missing
    };
    let mut share = job.run.progress.expect(missing.saturating_add(to_compare));

    entries::append(job, source, target.last_id, &mut share)?;
    match_group_names(job, source, target)?;
    pending::reconcile(job, source, EntryId::MIN, source.last_id)?;
    let trim: Command = match source.first_id {
        Some(id) => &[b"XTRIM", job.key, b"MINID", &text(id)],
        None => &[b"XTRIM", job.key, b"MAXLEN", b"0"],
    };
    job.link.target.write(trim)?;
    verify_and_delete(job, source, verified, &mut share)?;
    set_counters(job, source, target)?;
    set_groups(job, source, target)?;
    finish(job, source)
}

fn match_group_names(job: &mut Job, source: &Summary, target: &Summary) -> Result<(), Error> {
    for name in target
        .groups
        .keys()
        .filter(|name| !source.groups.contains_key(*name))
    {
        job.link
            .target
            .write(&[b"XGROUP", b"DESTROY", job.key, name])?;
    }
    for name in source
        .groups
        .keys()
        .filter(|name| !target.groups.contains_key(*name))
    {
        job.link
            .target
            .write(&[b"XGROUP", b"CREATE", job.key, name, b"0"])?;
    }
    Ok(())
}

/// Compares the entries after `verified`, then older ones for as long as the target has too many.
fn verify_and_delete(
    job: &mut Job,
    source: &Summary,
    verified: EntryId,
    share: &mut Share,
) -> Result<(), Error> {
    let length: u64 = job.link.target.call(&[b"XLEN", job.key], Reply::integer)?;
    let mut surplus = length.saturating_sub(source.length);
    let max_deleted_id = source.counters.map(|counters| counters.max_deleted_id);
    let mut comparison = Comparison::down_from(source.last_id);
    while let Some(next) = comparison
        .next
        .filter(|&next| next > verified || surplus > 0)
    {
        if next <= verified {
            comparison.next = Some(max_deleted_id.map_or(next, |id| id.min(next)));
        }
        let Some(window) = comparison.step(job)? else {
            break;
        };
        share.advance(window.matched);
        if let (Some(&oldest), Some(&newest)) = (window.deleted.last(), window.deleted.first()) {
            // They may have been delivered, then deleted, since the pending lists were copied.
            pending::reconcile(job, source, oldest, newest)?;
        }
        for id in &window.deleted {
            job.link.target.write(&[b"XDEL", job.key, &text(id)])?;
        }
        surplus = surplus.saturating_sub(window.deleted.len() as u64);
    }
    Ok(())
}

fn set_counters(job: &mut Job, source: &Summary, target: &Summary) -> Result<(), Error> {
    let (key, server, last_id) = (job.key, &mut job.link.target, text(source.last_id));
    match source.counters.filter(|_| target.counters.is_some()) {
        Some(counters) => {
            let (added, deleted) = (text(counters.entries_added), text(counters.max_deleted_id));
            server.write(&[
                b"XSETID",
                key,
                &last_id,
                b"ENTRIESADDED",
                &added,
                b"MAXDELETEDID",
                &deleted,
            ])?;
        }
        None => server.write(&[b"XSETID", key, &last_id])?,
    }
    if let Some((wanted, present)) = source.idempotency.zip(target.idempotency)
        && wanted != present
    {
        let (duration, size) = (text(wanted.duration_s), text(wanted.max_size));
        server.write(&[
            b"XCFGSET",
            key,
            b"IDMP-DURATION",
            &duration,
            b"IDMP-MAXSIZE",
            &size,
        ])?;
    }
    Ok(())
}

fn set_groups(job: &mut Job, source: &Summary, target: &Summary) -> Result<(), Error> {
    let (key, server) = (job.key, &mut job.link.target);
    for (name, group) in &source.groups {
        let id = text(group.last_delivered_id);
        let read = group.entries_read.map_or_else(|| text(-1), text);
        let position: Command = match target.counters {
            Some(_) => &[b"XGROUP", b"SETID", key, name, &id, b"ENTRIESREAD", &read],
            None => &[b"XGROUP", b"SETID", key, name, &id],
        };
        server.write(position)?;
        let present = target.groups.get(name).map(|group| &group.consumers);
        for consumer in present.into_iter().flat_map(|consumers| consumers.keys()) {
            if !group.consumers.contains_key(consumer) {
                server.write(&[b"XGROUP", b"DELCONSUMER", key, name, consumer])?;
            }
        }
        for consumer in group.consumers.keys() {
            if present.is_none_or(|present| !present.contains_key(consumer)) {
                server.write(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer])?;
            }
        }
    }
    Ok(())
}

/// A source that has moved on cannot be matched, but its copy is a sound base for the next run.
fn finish(job: &mut Job, source: &Summary) -> Result<(), Error> {
    let target = Summary::read(&mut job.link.target, job.key)?;
    // After a long copy, the expiry read at the start may have been put off.
    job.look_at_source()?;
    let has_changed = Summary::read(&mut job.link.source, job.key)? != *source;
    if !has_changed && let Some(part) = source.difference(&target) {
        return Err(Error::Differs(part));
    }
    job.seal(&[], target.fingerprint())?;
    if has_changed {
        Err(Error::Changed)
    } else {
        Ok(())
    }
}
