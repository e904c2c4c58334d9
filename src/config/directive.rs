//! Turns files, flags and variables into directives: a name, its words, and where it was said.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use crate::resp::split_words;

/// Where a directive came from, so that an error can point at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Line { file: PathBuf, number: usize },
    Variable(String),
    CommandLine,
    Command,
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line { file, number } => write!(f, "{}, line {number}", file.display()),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::CommandLine => f.write_str("command line"),
            Self::Command => f.write_str("CONFIG SET"),
        }
    }
}

/// A reason not to start, in one line that says where the fault is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn at(origin: &Origin, reason: impl Display) -> Self {
        Self(format!("{origin}: {reason}"))
    }

    pub(super) fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self(format!("cannot read {}: {cause}", path.display()))
    }
}

/// One line of a file, one flag or one variable.
#[derive(Clone)]
pub struct Directive {
    /// In lower case.
    pub name: String,
    /// What follows the name.
    pub words: Vec<String>,
    pub origin: Origin,
}

impl Directive {
    pub fn new(name: &str, words: Vec<String>, origin: Origin) -> Self {
        Self {
            name: name.to_ascii_lowercase(),
            words,
            origin,
        }
    }

    /// An error that names this directive and its origin.
    pub fn error(&self, reason: impl Display) -> Error {
        let name = self.name.escape_debug();
        Error::at(&self.origin, format_args!("{name}: {reason}"))
    }

    pub(super) fn only_word(&self) -> Result<&str, &'static str> {
        match self.words.as_slice() {
            [word] => Ok(word),
            [] => Err(NEEDS_A_VALUE),
            [_, extra, ..] if extra.starts_with('#') => Err("a comment needs a line of its own"),
            _ => Err("takes one value; quote a value that has spaces"),
        }
    }

    /// Parses a list whose items may be separate words or share one, as in `--bind "a b"`.
    pub(super) fn list<T>(&self, parse: fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
        if self.words.is_empty() {
            return Err(NEEDS_A_VALUE.into());
        }
        let items = self.words.iter().flat_map(|word| word.split_whitespace());
        items.map(parse).collect()
    }

    /// Unpacks a flag or variable that holds whole lines in one word, as in `--user "app on"`.
    pub(super) fn split_lines(&self) -> Result<Vec<Self>, &'static str> {
        match (self.words.as_slice(), &self.origin) {
            ([], _) => Err(NEEDS_A_VALUE),
            ([text], Origin::Variable(_) | Origin::CommandLine) => (text.lines())
                .filter(|line| !line.trim().is_empty())
                .map(|line| {
                    let words = words_of(line.as_bytes())?;
                    Ok(Self::new(&self.name, words, self.origin.clone()))
                })
                .collect(),
            _ => Ok(vec![self.clone()]),
        }
    }
}

const NEEDS_A_VALUE: &str = "needs a value";

fn words_of(line: &[u8]) -> Result<Vec<String>, &'static str> {
    let words = split_words(line).ok_or("unbalanced quotes")?;
    let text: Result<_, _> = words.into_iter().map(String::from_utf8).collect();
    text.map_err(|_| "not UTF-8 text; save the file as UTF-8")
}

/// The directives of a file in redis.conf syntax.
pub fn read_lines(file: &Path) -> Result<Vec<Directive>, Error> {
    let bytes = fs::read(file).map_err(|cause| Error::unreadable(file, cause))?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let mut directives = Vec::new();
    for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
        let line = line.trim_ascii();
        let file = file.to_owned();
        let origin = Origin::Line { file, number };
        // Otherwise a file whose lines end in CR alone could pass for one long comment.
        if line.contains(&b'\r') || line.contains(&0) {
            let reason = "not plain text; save the file as UTF-8, with LF or CRLF line ends";
            return Err(Error::at(&origin, reason));
        }
        if line.starts_with(b"#") {
            continue;
        }
        let words = words_of(line).map_err(|reason| Error::at(&origin, reason))?;
        if let Some((name, words)) = words.split_first() {
            directives.push(Directive::new(name, words.to_vec(), origin));
        }
    }
    Ok(directives)
}

/// Splits `[config-file] --name word... --name=word ...`. A leading `redis-server` is skipped, so
/// that a container's command can stay as it was.
pub(super) fn read_arguments(
    arguments: &[String],
) -> Result<(Option<&Path>, Vec<Directive>), Error> {
    let arguments = match arguments {
        [program, rest @ ..] if is_server_program(program) => rest,
        all => all,
    };
    let (file, flags) = match arguments {
        [file, flags @ ..] if !file.starts_with('-') => (Some(Path::new(file)), flags),
        flags => (None, flags),
    };
    Ok((file, read_flags(flags, &Origin::CommandLine)?))
}

/// A flag takes all the words up to the next flag.
pub(super) fn read_flags(arguments: &[String], origin: &Origin) -> Result<Vec<Directive>, Error> {
    let mut flags: Vec<Directive> = Vec::new();
    for argument in arguments {
        if let Some(flag) = argument.strip_prefix("--") {
            let (name, words) = match flag.split_once(['=', ' ']) {
                Some((name, word)) => (name, vec![word.to_owned()]),
                None => (flag, Vec::new()),
            };
            flags.push(Directive::new(name, words, origin.clone()));
        } else if let Some(flag) = flags.last_mut() {
            flag.words.push(argument.clone());
        } else {
            return Err(Error::at(origin, "expected a flag such as --port 6379"));
        }
    }
    Ok(flags)
}

fn is_server_program(argument: &str) -> bool {
    let programs = ["redis-server", "valkey-server", "millrace"];
    (programs.iter()).any(|name| Path::new(argument).ends_with(name))
}
