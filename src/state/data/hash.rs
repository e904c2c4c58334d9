//! A hash: fields with values.

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};

use super::Blob;
use super::map::Map;

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<(Blob, Blob)>")]
pub struct Hash {
    fields: Map<Blob>,
    blob_bytes: usize,
}

impl Hash {
    pub fn count(&self) -> usize {
        self.fields.len()
    }

    pub fn get(&self, field: &[u8]) -> Option<&Blob> {
        self.fields.get(field)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Blob, &Blob)> {
        self.fields.iter()
    }

    /// The fields as they are now, for a walk that outlasts changes.
    pub fn snapshot(&self) -> impl Iterator<Item = (Blob, Blob)> + Send + use<> {
        self.fields.clone().into_pairs()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.fields.heap_bytes() + self.blob_bytes
    }

    pub(super) fn set(&mut self, field: &[u8], value: Blob) {
        self.blob_bytes += value.heap_bytes();
        if let Some(old) = self.fields.get_mut(field) {
            self.blob_bytes -= std::mem::replace(old, value).heap_bytes();
        } else {
            let field = Blob::new(field);
            self.blob_bytes += field.heap_bytes();
            self.fields.add(field, value);
        }
    }

    pub(super) fn remove(&mut self, field: &[u8]) {
        if let Some((field, value)) = self.fields.remove(field) {
            self.blob_bytes -= field.heap_bytes() + value.heap_bytes();
        }
    }
}

impl From<Vec<(Blob, Blob)>> for Hash {
    fn from(fields: Vec<(Blob, Blob)>) -> Self {
        let mut hash = Self::default();
        for (field, value) in fields {
            hash.set(&field, value);
        }
        hash
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut pairs = serializer.serialize_seq(Some(self.count()))?;
        (self.iter()).try_for_each(|pair| pairs.serialize_element(&pair))?;
        pairs.end()
    }
}
