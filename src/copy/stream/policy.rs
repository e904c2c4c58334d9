//! What only a stream on Millrace has: policies, scheduled messages and entries held for order.
//!
//! A policy acts as soon as it is set, and would change a copy that a later run must find as it
//! was left. So only a final run sets policies, after the stream is verified.

use bytes::Bytes;

use super::Summary;
use crate::copy::Error;
use crate::copy::key::Job;
use crate::copy::server::text;
use crate::remote::Reply;
use crate::state::EntryId;

/// Sets the source's policies at the target. Returns what is left behind.
pub(super) fn carry(job: &mut Job, source: &Summary) -> Result<Vec<String>, Error> {
    let (mut left_behind, mut policies) = (Vec::new(), Vec::new());
    let stream_options = read_options(job, &[job.key])?;
    policies.push((vec![job.key], stream_options));
    for (name, group) in &source.groups {
        let scope = vec![job.key, b"GROUP", name];
        let options = read_options(job, &scope)?;
        if options.iter().step_by(2).any(|name| name == "order-by")
            && let held @ 1.. = count_held(job, group.last_delivered_id, group.lag)?
        {
            left_behind.push(format!(
                "the delivery of {held} entries that ORDER-BY holds back in group \"{}\"; \
                 let its consumers finish them at the source",
                name.escape_ascii()
            ));
        }
        policies.push((scope, options));
    }
    policies.retain(|(_, options)| !options.is_empty());
    if job.run.target_is_millrace && job.run.options.is_final {
        policies
            .iter()
            .try_for_each(|(scope, options)| set_options(job, scope, options))?;
    } else if !policies.is_empty() {
        left_behind.push(if job.run.target_is_millrace {
            "its policies, which a run with --final sets".to_owned()
        } else {
            "its policies, which the target lacks".to_owned()
        });
    }
    let scheduled: u64 = (job.link.source).call(&[b"XSCHEDULED", job.key], Reply::integer)?;
    if scheduled > 0 {
        left_behind.push(format!("its {scheduled} scheduled messages"));
    }
    Ok(left_behind)
}

/// `scope` is the key, and perhaps `GROUP` and a name.
fn read_options(job: &mut Job, scope: &[&[u8]]) -> Result<Vec<Bytes>, Error> {
    let command = [&[&b"XPOLICY"[..], b"GET"], scope].concat();
    (job.link.source).call(&command, |reply| reply.each(Reply::argument))
}

fn set_options(job: &mut Job, scope: &[&[u8]], options: &[Bytes]) -> Result<(), Error> {
    let clear = [&[&b"XPOLICY"[..], b"DEL"], scope].concat();
    let mut set = [&[&b"XPOLICY"[..], b"SET"], scope].concat();
    set.extend(options.iter().map(Bytes::as_ref));
    job.link.target.transact(&[&clear, &set])?;
    job.link.target.settle()
}

/// Held entries count towards a group's lag, although they lie before its last delivered ID.
fn count_held(job: &mut Job, mut after: EntryId, lag: Option<u64>) -> Result<u64, Error> {
    let mut unexplained = lag.unwrap_or(0);
    while let Some(first) = after.next().filter(|_| unexplained > 0) {
        let command = [b"XRANGE", job.key, &text(first), b"+", b"COUNT", b"100"];
        let ids: Vec<EntryId> = job.link.source.call(&command, |reply| {
            reply.each(|entry| entry.tuple().and_then(|[id, _]| id.parse()))
        })?;
        let Some(&last) = ids.last() else { break };
        (after, unexplained) = (last, unexplained.saturating_sub(ids.len() as u64));
    }
    Ok(unexplained)
}
