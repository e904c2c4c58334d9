//! Scores and timeouts as text, in the forms that Redis reads and writes.

use std::ops::Bound;

use crate::command::{Failure, Outcome, Reply};

/// Whole numbers up to this size are written as integers.
const MAX_INTEGER: f64 = (1u64 << 62) as f64;

/// Any decimal number or infinity. One that is out of range is rounded.
pub fn parse(word: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(word).ok()?.parse().ok()?;
    (!number.is_nan()).then_some(number)
}

/// Refuses a number so large or so small that it would be rounded to infinity or to zero.
pub fn parse_score(word: &[u8]) -> Outcome<f64> {
    let mut mantissa = word.iter().take_while(|byte| !b"eE".contains(byte));
    let is_in_range = |score: &f64| {
        (score.is_finite() && *score != 0.0) || !mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
    };
    (parse(word).filter(is_in_range)).ok_or_else(|| Failure::new("value is not a valid float"))
}

/// A score, which `(` before it leaves out of the range.
pub fn parse_bound(word: &[u8]) -> Outcome<Bound<f64>> {
    let score = |word: &[u8]| match word {
        [] => Some(0.0),
        _ => parse(word.trim_ascii_start()),
    };
    let bound = match word {
        [b'(', rest @ ..] => score(rest).map(Bound::Excluded),
        _ => score(word).map(Bound::Included),
    };
    bound.ok_or_else(|| Failure::new("min or max is not a float"))
}

pub fn write_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        None => reply.null(),
        Some(score) if score.fract() == 0.0 && score.abs() <= MAX_INTEGER => {
            write_double(reply, itoa::Buffer::new().format(score as i64));
        }
        Some(score) => write_double(reply, &shortest(score)),
    }
}

fn write_double(reply: &mut Reply, text: &str) {
    if reply.is_resp3() {
        for part in [",", text, "\r\n"] {
            reply.bytes.extend_from_slice(part.as_bytes());
        }
    } else {
        reply.bulk(text);
    }
}

/// The fewest digits that read back as the score, with an exponent where Redis uses one.
fn shortest(score: f64) -> String {
    let scientific = format!("{score:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific;
    };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let last_digit_power = exponent + 1 - digits;
    if (-6..=7).contains(&last_digit_power) || exponent.abs() < 4 {
        score.to_string()
    } else {
        format!("{mantissa}e{exponent:+}")
    }
}
