//! Doubles as Redis prints them, since clients compare the text.

/// Whole numbers up to this size are written as integers.
const MAX_INTEGER: f64 = (1u64 << 62) as f64;

/// The fewest digits that read back as the same number, with an exponent only far from one.
pub fn format_double(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() <= MAX_INTEGER {
        return itoa::Buffer::new().format(value as i64).to_owned();
    }
    let scientific = format!("{value:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_ascii_lowercase();
    };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let decimals = digits.bytes().filter(u8::is_ascii_digit).count() as i32 - 1 - exponent;
    if (-7..7).contains(&decimals) || exponent.abs() < 4 {
        value.to_string()
    } else {
        format!("{digits}e{exponent:+}")
    }
}
