//! Reads what is intact in a checkpoint.

use std::io::{self, Read};

use crate::engine::checkpoint::{Manifest, read_item};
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
                let mut items = Bodies {
                    body: &[],
                    frames: chain.iter(),
                };
                if first.offset == header::LEN || last.kind == Kind::End {
                    remains.manifest = remains.manifest.or_else(|| read_item(&mut items));
                } else {
                    remains
                        .objects
                        .extend(std::iter::from_fn(|| read_item(&mut items)));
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

struct Bodies<'a> {
    body: &'a [u8],
    frames: std::slice::Iter<'a, Frame<'a>>,
}

impl Read for Bodies<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.body.is_empty() {
            self.body = self.frames.next().map_or(&[], |frame| frame.body);
        }
        self.body.read(buffer)
    }
}
