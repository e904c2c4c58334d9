//! Reads what is intact in a checkpoint.

use crate::engine::checkpoint::{ItemReader, Manifest};
use crate::log::frame::{Frame, Kind};
use crate::log::{SequentialWriter, header};
use crate::state::Object;

#[derive(Default)]
pub struct Remains {
    pub manifest: Option<Manifest>,
    pub objects: Vec<(u8, Object)>,
}

impl Remains {
    pub fn read(frames: &[Frame]) -> Self {
        let mut remains = Self::default();
        let mut previous_end = header::LEN;
        let continues = |a: &Frame, b: &Frame| a.kind == Kind::Partial && a.end() == b.offset;
        for chain in frames.chunk_by(continues) {
            let (first, last) = (chain[0], chain[chain.len() - 1]);
            // A short gap cannot hide a frame that ends inside an item.
            if first.offset - previous_end < SequentialWriter::PARTIAL_FRAME_LEN {
                let mut items = ItemReader::new(chain.iter().map(|frame| frame.body));
                if first.offset == header::LEN || last.kind == Kind::End {
                    remains.manifest = remains.manifest.or_else(|| items.manifest());
                } else {
                    remains
                        .objects
                        .extend(std::iter::from_fn(|| items.object()));
                }
            }
            previous_end = last.end();
        }
        remains
    }

    pub fn is_whole(&self) -> bool {
        let manifest = self.manifest.as_ref();
        manifest.is_some_and(|manifest| manifest.key_count == self.objects.len() as u64)
    }
}
