//! A copy-on-write set of numbers, in which ranks are found in logarithmic time.
//!
//! It is a trie whose nodes count their members. A node that is empty or full takes no memory, so
//! a long stretch is cheap, and scattered members cost about a bit each.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use triomphe::Arc;

const WORD_BITS: u64 = u64::BITS as u64;
const LEAF_WORDS: usize = 32;
const LEAF_SPAN: u64 = LEAF_WORDS as u64 * WORD_BITS;
const PARTS: usize = 16;

/// Some numbers, and which of them are members: bit `n % 64` stands for `n`. One that is longer
/// than a word is all members or none.
type Stretch = (Range<u64>, u64);

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<Stretch>", into = "Vec<Stretch>")]
pub struct Bitmap {
    root: Node,
    /// How many numbers the root stands for.
    span: u64,
}

#[derive(Clone, Default)]
struct Node {
    len: u64,
    /// None if the node is empty or full.
    body: Option<Arc<Body>>,
}

#[derive(Clone)]
enum Body {
    Leaf([u64; LEAF_WORDS]),
    Branch([Node; PARTS]),
}

impl Default for Bitmap {
    fn default() -> Self {
        Self {
            root: Node::default(),
            span: LEAF_SPAN,
        }
    }
}

impl Bitmap {
    #[inline]
    pub fn len(&self) -> u64 {
        self.root.len
    }

    /// The 64 bits among which that of `number` lies.
    #[inline]
    pub fn word(&self, mut number: u64) -> u64 {
        if number >= self.span {
            return 0;
        }
        let (mut node, mut span) = (&self.root, self.span);
        loop {
            match node.body.as_deref() {
                None => return node.uniform_word(),
                Some(Body::Leaf(words)) => return words[(number / WORD_BITS) as usize],
                Some(Body::Branch(parts)) => {
                    span /= PARTS as u64;
                    node = &parts[(number >> span.ilog2()) as usize];
                    number &= span - 1;
                }
            }
        }
    }

    /// How many members are below `number`.
    #[inline]
    pub fn rank(&self, number: u64) -> u64 {
        if number >= self.span || self.len() == 0 {
            return self.len();
        }
        self.root.rank(self.span, number)
    }

    /// The number that is not a member, and has `rank` such numbers below it.
    #[inline]
    pub fn select_absent(&self, rank: u64) -> u64 {
        if rank >= self.span - self.len() || self.len() == 0 {
            return rank.saturating_add(self.len());
        }
        self.root.select_absent(self.span, rank)
    }

    pub fn insert(&mut self, numbers: Range<u64>) {
        self.paint((numbers, u64::MAX));
    }

    #[inline]
    pub fn remove(&mut self, numbers: Range<u64>) {
        if self.len() > 0 {
            self.paint((numbers, 0));
        }
    }

    fn paint(&mut self, (numbers, bits): Stretch) {
        while numbers.end > self.span
            && let Some(span) = self.span.checked_mul(PARTS as u64)
        {
            let mut parts: [Node; PARTS] = Default::default();
            let len = self.len();
            parts[0] = std::mem::take(&mut self.root);
            let body = (len > 0).then(|| Arc::new(Body::Branch(parts)));
            (self.root, self.span) = (Node { len, body }, span);
        }
        let numbers = numbers.start..numbers.end.min(self.span);
        if !numbers.is_empty() {
            self.root.paint(self.span, numbers, bits);
        }
    }
}

impl Node {
    fn uniform_word(&self) -> u64 {
        if self.len == 0 { 0 } else { u64::MAX }
    }

    fn rank(&self, span: u64, number: u64) -> u64 {
        match self.body.as_deref() {
            None => self.len.min(number),
            Some(Body::Leaf(words)) => {
                let at = (number / WORD_BITS) as usize;
                members(&words[..at]) + members(&[words[at] & !(u64::MAX << (number % WORD_BITS))])
            }
            Some(Body::Branch(parts)) => {
                let span = span / PARTS as u64;
                let at = (number / span) as usize;
                total(&parts[..at]) + parts[at].rank(span, number % span)
            }
        }
    }

    fn select_absent(&self, span: u64, rank: u64) -> u64 {
        match self.body.as_deref() {
            None => rank,
            Some(Body::Leaf(words)) => {
                let (at, rank) = locate(words.iter().map(|word| word.count_zeros().into()), rank);
                let rest = (0..rank).fold(!words[at], |absent, _| absent & (absent - 1));
                at as u64 * WORD_BITS + u64::from(rest.trailing_zeros())
            }
            Some(Body::Branch(parts)) => {
                let span = span / PARTS as u64;
                let (at, rank) = locate(parts.iter().map(|part| span - part.len), rank);
                at as u64 * span + parts[at].select_absent(span, rank)
            }
        }
    }

    /// `numbers` is not empty, and lies within `span`.
    fn paint(&mut self, span: u64, numbers: Range<u64>, bits: u64) {
        if numbers == (0..span) {
            let len = if bits == 0 { 0 } else { span };
            *self = Self { len, body: None };
            return;
        }
        let (uniform, part_span) = (self.uniform_word(), span / PARTS as u64);
        let body = self.body.get_or_insert_with(|| {
            let len = part_span & uniform;
            Arc::new(match span {
                LEAF_SPAN => Body::Leaf([uniform; LEAF_WORDS]),
                _ => Body::Branch(std::array::from_fn(|_| Self { len, body: None })),
            })
        });
        self.len = match Arc::make_mut(body) {
            Body::Leaf(words) => {
                for (at, within) in pieces(numbers, WORD_BITS) {
                    let mask = u64::MAX << within.start & u64::MAX >> (WORD_BITS - within.end);
                    words[at] = words[at] & !mask | bits & mask;
                }
                members(words)
            }
            Body::Branch(parts) => {
                for (at, within) in pieces(numbers, part_span) {
                    parts[at].paint(part_span, within, bits);
                }
                total(parts)
            }
        };
        if self.len == 0 || self.len == span {
            self.body = None;
        }
    }

    fn list(&self, first: u64, span: u64, stretches: &mut Vec<Stretch>) {
        match self.body.as_deref() {
            None if self.len == 0 => {}
            None => stretches.push((first..first + span, u64::MAX)),
            Some(Body::Leaf(words)) => {
                let starts = (0..).map(|at| first + at * WORD_BITS);
                let all = starts.zip(words).filter(|(_, word)| **word != 0);
                stretches.extend(all.map(|(start, word)| (start..start + WORD_BITS, *word)));
            }
            Some(Body::Branch(parts)) => {
                let span = span / PARTS as u64;
                for (at, part) in (0..).zip(parts) {
                    part.list(first + at * span, span, stretches);
                }
            }
        }
    }
}

fn members(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

fn total(parts: &[Node]) -> u64 {
    parts.iter().map(|part| part.len).sum()
}

/// The index of the count in which a rank falls, and the rank within it.
fn locate(counts: impl Iterator<Item = u64>, mut rank: u64) -> (usize, u64) {
    let passed =
        counts.take_while(|&count| rank.checked_sub(count).map(|rest| rank = rest).is_some());
    (passed.count(), rank)
}

/// Cuts `numbers` at the multiples of `span`: the index of each piece, and its range within it.
fn pieces(numbers: Range<u64>, span: u64) -> impl Iterator<Item = (usize, Range<u64>)> {
    (numbers.start / span..numbers.end.div_ceil(span)).map(move |at| {
        let first = at * span;
        let within = numbers.start.saturating_sub(first)..span.min(numbers.end - first);
        (at as usize, within)
    })
}

impl From<Vec<Stretch>> for Bitmap {
    fn from(stretches: Vec<Stretch>) -> Self {
        let mut bitmap = Self::default();
        stretches.into_iter().for_each(|each| bitmap.paint(each));
        bitmap
    }
}

impl From<Bitmap> for Vec<Stretch> {
    fn from(bitmap: Bitmap) -> Self {
        let mut stretches = Self::new();
        bitmap.root.list(0, bitmap.span, &mut stretches);
        stretches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_agrees(bitmap: &Bitmap, model: &[bool]) {
        let mut rank = 0;
        for (number, &is_member) in (0..).zip(model) {
            assert_eq!(bitmap.word(number) >> (number % 64) & 1 == 1, is_member);
            assert_eq!(bitmap.rank(number), rank);
            assert_eq!(bitmap.select_absent(number - rank) == number, !is_member);
            rank += u64::from(is_member);
        }
        assert_eq!(bitmap.len(), rank);
    }

    #[test]
    fn follows_a_vector_and_leaves_clones_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut bitmap, mut model) = (Bitmap::default(), vec![false; 70_000]);
        let mut clones = Vec::new();
        for reach in [100, 2048, 5000, 70_000, 70_000] {
            for _ in 0..200 {
                let (start, longest) = (rng.usize(..reach), 1 << rng.u8(..17));
                let end = reach.min(start + rng.usize(..=longest));
                let is_member = rng.bool();
                model[start..end].fill(is_member);
                match is_member {
                    true => bitmap.insert(start as u64..end as u64),
                    false => bitmap.remove(start as u64..end as u64),
                }
            }
            clones.push((bitmap.clone(), model.clone()));
        }
        for (bitmap, model) in clones {
            assert_agrees(&bitmap, &model);
            assert_agrees(&Vec::from(bitmap).into(), &model);
        }
    }

    #[test]
    fn a_long_stretch_is_small() {
        let mut bitmap = Bitmap::default();
        bitmap.insert(5..1 << 60);
        assert_eq!(bitmap.select_absent(5), 1 << 60);
        assert!(Vec::from(bitmap.clone()).len() < 300);
        bitmap.remove(0..u64::MAX);
        assert!(bitmap.root.body.is_none());
    }
}
