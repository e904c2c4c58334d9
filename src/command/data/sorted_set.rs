//! Sorted sets.

use std::ops::Range;

use foldhash::HashMap;
use serde_bytes::Bytes;

use super::float::{parse_bound, parse_score, write_score};
use super::{
    GROWS, READS, SHRINKS, parse_pop_count, ranks_through, removal_of, reply_count, write_ranks,
};
use crate::acl::Access;
use crate::command::args::Keyword;
use crate::command::{Args, Command, Context, Failure, Flags, Outcome, Reply};
use crate::state::data::{Addition, Blob, End, SortedSet};

pub const COMMANDS: &[Command] = &[
    Command::new("zadd", -4, zadd, GROWS)
        .key(1, Access::WRITE)
        .doc(
            "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
            "Adds members to a sorted set, or changes their scores.",
        ),
    Command::new("zrem", -3, zrem, SHRINKS)
        .key(1, Access::WRITE)
        .doc("key member [member ...]", "Removes members."),
    Command::new("zremrangebyscore", 4, zremrangebyscore, &[Flags::WRITE])
        .key(1, Access::WRITE)
        .doc("key min max", "Removes the members in a range of scores."),
    Command::new("zpopmin", -2, zpopmin, SHRINKS)
        .key(1, Access::READ_WRITE)
        .doc("key [count]", "Removes and returns the lowest members."),
    Command::new("zcard", 2, zcard, READS)
        .key(1, Access::METADATA)
        .doc("key", "Counts the members of a sorted set."),
    Command::new("zcount", 4, zcount, READS)
        .key(1, Access::READ)
        .doc("key min max", "Counts the members in a range of scores."),
    Command::new("zscore", 3, zscore, READS)
        .key(1, Access::READ)
        .doc("key member", "Returns a member's score."),
    Command::new(
        "zrange",
        -4,
        |cx, args| range(cx, args, false),
        &[Flags::READ],
    )
    .key(1, Access::READ)
    .doc(
        "key start stop [BYSCORE] [REV] [LIMIT offset count] [WITHSCORES]",
        "Returns the members in a range of ranks or scores.",
    ),
    Command::new(
        "zrangebyscore",
        -4,
        |cx, args| range(cx, args, true),
        &[Flags::READ],
    )
    .key(1, Access::READ)
    .doc(
        "key min max [WITHSCORES] [LIMIT offset count]",
        "Returns the members in a range of scores.",
    ),
];

#[derive(Default)]
struct AddOptions {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_changed: bool,
    increments: bool,
}

impl AddOptions {
    /// Leaves `args` at the pairs of score and member.
    fn parse(args: &mut Args) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(word) = args.peek() {
            *match Keyword::new(word).upper() {
                b"NX" => &mut options.only_new,
                b"XX" => &mut options.only_existing,
                b"GT" => &mut options.only_greater,
                b"LT" => &mut options.only_less,
                b"CH" => &mut options.counts_changed,
                b"INCR" => &mut options.increments,
                _ => break,
            } = true;
            args.next();
        }
        let exclusive = [options.only_new, options.only_greater, options.only_less];
        Err(if args.is_done() || !args.len().is_multiple_of(2) {
            Failure::syntax()
        } else if options.only_new && options.only_existing {
            Failure::new("XX and NX options at the same time are not compatible")
        } else if exclusive.into_iter().filter(|&is_set| is_set).count() > 1 {
            Failure::new("GT, LT, and/or NX options at the same time are not compatible")
        } else if options.increments && args.len() > 2 {
            Failure::new("INCR option supports a single increment-element pair")
        } else {
            return Ok(options);
        })
    }

    /// The score that a member gets, unless the options leave it alone.
    fn decide(&self, old: Option<f64>, given: f64) -> Outcome<Option<f64>> {
        let Some(old) = old.filter(|_| !self.only_new) else {
            return Ok((old.is_none() && !self.only_existing).then_some(given));
        };
        let new = if self.increments { old + given } else { given };
        if new.is_nan() {
            return Err(Failure::new("resulting score is not a number (NaN)"));
        }
        let is_refused = (self.only_greater && new <= old) || (self.only_less && new >= old);
        Ok((!is_refused).then_some(new))
    }
}

fn zadd(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let options = AddOptions::parse(&mut args)?;
    let pairs = std::iter::from_fn(|| args.next().zip(args.next()));
    let given = pairs.map(|(score, member)| Ok((member, parse_score(score)?)));
    let given = given.collect::<Outcome<Vec<_>>>()?;
    let set = cx.store.sorted_set(key)?;
    // A member can be named twice, and then sees its first score.
    let mut earlier = HashMap::default();
    let (mut changes, mut added, mut last_score) = (Vec::new(), 0, None);
    for &(member, score) in &given {
        let old = (earlier.get(member).copied()).or_else(|| set?.score(member));
        last_score = options.decide(old, score)?;
        if let Some(new) = last_score.filter(|&new| Some(new) != old) {
            added += usize::from(old.is_none());
            changes.push((Bytes::new(member), new));
            if given.len() > 1 {
                earlier.insert(member, new);
            }
        }
    }
    match (options.increments, options.counts_changed) {
        (true, _) => write_score(cx.reply, last_score),
        (false, true) => cx.reply.integer(changes.len()),
        (false, false) => cx.reply.integer(added),
    }
    if !changes.is_empty() {
        let count = set.map_or(0, SortedSet::count);
        cx.store.add(key, count, Addition::Scores(changes));
    }
    Ok(())
}

fn zrem(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let Some(set) = cx.store.sorted_set(key)? else {
        return reply_count(cx, 0);
    };
    let removal = removal_of(args, |member| set.score(member).is_some());
    let removed = cx.store.remove(key, set.count(), removal);
    reply_count(cx, removed)
}

/// The size of a set, and the ranks in it that `min max` select.
fn select_scores(cx: &Context, key: &[u8], mut args: Args) -> Outcome<(usize, Range<usize>)> {
    let (min, max) = (parse_bound(args.bytes()?)?, parse_bound(args.bytes()?)?);
    let set = cx.store.sorted_set(key)?;
    Ok(set.map_or((0, 0..0), |set| (set.count(), set.ranks_between(min, max))))
}

fn zremrangebyscore(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    let (count, ranks) = select_scores(cx, key, args)?;
    let removed = cx.store.remove_ranks(key, count, ranks);
    reply_count(cx, removed)
}

fn zcount(cx: &mut Context, mut args: Args) -> Outcome {
    let (_, ranks) = select_scores(cx, args.bytes()?, args)?;
    reply_count(cx, ranks.len())
}

fn zcard(cx: &mut Context, mut args: Args) -> Outcome {
    let set = cx.store.sorted_set(args.bytes()?)?;
    reply_count(cx, set.map_or(0, SortedSet::count))
}

fn zscore(cx: &mut Context, mut args: Args) -> Outcome {
    let (set, member) = (cx.store.sorted_set(args.bytes()?)?, args.bytes()?);
    write_score(cx.reply, set.and_then(|set| set.score(member)));
    Ok(())
}

fn zpopmin(cx: &mut Context, mut args: Args) -> Outcome {
    let key = args.bytes()?;
    if args.len() > 1 {
        return Err(Failure::syntax());
    }
    let wanted = parse_pop_count(&mut args)?;
    let Some(set) = cx.store.sorted_set(key)? else {
        cx.reply.array(0);
        return Ok(());
    };
    let ranks = 0..wanted.unwrap_or(1).min(set.count());
    let shape = match wanted {
        Some(_) => Shape::with_scores(cx.reply),
        None => Shape::Alternating,
    };
    shape.write(cx.reply, set, ranks.clone(), End::Left);
    cx.store.remove_ranks(key, set.count(), ranks);
    Ok(())
}

/// How a reply lists members.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Members,
    /// Each member, and then its score.
    Alternating,
    Pairs,
}

impl Shape {
    fn with_scores(reply: &Reply) -> Self {
        if reply.is_resp3() {
            Self::Pairs
        } else {
            Self::Alternating
        }
    }

    fn write(self, reply: &mut Reply, set: &SortedSet, ranks: Range<usize>, end: End) {
        reply.array(ranks.len() * if self == Self::Alternating { 2 } else { 1 });
        reply.listing(set, ranks, move |reply, set, ranks| {
            let members = set.range(ranks.clone());
            write_ranks(reply, members, ranks, end, |reply, (score, member)| {
                self.write_member(reply, member, *score);
            })
        });
    }

    fn write_member(self, reply: &mut Reply, member: &Blob, score: f64) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.value(member.shared());
        if self != Self::Members {
            write_score(reply, Some(score));
        }
    }
}

/// ZRANGE, or ZRANGEBYSCORE if `is_by_score` from the start.
fn range(cx: &mut Context, mut args: Args, mut is_by_score: bool) -> Outcome {
    let (key, mut limits) = (args.bytes()?, args);
    args.nth(1);
    let may_reverse = !is_by_score;
    let (mut is_reversed, mut shape, mut offset, mut wanted) = (false, Shape::Members, 0, -1);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"WITHSCORES" => shape = Shape::with_scores(cx.reply),
            b"LIMIT" if args.len() >= 2 => (offset, wanted) = (args.integer()?, args.integer()?),
            b"REV" if may_reverse && !is_reversed => is_reversed = true,
            b"BYSCORE" if !is_by_score => is_by_score = true,
            _ => return Err(Failure::syntax()),
        }
    }
    let (set, ranks);
    if is_by_score {
        let (from, to) = (parse_bound(limits.bytes()?)?, parse_bound(limits.bytes()?)?);
        let (min, max) = if is_reversed { (to, from) } else { (from, to) };
        set = cx.store.sorted_set(key)?;
        let all = set.map_or(0..0, |set| set.ranks_between(min, max));
        // A negative offset skips everything, and a negative count takes everything.
        let at_most = |number: i64, most: usize| usize::try_from(number).unwrap_or(most).min(most);
        let skipped = at_most(offset, all.len());
        let part = skipped..skipped + at_most(wanted, all.len() - skipped);
        ranks = part_of(all, part, is_reversed);
    } else if wanted == -1 {
        let (start, stop) = (limits.integer()?, limits.integer()?);
        set = cx.store.sorted_set(key)?;
        let count = set.map_or(0, SortedSet::count);
        ranks = part_of(0..count, ranks_through(start, stop, count), is_reversed);
    } else {
        return Err(Failure::new(
            "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    }
    match set {
        Some(set) if is_reversed => shape.write(cx.reply, set, ranks, End::Right),
        Some(set) => shape.write(cx.reply, set, ranks, End::Left),
        None => cx.reply.array(0),
    }
    Ok(())
}

/// The ranks at these distances from the start of `all`, or from its end.
fn part_of(all: Range<usize>, part: Range<usize>, from_end: bool) -> Range<usize> {
    if from_end {
        all.end - part.end..all.end - part.start
    } else {
        all.start + part.start..all.start + part.end
    }
}
