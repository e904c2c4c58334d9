//! How each kind of value is written and printed. CONFIG SET passes the errors on to clients, so
//! they use Redis's words where Redis has the same kind of value.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::directive::Directive;

/// One way of writing a value of type `T`.
pub(super) trait Syntax<T> {
    /// Stores the directive's value in `slot`, or leaves `slot` alone and says what is wrong.
    fn assign(&self, slot: &mut T, directive: &Directive) -> Result<(), String>;
    fn show(&self, value: &T) -> Option<String>;
}

/// Reads a number of bytes in redis.conf's units: `1k` is 1000 and `1kb` is 1024, and likewise
/// for `m` and `g`, in any letter case.
pub fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

fn within<N, T>(number: N, range: &RangeInclusive<N>) -> Result<T, String>
where
    N: Copy + Display + PartialOrd,
    T: TryFrom<N>,
{
    let (low, high) = (range.start(), range.end());
    (T::try_from(number).ok())
        .filter(|_| range.contains(&number))
        .ok_or_else(|| format!("argument must be between {low} and {high} inclusive"))
}

pub(super) struct Integer(pub RangeInclusive<i64>);

impl<T: TryFrom<i64> + Display> Syntax<T> for Integer {
    fn assign(&self, slot: &mut T, directive: &Directive) -> Result<(), String> {
        let number = directive.only_word()?.parse();
        let number = number.map_err(|_| "argument couldn't be parsed into an integer")?;
        *slot = within(number, &self.0)?;
        Ok(())
    }

    fn show(&self, value: &T) -> Option<String> {
        Some(value.to_string())
    }
}

pub(super) struct Size(pub RangeInclusive<u64>);

impl<T: TryFrom<u64> + Display> Syntax<T> for Size {
    fn assign(&self, slot: &mut T, directive: &Directive) -> Result<(), String> {
        let bytes = parse_size(directive.only_word()?).ok_or("argument must be a memory value")?;
        *slot = within(bytes, &self.0)?;
        Ok(())
    }

    fn show(&self, value: &T) -> Option<String> {
        Some(value.to_string())
    }
}

/// Checks that the databases asked for exist, and keeps the number that there really are.
pub(super) struct Databases;

impl Syntax<usize> for Databases {
    fn assign(&self, slot: &mut usize, directive: &Directive) -> Result<(), String> {
        Integer(1..=*slot as i64).assign(&mut 0_usize, directive)
    }

    fn show(&self, value: &usize) -> Option<String> {
        Some(value.to_string())
    }
}

pub(super) struct Octal;

impl Syntax<u32> for Octal {
    fn assign(&self, slot: &mut u32, directive: &Directive) -> Result<(), String> {
        *slot = (u32::from_str_radix(directive.only_word()?, 8).ok())
            .filter(|&mode| mode <= 0o777)
            .ok_or("argument must be octal permissions, such as 770")?;
        Ok(())
    }

    fn show(&self, value: &u32) -> Option<String> {
        Some(format!("{value:o}"))
    }
}

/// One word that may not be empty.
pub(super) struct Text;

impl Syntax<PathBuf> for Text {
    fn assign(&self, slot: &mut PathBuf, directive: &Directive) -> Result<(), String> {
        *slot = optional_word(directive)?.ok_or("argument must not be empty")?;
        Ok(())
    }

    fn show(&self, value: &PathBuf) -> Option<String> {
        Some(value.display().to_string())
    }
}

/// One word, where `""` means none.
pub(super) struct Optional;

impl<T: From<String> + AsRef<std::ffi::OsStr>> Syntax<Option<T>> for Optional {
    fn assign(&self, slot: &mut Option<T>, directive: &Directive) -> Result<(), String> {
        *slot = optional_word(directive)?;
        Ok(())
    }

    fn show(&self, value: &Option<T>) -> Option<String> {
        let text = value.as_ref().map(T::as_ref).unwrap_or_default();
        Some(text.display().to_string())
    }
}

fn optional_word<T: From<String>>(directive: &Directive) -> Result<Option<T>, String> {
    let word = directive.only_word()?;
    Ok((!word.is_empty()).then(|| word.to_owned().into()))
}

/// A repeatable directive, kept whole for the module that understands it.
pub(super) struct Lines;

impl Syntax<Vec<Directive>> for Lines {
    fn assign(&self, slot: &mut Vec<Directive>, directive: &Directive) -> Result<(), String> {
        slot.extend(directive.split_lines()?);
        Ok(())
    }

    fn show(&self, _: &Vec<Directive>) -> Option<String> {
        None
    }
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// Start even if this machine does not have the address.
    pub optional: bool,
}

impl BindAddress {
    pub(super) const LOOPBACK: [Self; 2] = [
        Self {
            ip: IpAddr::V4(Ipv4Addr::LOCALHOST),
            optional: false,
        },
        Self {
            ip: IpAddr::V6(Ipv6Addr::LOCALHOST),
            optional: true,
        },
    ];

    fn parse(word: &str) -> Result<Self, String> {
        let optional = word.starts_with('-');
        let ip = match word.strip_prefix('-').unwrap_or(word) {
            "*" => Ipv4Addr::UNSPECIFIED.into(),
            "::*" => Ipv6Addr::UNSPECIFIED.into(),
            name if name.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
            ip => (ip.parse()).map_err(|_| format!("{word:?} is not an IP address"))?,
        };
        Ok(Self { ip, optional })
    }
}

impl Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = if self.optional { "-" } else { "" };
        write!(f, "{mark}{}", self.ip)
    }
}

pub(super) struct Addresses;

impl Syntax<Vec<BindAddress>> for Addresses {
    fn assign(&self, slot: &mut Vec<BindAddress>, directive: &Directive) -> Result<(), String> {
        *slot = directive.list(BindAddress::parse)?;
        Ok(())
    }

    fn show(&self, value: &Vec<BindAddress>) -> Option<String> {
        let words: Vec<_> = value.iter().map(BindAddress::to_string).collect();
        Some(words.join(" "))
    }
}

/// A type whose values are a few fixed words.
trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];

    fn from_word(word: &str) -> Result<Self, String> {
        let mut choices = Self::WORDS.iter();
        let found = choices.find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = Self::WORDS.iter().map(|&(name, _)| name).collect();
            let names = names.join(", ");
            format!("argument(s) must be one of the following: {names}")
        })
    }

    fn word(&self) -> Option<&'static str> {
        let found = Self::WORDS.iter().find(|(_, value)| value == self);
        found.map(|&(name, _)| name)
    }
}

impl Choice for bool {
    const WORDS: &[(&str, Self)] = &[("yes", true), ("no", false)];
}

macro_rules! choices {
    ($(#[doc = $doc:literal] $type:ident { $($variant:ident = $word:literal),* })*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($variant),*
        }

        impl Choice for $type {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),*];
        }
    )*};
}

choices! {
    /// When the log is synced to disk.
    AppendFsync { Everysec = "everysec", Always = "always", No = "no" }
    /// How much is logged.
    LogLevel {
        Debug = "debug", Verbose = "verbose", Notice = "notice", Warning = "warning",
        Nothing = "nothing"
    }
    /// The form of log lines.
    LogFormat { Text = "text", Json = "json" }
    /// Whether TLS clients must show a certificate.
    TlsAuthClients { No = "no", Yes = "yes", Optional = "optional" }
    /// A version of TLS.
    TlsProtocol { V1_2 = "TLSv1.2", V1_3 = "TLSv1.3" }
}

impl TlsProtocol {
    pub(super) const ALL: [Self; 2] = [Self::V1_2, Self::V1_3];
}

pub(super) struct Keyword;

impl<T: Choice> Syntax<T> for Keyword {
    fn assign(&self, slot: &mut T, directive: &Directive) -> Result<(), String> {
        *slot = T::from_word(directive.only_word()?)?;
        Ok(())
    }

    fn show(&self, value: &T) -> Option<String> {
        value.word().map(str::to_owned)
    }
}

/// Several keywords, where `""` means all that there are.
pub(super) struct Keywords;

impl<T: Choice> Syntax<Vec<T>> for Keywords {
    fn assign(&self, slot: &mut Vec<T>, directive: &Directive) -> Result<(), String> {
        *slot = directive.list(T::from_word)?;
        if slot.is_empty() {
            slot.extend(T::WORDS.iter().map(|&(_, value)| value));
        }
        Ok(())
    }

    fn show(&self, value: &Vec<T>) -> Option<String> {
        let words: Vec<_> = value.iter().filter_map(T::word).collect();
        Some(words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_use_the_units_of_redis_conf() {
        assert_eq!(parse_size("12"), Some(12));
        assert_eq!(parse_size("2k"), Some(2_000));
        assert_eq!(parse_size("2Kb"), Some(2_048));
        assert_eq!(parse_size("10GB"), Some(10 << 30));
        for bad in ["", "mb", "-1", "1.5gb", "1 gb", "1é", "99999999999999gb"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
