//! Policy options as people write them, in XPOLICY and in the configuration file.

use crate::config::parse_size;
use crate::resp::parse_integer;
use crate::state::Name;
use crate::state::stream::{GroupPolicy, StreamPolicy};

/// An option's value. Durations are in milliseconds and sizes in bytes.
pub enum Shown {
    Number(u64),
    Text(Name),
}

/// Sets an option from its text, or with `None` removes it. The error says what is expected.
type Setter<P> = fn(&mut P, Option<&[u8]>) -> Result<(), &'static str>;

pub struct PolicyOption<P> {
    name: &'static str,
    set: Setter<P>,
    get: fn(&P) -> Option<Shown>,
}

macro_rules! option {
    ($name:literal, $field:ident, $parse:expr, $shown:path) => {
        PolicyOption {
            name: $name,
            set: |policy, text| {
                text.map($parse)
                    .transpose()
                    .map(|value| policy.$field = value)
            },
            get: |policy| policy.$field.clone().map($shown),
        }
    };
    ($name:literal, $field:ident, $off:literal | $on:literal) => {
        PolicyOption {
            name: $name,
            set: |policy, text| {
                let is = |word: &str| {
                    text.unwrap_or($off.as_bytes())
                        .eq_ignore_ascii_case(word.as_bytes())
                };
                policy.$field = is($on);
                (is($on) || is($off))
                    .then_some(())
                    .ok_or(concat!($off, " or ", $on))
            },
            get: |policy| policy.$field.then(|| Shown::Text($on.as_bytes().into())),
        }
    };
}

pub trait Policy: Clone + Default + 'static {
    const OPTIONS: &[PolicyOption<Self>];
    /// Follows the list of options in the error for an unknown one.
    const OTHERS: &str;

    /// Checks that the options make sense together.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn set(&mut self, name: &[u8], text: Option<&[u8]>) -> Result<(), String> {
        let Some(option) = Self::OPTIONS
            .iter()
            .find(|option| name.eq_ignore_ascii_case(option.name.as_bytes()))
        else {
            let names: Vec<_> = Self::OPTIONS
                .iter()
                .map(|option| option.name.to_ascii_uppercase())
                .collect();
            let name = name.get(..64).unwrap_or(name).escape_ascii();
            return Err(format!(
                "unknown option '{name}': use {}. {}",
                names.join(", "),
                Self::OTHERS
            ));
        };
        (option.set)(self, text)
            .map_err(|expected| format!("{} takes {expected}", option.name.to_ascii_uppercase()))
    }

    /// Sets `option value` pairs.
    fn set_all<'a>(&mut self, mut words: impl Iterator<Item = &'a [u8]>) -> Result<(), String> {
        while let Some(name) = words.next() {
            self.set(name, Some(words.next().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// The options that are set.
    fn shown(&self) -> Vec<(&'static str, Shown)> {
        Self::OPTIONS
            .iter()
            .filter_map(|option| Some((option.name, (option.get)(self)?)))
            .collect()
    }
}

impl Policy for StreamPolicy {
    const OPTIONS: &[PolicyOption<Self>] = &[
        option!("retain", retain_unacked, "all" | "unacked"),
        option!("max-age", max_age_ms, positive_duration, Shown::Number),
        option!("max-len", max_len, count, Shown::Number),
        option!("max-bytes", max_bytes, size, Shown::Number),
        option!("on-full", drop_oldest, "reject" | "drop-oldest"),
    ];
    const OTHERS: &str = "A group's options follow GROUP and its name";
}

impl Policy for GroupPolicy {
    const OPTIONS: &[PolicyOption<Self>] = &[
        option!(
            "ack-timeout",
            ack_timeout_ms,
            positive_duration,
            Shown::Number
        ),
        option!(
            "backoff-max",
            backoff_max_ms,
            positive_duration,
            Shown::Number
        ),
        option!("max-deliveries", max_deliveries, count, Shown::Number),
        option!("dead-letter", dead_letter, name, Shown::Text),
        option!(
            "consumer-ttl",
            consumer_ttl_ms,
            positive_duration,
            Shown::Number
        ),
        option!("order-by", order_by, name, Shown::Text),
    ];
    const OTHERS: &str = "A stream's options go without GROUP";

    fn check(&self) -> Result<(), String> {
        let fault = match (
            self.ack_timeout_ms,
            self.backoff_max_ms,
            self.max_deliveries,
            &self.dead_letter,
        ) {
            (_, _, Some(_), None) => {
                "MAX-DELIVERIES needs DEAD-LETTER, the stream that spent entries go to: set or remove both"
            }
            (_, _, None, Some(_)) => {
                "DEAD-LETTER needs MAX-DELIVERIES, which says when an entry goes there: set or remove both"
            }
            (None, Some(_), ..) => {
                "BACKOFF-MAX needs ACK-TIMEOUT, the first timeout: set or remove both"
            }
            (Some(first), Some(most), ..) if most < first => {
                "BACKOFF-MAX must be at least ACK-TIMEOUT"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }
}

/// Milliseconds, or a whole number with a unit.
pub fn duration(text: &[u8]) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit_ms = match unit.to_ascii_lowercase().as_slice() {
        b"" | b"ms" => 1,
        b"s" => 1000,
        b"m" => 60_000,
        b"h" => 3_600_000,
        b"d" => 86_400_000,
        _ => return None,
    };
    Some(parse_integer(digits)?.checked_mul(unit_ms)? as u64)
}

fn positive_duration(text: &[u8]) -> Result<u64, &'static str> {
    duration(text)
        .filter(|&ms| ms > 0)
        .ok_or("a duration above zero, in milliseconds or such as 30s, 5m, 2h or 7d")
}

fn count(text: &[u8]) -> Result<u64, &'static str> {
    parse_integer(text)
        .filter(|&count| count > 0)
        .map(|count| count as u64)
        .ok_or("a whole number above zero")
}

fn size(text: &[u8]) -> Result<u64, &'static str> {
    let bytes = str::from_utf8(text).ok().and_then(parse_size);
    bytes
        .filter(|bytes| (1..=i64::MAX as u64).contains(bytes))
        .ok_or("a size above zero, in bytes or such as 10gb")
}

fn name(text: &[u8]) -> Result<Name, &'static str> {
    Some(text)
        .filter(|text| !text.is_empty())
        .map(Name::from)
        .ok_or("a name")
}

/// Puts the names in place of `{stream}` and `{group}` in a dead-letter key.
pub(super) fn expand(template: &[u8], key: &[u8], group: &[u8]) -> Name {
    let (mut rest, mut expanded) = (template, Vec::new());
    while !rest.is_empty() {
        let markers = [
            (&b"{stream}"[..], key),
            (b"{group}", group),
            (&rest[..1], &rest[..1]),
        ];
        let (after, text) = markers
            .into_iter()
            .find_map(|(marker, text)| Some((rest.strip_prefix(marker)?, text)))
            .unwrap_or_default();
        expanded.extend_from_slice(text);
        rest = after;
    }
    expanded.into()
}
