//! The small language in which rows state their commands.
//!
//! | Text | Meaning |
//! | --- | --- |
//! | `A ; B` | Two commands, which together count as one message |
//! | `A => :1` | The reply's first line; a single character fixes only its type |
//! | `@100` | An argument of 100 random bytes |
//! | `#` | The message's number, anywhere in an argument |
//! | `#1000` | A scattered number; any 1,000 messages in a row cover 1 to 1,000 |

use crate::wire::{put_bulk, put_header};

/// A prime above every modulus, so that multiplying by it permutes.
const SCATTER: u64 = 2_654_435_761;

pub struct Template {
    /// Each numbered argument, after the encoded bytes that precede it.
    numbered: Vec<(Vec<u8>, Numbered)>,
    tail: Vec<u8>,
    /// How each command's reply must start.
    pub expected: Vec<Vec<u8>>,
}

struct Numbered {
    prefix: Vec<u8>,
    modulus: Option<u64>,
    suffix: Vec<u8>,
}

impl Template {
    pub fn new(text: &str) -> Self {
        let (mut numbered, mut tail, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for command in text.split(" ; ") {
            let (command, reply) = command.split_once(" => ").unwrap_or((command, ""));
            let line_end = if reply.len() > 1 { "\r\n" } else { "" };
            expected.push(format!("{reply}{line_end}").into_bytes());
            put_header(&mut tail, b'*', command.split(' ').count());
            for word in command.split(' ') {
                if let Some(Ok(size)) = word.strip_prefix('@').map(str::parse) {
                    let payload: Vec<u8> = (0..size)
                        .map(|_: usize| fastrand::u8(b'!'..=b'~'))
                        .collect();
                    put_bulk(&mut tail, &[&payload]);
                } else if let Some((prefix, rest)) = word.split_once('#') {
                    let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                    let argument = Numbered {
                        prefix: prefix.into(),
                        modulus: rest[..rest.len() - suffix.len()].parse().ok(),
                        suffix: suffix.into(),
                    };
                    numbered.push((std::mem::take(&mut tail), argument));
                } else {
                    put_bulk(&mut tail, &[word.as_bytes()]);
                }
            }
        }
        Self {
            numbered,
            tail,
            expected,
        }
    }

    pub fn is_constant(&self) -> bool {
        self.numbered.is_empty()
    }

    pub fn render(&self, number: u64, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        for (before, argument) in &self.numbered {
            let scatter = |modulus| number.wrapping_mul(SCATTER) % modulus + 1;
            let digits = digits.format(argument.modulus.map_or(number, scatter));
            out.extend_from_slice(before);
            put_bulk(
                out,
                &[&argument.prefix, digits.as_bytes(), &argument.suffix],
            );
        }
        out.extend_from_slice(&self.tail);
    }
}
