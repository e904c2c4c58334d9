//! Commands encoded back to back, to be sent in one write.

use crate::resp::{write_bulk, write_header};

/// Each command is owed one reply.
#[derive(Default)]
pub struct Pipeline {
    bytes: Vec<u8>,
    commands: usize,
}

impl Pipeline {
    pub fn push(&mut self, args: &[&[u8]]) {
        self.push_with_encoded(args, 0, &[]);
    }

    /// Adds a command whose last `count` arguments are already bulk strings in `encoded`.
    pub fn push_with_encoded(&mut self, args: &[&[u8]], count: usize, encoded: &[u8]) {
        write_header(&mut self.bytes, b'*', args.len() + count);
        args.iter().for_each(|arg| write_bulk(&mut self.bytes, arg));
        self.bytes.extend_from_slice(encoded);
        self.commands += 1;
    }

    pub fn commands(&self) -> usize {
        self.commands
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.commands = 0;
    }
}
