//! Splits a line into words with the quoting that inline commands and redis.conf share.

/// The words of `line`, or `None` if a quote is left open or is followed by more than a space.
///
/// Double quotes allow `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes allow only `\'`.
pub fn split_words(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        let mut word = Vec::new();
        line = take_word(&line[start..], &mut word)?;
        words.push(word);
    }
    Some(words)
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'\x0b'
}

/// Moves one word from `rest` to `word`, and returns what follows it.
fn take_word<'a>(mut rest: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        match rest {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Some(rest),
            [quote @ (b'"' | b'\''), quoted @ ..] => {
                let after = take_quoted(quoted, *quote, word)?;
                let ends_word = after.first().is_none_or(|&byte| is_space(byte));
                return ends_word.then_some(after);
            }
            [byte, tail @ ..] => {
                word.push(*byte);
                rest = tail;
            }
        }
    }
}

fn take_quoted<'a>(mut rest: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, tail) = match rest {
            [] => return None,
            [byte, tail @ ..] if *byte == quote => return Some(tail),
            [b'\\', b'x', high, low, tail @ ..]
                if quote == b'"'
                    && let Some(byte) = hex_byte([*high, *low]) =>
            {
                (byte, tail)
            }
            [b'\\', escaped, tail @ ..] if quote == b'"' => (unescape(*escaped), tail),
            [b'\\', b'\'', tail @ ..] => (b'\'', tail),
            [byte, tail @ ..] => (*byte, tail),
        };
        word.push(byte);
        rest = tail;
    }
}

fn hex_byte(digits: [u8; 2]) -> Option<u8> {
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok()?;
    Some(byte[0])
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => b'\x08',
        b'a' => b'\x07',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::split_words;

    #[test]
    fn quotes_and_escapes_read_as_in_redis() {
        let cases: [(&str, &[&str]); 7] = [
            (" \t\r\n", &[]),
            ("  a \tb\r\n", &["a", "b"]),
            (r#"save "" ''"#, &["save", "", ""]),
            (r#""a\x41\n\q\xZZ\"""#, &["aA\nqxZZ\""]),
            (r"'a\'b\n'", &["a'b\\n"]),
            (r#"a"b c" d\n"#, &["ab c", "d\\n"]),
            ("\x0ba\x0cb", &["a\x0cb"]),
        ];
        for (line, words) in cases {
            let words = words.iter().map(|word| word.as_bytes().to_vec()).collect();
            assert_eq!(split_words(line.as_bytes()), Some(words), "{line:?}");
        }
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#""a"#, "'a", r#""a"b"#, r#""a\""#, r#""a\"#, "'a''b'"] {
            assert_eq!(split_words(line.as_bytes()), None, "{line:?}");
        }
    }
}
