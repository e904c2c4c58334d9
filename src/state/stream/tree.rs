//! The copy-on-write B-tree behind a pending list.
//!
//! Entries are sorted by ID, and each node summarises its subtree. The summaries stand in for
//! indexes by consumer, by age and by deadline, which would each cost more than the entries do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::pending::{Owner, Pending};
use super::policy::Redelivery;
use crate::state::EntryId;

const LEAF_LEN: usize = 96;
const BRANCH_LEN: usize = 24;

/// What an ordered search sorts by: a time, and a tie-breaker.
pub type Rank = (u64, u64);

#[derive(Clone, Copy)]
pub struct Summary {
    first: EntryId,
    /// One bit for each owner below. Owners share bits, so a set bit is only a maybe.
    pub owners: u128,
    pub oldest: Rank,
    pub retry_ms: u64,
    pub dead_ms: u64,
}

impl Summary {
    const EMPTY: Self = Self {
        first: EntryId::MAX,
        owners: 0,
        oldest: (u64::MAX, u64::MAX),
        retry_ms: u64::MAX,
        dead_ms: u64::MAX,
    };

    #[inline]
    pub fn of(pending: &Pending, rules: &Redelivery) -> Self {
        let (retry_ms, dead_ms) = rules.deadlines(pending);
        // What was given back goes before even an entry that was claimed with TIME 0.
        let is_owned = pending.owner != super::Owner::NOBODY;
        let tie_break = u64::from(is_owned) << u32::BITS | u64::from(pending.turn);
        let oldest = (pending.delivered_ms, tie_break);
        Self {
            first: pending.id,
            owners: pending.owner.bit(),
            oldest,
            retry_ms,
            dead_ms,
        }
    }

    /// With the summary of later entries.
    #[inline]
    fn followed_by(self, later: Self) -> Self {
        Self {
            first: self.first,
            owners: self.owners | later.owners,
            oldest: self.oldest.min(later.oldest),
            retry_ms: self.retry_ms.min(later.retry_ms),
            dead_ms: self.dead_ms.min(later.dead_ms),
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub summary: Summary,
    body: Arc<Body>,
}

#[derive(Clone)]
enum Body {
    Leaf(Vec<Pending>),
    Branch(Vec<Node>),
}

impl Body {
    /// How many items there are, and how many there may be.
    fn fill(&self) -> (usize, usize) {
        match self {
            Self::Leaf(entries) => (entries.len(), LEAF_LEN),
            Self::Branch(children) => (children.len(), BRANCH_LEN),
        }
    }

    fn summarise(&self, rules: &Redelivery) -> Summary {
        let summary = match self {
            Self::Leaf(entries) => entries
                .iter()
                .map(|p| Summary::of(p, rules))
                .reduce(Summary::followed_by),
            Self::Branch(children) => children
                .iter()
                .map(|child| child.summary)
                .reduce(Summary::followed_by),
        };
        summary.unwrap_or(Summary::EMPTY)
    }
}

impl Default for Node {
    fn default() -> Self {
        Self {
            summary: Summary::EMPTY,
            body: Arc::new(Body::Leaf(Vec::new())),
        }
    }
}

impl Node {
    fn new(body: Body, rules: &Redelivery) -> Self {
        Self {
            summary: body.summarise(rules),
            body: Arc::new(body),
        }
    }

    pub fn get(&self, id: EntryId) -> Option<&Pending> {
        match &*self.body {
            Body::Leaf(entries) => entries.get(entries.binary_search_by_key(&id, |p| p.id).ok()?),
            Body::Branch(children) => children.get(child_for(children, id))?.get(id),
        }
    }

    /// The entries from `id` on, leaving out the subtrees whose summary `may_match` rejects.
    pub fn iter_from(
        &self,
        id: EntryId,
        may_match: impl Fn(&Summary) -> bool,
    ) -> impl Iterator<Item = &Pending> {
        let mut stack = Vec::new();
        let mut next = Some(self);
        let leaves = std::iter::from_fn(move || {
            loop {
                let node = next.take().or_else(|| next_sibling(&mut stack))?;
                match &*node.body {
                    _ if !may_match(&node.summary) => {}
                    Body::Leaf(entries) => {
                        return Some(&entries[entries.partition_point(|p| p.id < id)..]);
                    }
                    Body::Branch(children) => {
                        stack.push(children[child_for(children, id)..].iter())
                    }
                }
            }
        });
        leaves.flatten()
    }

    /// The entries ranked no later than `latest_ms`, lowest rank first, and then by ID.
    pub fn iter_ranked<'a>(
        &'a self,
        rules: &'a Redelivery,
        rank: fn(&Summary) -> Rank,
        latest_ms: u64,
    ) -> impl Iterator<Item = &'a Pending> {
        enum Item<'a> {
            Node(&'a Node),
            Entry(&'a Pending),
        }
        let (mut items, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut next = (rank(&self.summary).0 <= latest_ms).then_some(self);
        std::iter::from_fn(move || {
            loop {
                let node = match next.take() {
                    Some(root) => root,
                    None => match queue
                        .pop()
                        .map(|Reverse((_, _, at))| at)
                        .and_then(|at: usize| items.get(at))?
                    {
                        Item::Entry(pending) => return Some(*pending),
                        Item::Node(node) => node,
                    },
                };
                let mut offer = |summary: &Summary, item| {
                    if rank(summary).0 <= latest_ms {
                        queue.push(Reverse((rank(summary), summary.first, items.len())));
                        items.push(item);
                    }
                };
                match &*node.body {
                    Body::Leaf(entries) => entries
                        .iter()
                        .for_each(|p| offer(&Summary::of(p, rules), Item::Entry(p))),
                    Body::Branch(nodes) => {
                        nodes.iter().for_each(|n| offer(&n.summary, Item::Node(n)))
                    }
                }
            }
        })
    }

    /// The last entry that `is_wanted`.
    pub fn last(&self, is_wanted: &impl Fn(&Pending) -> bool) -> Option<&Pending> {
        match &*self.body {
            Body::Leaf(entries) => entries.iter().rfind(|pending| is_wanted(pending)),
            Body::Branch(children) => children
                .iter()
                .rev()
                .find_map(|child| child.last(is_wanted)),
        }
    }

    /// For each item, in ascending order of ID, replaces the entry (or its absence) with what
    /// `change` returns. Call this on the root.
    pub fn edit<T: Keyed>(
        &mut self,
        items: &[T],
        rules: &Redelivery,
        change: &mut impl FnMut(&T, Option<&Pending>) -> Option<Pending>,
    ) {
        self.edit_below(items, rules, change);
        loop {
            match &*self.body {
                Body::Branch(children) if children.len() <= 1 => {
                    *self = children.first().cloned().unwrap_or_default();
                }
                body if body.fill().0 > body.fill().1 => {
                    *self = Self::new(Body::Branch(rebalanced(vec![self.clone()], rules)), rules);
                }
                _ => return,
            }
        }
    }

    fn edit_below<T: Keyed>(
        &mut self,
        mut items: &[T],
        rules: &Redelivery,
        change: &mut impl FnMut(&T, Option<&Pending>) -> Option<Pending>,
    ) {
        let body = Arc::make_mut(&mut self.body);
        match body {
            Body::Leaf(entries) => edit_leaf(entries, items, change),
            Body::Branch(children) => {
                let mut unbalanced = false;
                while let Some(item) = items.first() {
                    let at = child_for(children, item.id());
                    let bound = children.get(at + 1).map(|next| next.summary.first);
                    let count =
                        items.partition_point(|item| bound.is_none_or(|bound| item.id() < bound));
                    let (mine, rest) = items.split_at(count.max(1));
                    let child = &mut children[at];
                    let (first, (len_before, _)) = (child.summary.first, child.body.fill());
                    child.edit_below(mine, rules, change);
                    let (len, most) = child.body.fill();
                    if len == 0 {
                        // Keeps the children sorted until the empty one is removed below.
                        child.summary.first = first;
                    }
                    unbalanced |=
                        len == 0 || len > most || (len < most / 4 && len_before >= most / 4);
                    items = rest;
                }
                if unbalanced {
                    *children = rebalanced(std::mem::take(children), rules);
                }
            }
        }
        self.summary = body.summarise(rules);
    }

    /// Brings every summary up to date with new rules.
    pub fn resummarise(&mut self, rules: &Redelivery) {
        if let Body::Branch(_) = &*self.body
            && let Body::Branch(children) = Arc::make_mut(&mut self.body)
        {
            children
                .iter_mut()
                .for_each(|child| child.resummarise(rules));
        }
        self.summary = self.body.summarise(rules);
    }
}

/// Something that names an entry.
pub trait Keyed {
    fn id(&self) -> EntryId;
}

impl Keyed for EntryId {
    fn id(&self) -> EntryId {
        *self
    }
}

impl<T> Keyed for (EntryId, T) {
    fn id(&self) -> EntryId {
        self.0
    }
}

impl Keyed for Pending {
    fn id(&self) -> EntryId {
        self.id
    }
}

fn child_for(children: &[Node], id: EntryId) -> usize {
    children
        .partition_point(|child| child.summary.first <= id)
        .saturating_sub(1)
}

fn next_sibling<'a>(stack: &mut Vec<std::slice::Iter<'a, Node>>) -> Option<&'a Node> {
    while stack.pop_if(|siblings| siblings.len() == 0).is_some() {}
    stack.last_mut()?.next()
}

fn edit_leaf<T: Keyed>(
    entries: &mut Vec<Pending>,
    items: &[T],
    change: &mut impl FnMut(&T, Option<&Pending>) -> Option<Pending>,
) {
    let known = entries.len();
    let (mut at, mut removed, mut unsorted) = (0, false, false);
    for item in items {
        while at < known && entries[at].id < item.id() {
            at += 1;
        }
        let old = entries[..known].get(at).filter(|old| old.id == item.id());
        match (old.is_some(), change(item, old)) {
            (true, Some(new)) => entries[at] = new,
            (true, None) => (entries[at].owner, removed) = (Owner::REMOVED, true),
            (false, Some(new)) => {
                unsorted |= at < known;
                entries.push(new);
            }
            (false, None) => {}
        }
    }
    if removed {
        entries.retain(|pending| pending.owner != Owner::REMOVED);
        if entries.len() < entries.capacity() / 2 {
            entries.shrink_to(entries.len().max(4));
        }
    }
    if unsorted {
        entries.sort_by_key(|pending| pending.id);
    }
}

/// Drops empty siblings, splits overfull ones and joins neighbours that fit in one node.
fn rebalanced(siblings: Vec<Node>, rules: &Redelivery) -> Vec<Node> {
    let mut kept: Vec<Node> = Vec::with_capacity(siblings.len() + 1);
    for node in siblings {
        let (len, most) = node.body.fill();
        match (&*node.body, kept.last_mut()) {
            _ if len == 0 => {}
            (Body::Leaf(entries), _) if len > most => {
                kept.extend(
                    entries
                        .chunks(most)
                        .map(|part| Node::new(Body::Leaf(part.to_vec()), rules)),
                );
            }
            (Body::Branch(children), _) if len > most => {
                kept.extend(
                    children
                        .chunks(most)
                        .map(|part| Node::new(Body::Branch(part.to_vec()), rules)),
                );
            }
            (body, Some(last)) if last.body.fill().0 + len <= most => {
                let joined = match (&*last.body, body) {
                    (Body::Leaf(left), Body::Leaf(right)) => {
                        Body::Leaf([&left[..], right].concat())
                    }
                    (Body::Branch(left), Body::Branch(right)) => {
                        Body::Branch([&left[..], right].concat())
                    }
                    _ => unreachable!("siblings have the same height"),
                };
                *last = Node::new(joined, rules);
            }
            _ => kept.push(node),
        }
    }
    kept
}
