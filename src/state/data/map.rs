//! A map from names that is small while it has few, and cheap to clone once it has many.
//!
//! A small map keeps the order of insertion, as Redis's small hashes do.

use foldhash::fast::RandomState;
use imbl::GenericHashMap;
use imbl::shared_ptr::DefaultSharedPtr;

use super::Blob;

const MAX_FEW: usize = 64;

#[derive(Clone)]
pub enum Map<V> {
    Few(Vec<(Blob, V)>),
    Many(GenericHashMap<Blob, V, RandomState, DefaultSharedPtr>),
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<V: Clone> Map<V> {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(pairs) => pairs.len(),
            Self::Many(map) => map.len(),
        }
    }

    pub fn get(&self, name: &[u8]) -> Option<&V> {
        match self {
            Self::Few(pairs) => Some(&pairs[position(pairs, name)?].1),
            Self::Many(map) => map.get(name),
        }
    }

    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut V> {
        match self {
            Self::Few(pairs) => position(pairs, name).map(|index| &mut pairs[index].1),
            Self::Many(map) => map.get_mut(name),
        }
    }

    /// The name must not be in the map.
    pub fn add(&mut self, name: Blob, value: V) {
        match self {
            Self::Few(pairs) if pairs.len() < MAX_FEW => pairs.push((name, value)),
            Self::Few(pairs) => {
                *self = Self::Many(pairs.drain(..).chain([(name, value)]).collect());
            }
            Self::Many(map) => drop(map.insert(name, value)),
        }
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<(Blob, V)> {
        match self {
            Self::Few(pairs) => position(pairs, name).map(|index| pairs.remove(index)),
            Self::Many(map) => map.remove_with_key(name),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = (&Blob, &V)> + '_> {
        match self {
            Self::Few(pairs) => Box::new(pairs.iter().map(|(name, value)| (name, value))),
            Self::Many(map) => Box::new(map.iter()),
        }
    }

    pub fn into_pairs(self) -> Box<dyn Iterator<Item = (Blob, V)> + Send>
    where
        V: Send + Sync + 'static,
    {
        match self {
            Self::Few(pairs) => Box::new(pairs.into_iter()),
            Self::Many(map) => Box::new(map.into_iter()),
        }
    }

    /// Leaves out what names and values point to.
    pub fn heap_bytes(&self) -> usize {
        let slots = match self {
            Self::Few(pairs) => pairs.capacity(),
            // The trie's nodes are mostly empty.
            Self::Many(map) => 3 * map.len(),
        };
        slots * size_of::<(Blob, V)>()
    }
}

fn position<V>(pairs: &[(Blob, V)], name: &[u8]) -> Option<usize> {
    pairs.iter().position(|(other, _)| **other == *name)
}
