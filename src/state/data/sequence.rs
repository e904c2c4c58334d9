//! A copy-on-write B-tree of items in a given order, behind lists and sorted sets.
//!
//! Each node counts the items below it, so any rank is reached in logarithmic time. All leaves are
//! at one depth, and only the root can be empty.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeSeq, Serializer};

/// A node that reaches this many items or children is split.
const WIDTH: usize = 32;

#[derive(Clone)]
pub struct Sequence<T> {
    len: usize,
    /// A copy of the first item, so that a search need not go down to each child's leaf.
    first: Option<T>,
    node: Arc<Node<T>>,
}

#[derive(Clone)]
enum Node<T> {
    Leaf(VecDeque<T>),
    Branch(Vec<Sequence<T>>),
}

impl<T: Clone> Node<T> {
    fn first(&self) -> Option<T> {
        match self {
            Self::Leaf(items) => items.front().cloned(),
            Self::Branch(children) => children.first()?.first.clone(),
        }
    }
}

impl<T: Clone> Default for Sequence<T> {
    fn default() -> Self {
        Self::of(Node::Leaf(VecDeque::new()))
    }
}

impl<T> Sequence<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Leaves out what the items point to. Nodes are about half full.
    pub fn heap_bytes(&self) -> usize {
        (2 * self.len + 4) * size_of::<T>()
    }

    fn width(&self) -> usize {
        match &*self.node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.len(),
        }
    }

    /// How many items come before the first that `is_before` rejects, if they are sorted.
    pub fn partition_point(&self, is_before: &impl Fn(&T) -> bool) -> usize {
        match &*self.node {
            Node::Leaf(items) => items.partition_point(is_before),
            Node::Branch(children) => {
                let index = children[1..]
                    .partition_point(|child| child.first.as_ref().is_some_and(is_before));
                total(&children[..index]) + children[index].partition_point(is_before)
            }
        }
    }

    /// The leaf that holds a rank, and the rank within it.
    fn leaf(&self, rank: usize) -> (&VecDeque<T>, usize) {
        match &*self.node {
            Node::Leaf(items) => (items, rank),
            Node::Branch(children) => {
                let (index, rank) = locate(children, self.len, rank);
                children[index].leaf(rank)
            }
        }
    }

    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = &T> {
        // A walk mostly stays in the leaf that it was last in.
        let mut last: Option<(&VecDeque<T>, usize)> = None;
        (ranks.start..ranks.end.min(self.len)).filter_map(move |rank| {
            let near = last.and_then(|(items, start)| items.get(rank.checked_sub(start)?));
            near.or_else(|| {
                let (items, index) = self.leaf(rank);
                last = Some((items, rank - index));
                items.get(index)
            })
        })
    }
}

impl<T: Clone> Sequence<T> {
    fn of(node: Node<T>) -> Self {
        let len = match &node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => total(children),
        };
        let (first, node) = (node.first(), Arc::new(node));
        Self { len, first, node }
    }

    pub fn insert(&mut self, rank: usize, item: T) {
        if let Some(later) = self.insert_below(rank.min(self.len), item) {
            *self = Self::of(Node::Branch(vec![self.clone(), later]));
        }
    }

    /// Returns the later half, if the node had to split.
    fn insert_below(&mut self, rank: usize, item: T) -> Option<Self> {
        let len = self.len;
        self.len += 1;
        if rank == 0 {
            self.first = Some(item.clone());
        }
        let later = Self::of(match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => {
                items.insert(rank, item);
                Node::Leaf((items.len() >= WIDTH).then(|| items.split_off(WIDTH / 2))?)
            }
            Node::Branch(children) => {
                let (index, rank) = locate(children, len, rank);
                let later = children[index].insert_below(rank, item)?;
                children.insert(index + 1, later);
                Node::Branch((children.len() >= WIDTH).then(|| children.split_off(WIDTH / 2))?)
            }
        });
        self.len -= later.len;
        Some(later)
    }

    pub fn remove(&mut self, rank: usize) -> Option<T> {
        let item = (rank < self.len).then(|| self.remove_below(rank))?;
        while let Node::Branch(children) = &*self.node
            && let [only] = &children[..]
        {
            *self = only.clone();
        }
        item
    }

    fn remove_below(&mut self, rank: usize) -> Option<T> {
        let len = self.len;
        self.len -= 1;
        let item = match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => items.remove(rank),
            Node::Branch(children) => {
                let (index, rank) = locate(children, len, rank);
                let item = children[index].remove_below(rank);
                if children[index].len == 0 {
                    children.remove(index);
                } else {
                    merge_if_sparse(children, index.saturating_sub(1));
                }
                item
            }
        };
        if rank == 0 {
            self.first = self.node.first();
        }
        item
    }
}

impl<T: Serialize> Serialize for Sequence<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = serializer.serialize_seq(Some(self.len))?;
        (self.range(0..self.len)).try_for_each(|item| items.serialize_element(item))?;
        items.end()
    }
}

fn total<T>(children: &[Sequence<T>]) -> usize {
    children.iter().map(Sequence::len).sum()
}

/// The child that holds a rank, and the rank within it. The rank `len` is in the last child.
fn locate<T>(children: &[Sequence<T>], len: usize, mut rank: usize) -> (usize, usize) {
    let last = children.len() - 1;
    if let Some(rank) = rank.checked_sub(len - children[last].len) {
        return (last, rank);
    }
    let mut index = 0;
    while rank >= children[index].len {
        rank -= children[index].len;
        index += 1;
    }
    (index, rank)
}

/// Joins the child at `index` and the next, if together they fill no more than half a node.
fn merge_if_sparse<T: Clone>(children: &mut Vec<Sequence<T>>, index: usize) {
    if !matches!(&children[index..], [a, b, ..] if a.width() + b.width() <= WIDTH / 2) {
        return;
    }
    let later = children.remove(index + 1);
    let earlier = &mut children[index];
    earlier.len += later.len;
    match (
        Arc::make_mut(&mut earlier.node),
        Arc::unwrap_or_clone(later.node),
    ) {
        (Node::Leaf(items), Node::Leaf(more)) => items.extend(more),
        (Node::Branch(children), Node::Branch(more)) => children.extend(more),
        _ => unreachable!("all leaves are at one depth"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_sorted_vector_and_leaves_clones_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut sequence, mut model) = (Sequence::default(), Vec::new());
        let mut clones = Vec::new();
        for insert_percent in [90, 50, 10, 0, 80, 0] {
            for _ in 0..5000 {
                if rng.u32(0..100) < insert_percent {
                    let item = rng.u32(..);
                    let rank = model.partition_point(|&other| other < item);
                    assert_eq!(sequence.partition_point(&|&other| other < item), rank);
                    sequence.insert(rank, item);
                    model.insert(rank, item);
                } else {
                    let rank = rng.usize(0..=model.len()) * rng.usize(0..=1);
                    let expected = (rank < model.len()).then(|| model.remove(rank));
                    assert_eq!(sequence.remove(rank), expected);
                }
            }
            clones.push((sequence.clone(), model.clone()));
        }
        for (sequence, model) in clones {
            assert!(sequence.range(0..usize::MAX).eq(&model));
            let third = model.len() / 3;
            let middle = sequence.range(third..2 * third);
            assert!(middle.rev().eq(model[third..2 * third].iter().rev()));
        }
    }
}
