//! Commands as lines of text: words with shell quoting, and `\xNN` inside double quotes.

/// Splits a line into words. Single quotes are literal; double quotes take `\n`, `\r` and `\xNN`.
pub fn split(line: &str) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (None, b' ' | b'\t') => words.extend(word.take()),
            (None, b'\'' | b'"') => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == byte => quote = None,
            (Some(b'"'), b'\\') => word.get_or_insert_default().push(unescape(&mut bytes)),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    assert!(quote.is_none(), "unclosed quote in: {line}");
    words.extend(word);
    words
}

fn unescape(bytes: &mut impl Iterator<Item = u8>) -> u8 {
    match bytes.next().expect("a character after the backslash") {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'x' => hex::decode(bytes.take(2).collect::<Vec<_>>()).expect("two hex digits")[0],
        other => other,
    }
}

/// The line that `split` turns back into `words`.
pub fn join(words: &[impl AsRef<[u8]>]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"'\"\\".contains(byte);
    let quoted = words.iter().map(AsRef::as_ref).map(|word| {
        if !word.is_empty() && word.iter().all(is_plain) {
            word.escape_ascii().to_string()
        } else {
            format!("\"{}\"", word.escape_ascii())
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
