//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^abc]`, and `\` to escape.
//!
//! Every byte string is a valid pattern. Matching neither recurses nor allocates, and takes at
//! worst the product of the two lengths.

/// The limit on a pattern that a client may have matched against long names, which keeps the time
/// linear in them.
pub const MAX_PATTERN_BYTES: usize = 1 << 10;

/// Whether `pattern` matches the whole of `text`.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the latest star is ever retried: whatever an earlier one could absorb, it can too.
    let mut retry = None;
    loop {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, text));
            continue;
        }
        let Some((&byte, text_rest)) = text.split_first() else {
            return pattern.is_empty();
        };
        if let Some(pattern_rest) = match_byte(pattern, byte) {
            (pattern, text) = (pattern_rest, text_rest);
        } else if let Some((after_star, [_, unabsorbed @ ..])) = retry {
            (pattern, text) = (after_star, unabsorbed);
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
}

/// The rest of `pattern`, if its first element matches `byte`.
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether the class holds `byte`, and what follows it. An unclosed class runs to the end.
fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*from..=*to).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_select_what_they_do_in_redis() {
        let keys = ["-", "[", "\\", "]", "^", "_", "a", "ab", "b"];
        for (pattern, selected) in [
            ("", ""),
            ("**", r"- [ \ ] ^ _ a ab b"),
            ("a*", "a ab"),
            ("*b", "ab b"),
            ("*?*?", "ab"),
            ("[", ""),
            ("[]]", ""),
            ("[a-", "- a"),
            ("[a-]", "] ^ _ a"),
            ("[b-a]", "a b"),
            ("[^a-b]", r"- [ \ ] ^ _"),
            (r"[\a-b]", "- a b"),
            (r"[\]]", "]"),
            (r"\", r"\"),
            (r"\[", "["),
        ] {
            let hit = |key: &&str| matches(pattern.as_bytes(), key.as_bytes());
            let found: Vec<_> = keys.into_iter().filter(hit).collect();
            assert_eq!(found.join(" "), selected, "{pattern}");
        }
    }

    #[test]
    fn many_stars_neither_explode_nor_overflow_the_stack() {
        let text = vec![b'a'; 200_000];
        let mut pattern = b"a*".repeat(100_000);
        assert!(matches(&pattern, &text));
        pattern.push(b'b');
        assert!(!matches(&pattern, &text));
    }
}
