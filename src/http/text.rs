//! Names, which are any bytes, as text for labels and pages.
//!
//! Different names always give different text, so the text also serves to ask for a name.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

const MAX_NAME_BYTES: usize = 256;

/// Control characters and bytes that are not UTF-8 become `\xNN`. A very long name is cut, and
/// ends in a hash of the whole.
pub fn name(bytes: &[u8]) -> Cow<'_, str> {
    if bytes.len() > MAX_NAME_BYTES {
        let hash = hex::encode(&Sha256::digest(bytes)[..16]);
        return format!("{}…{hash}", name(&bytes[..MAX_NAME_BYTES])).into();
    }
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() || c == '\\') => text.into(),
        _ => escape(bytes).into(),
    }
}

fn escape(bytes: &[u8]) -> String {
    let escaped = |byte: &u8| format!("\\x{byte:02x}");
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid();
        for (at, c) in valid.char_indices() {
            if c.is_control() || valid[at..].starts_with("\\x") {
                text.extend(valid.as_bytes()[at..][..c.len_utf8()].iter().map(escaped));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().map(escaped));
    }
    text
}
