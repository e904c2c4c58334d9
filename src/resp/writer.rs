//! Writes replies in RESP2 or RESP3.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// After the header of an array or a map, write its elements.
#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
}

impl Writer {
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` begins with its code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    /// Line breaks become spaces, so that a client's text cannot end the line.
    pub fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(|&byte| {
            if matches!(byte, b'\r' | b'\n') {
                b' '
            } else {
                byte
            }
        }));
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        write_number(&mut self.bytes, b':', value);
    }

    pub fn boolean(&mut self, value: bool) {
        self.integer(u8::from(value));
    }

    pub fn double(&mut self, value: f64) {
        let text = super::format_double(value);
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b',', text.as_bytes()),
        }
    }

    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        write_bulk(&mut self.bytes, value.as_ref());
    }

    /// Text for people, such as INFO's.
    pub fn verbatim(&mut self, text: &str) {
        self.verbatim_as(*b"txt", text.as_bytes());
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        write_header(&mut self.bytes, b'=', text.len() + 4);
        [&format[..], b":", text, b"\r\n"]
            .iter()
            .for_each(|part| self.bytes.extend_from_slice(part));
    }

    pub fn null(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() {
            b"_\r\n"
        } else {
            b"$-1\r\n"
        });
    }

    pub fn null_array(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() {
            b"_\r\n"
        } else {
            b"*-1\r\n"
        });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        write_header(&mut self.bytes, b'*', len);
    }

    /// The header of a message that is not the reply to a command.
    pub fn push(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'>' } else { b'*' };
        write_header(&mut self.bytes, kind, len);
    }

    pub fn set(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'~' } else { b'*' };
        write_header(&mut self.bytes, kind, len);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() {
            write_header(&mut self.bytes, b'%', pairs)
        } else {
            self.array(pairs * 2)
        }
    }
}

#[inline]
pub fn write_header(bytes: &mut Vec<u8>, kind: u8, len: usize) {
    let digit = |value: usize| b'0' + (value % 10) as u8;
    match len {
        0..10 => bytes.extend_from_slice(&[kind, digit(len), b'\r', b'\n']),
        10..100 => bytes.extend_from_slice(&[kind, digit(len / 10), digit(len), b'\r', b'\n']),
        _ => write_number(bytes, kind, len),
    }
}

fn write_number(bytes: &mut Vec<u8>, kind: u8, value: impl itoa::Integer) {
    bytes.push(kind);
    bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    bytes.extend_from_slice(b"\r\n");
}

#[inline]
pub fn write_bulk(bytes: &mut Vec<u8>, value: &[u8]) {
    write_header(bytes, b'$', value.len());
    bytes.extend_from_slice(value);
    bytes.extend_from_slice(b"\r\n");
}

/// The elements of an array of bulk strings that was written here.
pub fn bulk_strings(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let end = bytes.iter().position(|&byte| byte == b'\r')?;
        Some((bytes.get(1..end)?, bytes.get(end + 2..)?))
    }
    let mut rest = split_line(array).unwrap_or_default().1;
    std::iter::from_fn(move || {
        let (len, after) = split_line(rest)?;
        let (value, after) =
            after.split_at_checked(usize::try_from(super::parse_integer(len)?).ok()?)?;
        rest = after.get(2..)?;
        Some(value)
    })
}
