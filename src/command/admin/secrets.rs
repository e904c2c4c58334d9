//! Keeps passwords out of MONITOR and SLOWLOG.

use crate::command::table::Row;
use crate::config::Declaration;
use crate::resp::Request;

/// The words of a request, with any that may be a password replaced.
pub fn shown_words<'a>(row: &'static Row, request: Request<'a>) -> impl Iterator<Item = &'a [u8]> {
    request.words().enumerate().map(move |(index, word)| {
        let earlier = |back| request.word(index.checked_sub(back)?);
        let is_secret = match row.command.name {
            "auth" => index > 0,
            "hello" => (1..=2)
                .filter_map(earlier)
                .any(|word| word.eq_ignore_ascii_case(b"auth")),
            "config|set" => {
                index > 2 && index % 2 == 1 && !earlier(1).is_some_and(is_public_setting)
            }
            _ => false,
        };
        if is_secret { b"(redacted)" } else { word }
    })
}

/// A setting that Millrace lacks, such as `masterauth`, may be a secret too.
fn is_public_setting(name: &[u8]) -> bool {
    Declaration::find(&String::from_utf8_lossy(name)).is_some_and(|setting| !setting.secret)
}
