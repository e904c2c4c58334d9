//! Commands encoded back to back, to be sent in one write.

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
        self.header(b'*', args.len() + count);
        for arg in args {
            self.header(b'$', arg.len());
            self.bytes.extend_from_slice(arg);
            self.bytes.extend_from_slice(b"\r\n");
        }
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

    fn header(&mut self, kind: u8, len: usize) {
        self.bytes.push(kind);
        self.bytes
            .extend_from_slice(itoa::Buffer::new().format(len).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }
}
