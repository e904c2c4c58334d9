//! Scores and timeouts as text, in the forms that Redis reads and writes.

use std::ops::Bound;

use crate::command::{Failure, Outcome, Reply};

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
        Some(score) => reply.double(score),
    }
}
