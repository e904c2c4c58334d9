//! XPOLICY, and the rows for it and for the schedule commands.

use super::options::{Policy, Shown, expand};
use super::{order, redelivery, schedule};
use crate::acl::Access;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Store};
use crate::state::stream::{GroupPolicy, Stream};
use crate::state::{GroupChange, StreamChange};

pub const COMMANDS: &[Command] = &[
    Command::container("xpolicy", XPOLICY).doc("", "Manages queue policies."),
    Command::new(
        "xschedule",
        -6,
        schedule::xschedule,
        &[Flags::GROW, Flags::FAST],
    )
    .key(1, Access::WRITE)
    .doc(
        "key <AFTER duration | AT unix-ms> field value [field value ...]",
        "Stores a message, to be added to the stream when it is due.",
    ),
    Command::new(
        "xunschedule",
        3,
        schedule::xunschedule,
        &[Flags::WRITE, Flags::FAST],
    )
    .key(1, Access::WRITE)
    .doc("key token", "Cancels a scheduled message."),
    Command::new(
        "xscheduled",
        2,
        schedule::xscheduled,
        &[Flags::READ, Flags::FAST],
    )
    .key(1, Access::METADATA)
    .doc("key", "Counts the scheduled messages that are waiting."),
];

const XPOLICY: &[Command] = &[
    Command::new("xpolicy|set", -5, set, &[Flags::WRITE])
        .key(2, Access::READ_WRITE)
        .doc(
            "key [GROUP group] option value [option value ...]",
            "Sets options of a stream's or a group's policy.",
        ),
    Command::new("xpolicy|get", -3, get, &[Flags::READ])
        .key(2, Access::READ)
        .doc("key [GROUP group]", "Shows the options that are in force."),
    Command::new("xpolicy|del", -3, del, &[Flags::WRITE])
        .key(2, Access::READ_WRITE)
        .doc(
            "key [GROUP group] [option ...]",
            "Removes these options, or all of them.",
        ),
    Command::help("xpolicy|help"),
];

/// The key, and the group if one is named.
fn target<'a>(args: &mut Args<'a>) -> Outcome<(&'a [u8], Option<&'a [u8]>)> {
    Ok((
        args.bytes()?,
        args.take_if("GROUP").then(|| args.bytes()).transpose()?,
    ))
}

fn find_stream<'a>(store: &'a Store, key: &[u8]) -> Outcome<&'a Stream> {
    let missing = || {
        Failure::new(
            "no such key: create the stream first, with XADD or XGROUP CREATE ... MKSTREAM",
        )
    };
    store.stream(key)?.ok_or_else(missing)
}

fn get(cx: &mut Context, mut args: Args) -> Outcome {
    let (key, group) = target(&mut args)?;
    args.finish()?;
    let options = match group {
        Some(group) => cx.store.existing_group(key, group)?.1.policy.shown(),
        None => find_stream(&cx.store, key)?.policy.shown(),
    };
    cx.reply.map(options.len());
    for (name, value) in options {
        match value {
            Shown::Number(number) => cx.reply.field(name).integer(number),
            Shown::Text(text) => cx.reply.field(name).bulk(text),
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Edit {
    Set,
    Remove,
}

impl Edit {
    fn apply<P: Policy>(self, old: &P, mut words: Args) -> Outcome<P> {
        let mut policy = old.clone();
        let edited = match self {
            Self::Set if words.is_done() => return Err(Failure::arity("xpolicy|set")),
            Self::Set => policy.set_all(words),
            Self::Remove if words.is_done() => return Ok(P::default()),
            Self::Remove => words.try_for_each(|name| policy.set(name, None)),
        };
        edited
            .and_then(|()| policy.check())
            .map(|()| policy)
            .map_err(Failure::new)
    }
}

fn set(cx: &mut Context, args: Args) -> Outcome {
    change(cx, args, Edit::Set)
}

fn del(cx: &mut Context, args: Args) -> Outcome {
    change(cx, args, Edit::Remove)
}

fn change(cx: &mut Context, mut args: Args, edit: Edit) -> Outcome {
    let (key, group) = target(&mut args)?;
    if let Some(group) = group {
        let policy = edit.apply(&cx.store.existing_group(key, group)?.1.policy, args)?;
        change_group(cx, key, group, policy)?;
    } else {
        let policy = edit.apply(&find_stream(&cx.store, key)?.policy, args)?;
        cx.store.commit_stream(key, StreamChange::PolicySet(policy));
    }
    cx.reply.ok();
    Ok(())
}

fn change_group(cx: &mut Context, key: &[u8], name: &[u8], mut policy: GroupPolicy) -> Outcome {
    let (stream, group) = cx.store.existing_group(key, name)?;
    if policy.dead_letter != group.policy.dead_letter {
        policy.dead_letter = policy
            .dead_letter
            .map(|template| expand(&template, key, name));
    }
    if let Some(target) = &policy.dead_letter {
        // The broker will write there on this user's behalf.
        if !cx
            .client
            .user
            .as_ref()
            .is_some_and(|user| user.may_access(target, Access::WRITE))
        {
            return Err(Failure::coded(
                "NOPERM No permissions to write to the DEAD-LETTER key",
            ));
        } else if redelivery::leads_to_in(&cx.store, target, key) {
            return Err(Failure::new(
                "dead letters would go round in a loop: choose a DEAD-LETTER stream that does not lead back to this one",
            ));
        }
        cx.store.stream(target).map_err(|_| {
            Failure::coded("WRONGTYPE The DEAD-LETTER key holds something other than a stream")
        })?;
    }
    let new_field = policy
        .order_by
        .as_ref()
        .filter(|_| policy.order_by != group.policy.order_by);
    let lanes = new_field
        .map(|field| order::assign_lanes(&cx.store, stream, group, field))
        .transpose()?;
    cx.store
        .commit_group(key, name, GroupChange::PolicySet(Box::new(policy)));
    lanes
        .into_iter()
        .for_each(|lanes| cx.store.commit_group(key, name, lanes));
    Ok(())
}
