//! One user, and the questions that can be asked of it. `Display` gives its line in ACL LIST.

use std::fmt::{self, Display};

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{DEFAULT_USER, Subject};
use crate::glob;

pub(super) type Hash = [u8; 32];

pub(super) fn hash(password: &[u8]) -> Hash {
    Sha256::digest(password).into()
}

/// What a command does with a key, or what a key pattern allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub read: bool,
    pub write: bool,
}

impl Access {
    /// Only the key's existence, type or size, which any matching pattern allows.
    pub const METADATA: Self = Self::new(false, false);
    pub const READ: Self = Self::new(true, false);
    pub const WRITE: Self = Self::new(false, true);
    pub const READ_WRITE: Self = Self::new(true, true);

    pub const fn new(read: bool, write: bool) -> Self {
        Self { read, write }
    }

    fn covers(self, wanted: Self) -> bool {
        (self.read || !wanted.read) && (self.write || !wanted.write)
    }
}

/// A `+` or `-` rule. Of those that concern a command, the last decides.
pub(super) struct CommandRule {
    pub allow: bool,
    /// `@category`, `command` or `command|subcommand`, in lower case.
    pub subject: String,
}

impl CommandRule {
    fn concerns(&self, command: &str, in_category: impl Fn(&str) -> bool) -> bool {
        match self.subject.strip_prefix('@') {
            Some(category) => in_category(category),
            None => (command.strip_prefix(&self.subject))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('|')),
        }
    }
}

/// The default value is off, and may do nothing.
#[derive(Default)]
pub struct User {
    pub(super) name: String,
    pub(super) on: bool,
    pub(super) nopass: bool,
    pub(super) passwords: Vec<Hash>,
    pub(super) keys: Vec<(String, Access)>,
    pub(super) channels: Vec<String>,
    /// Whether a command that no rule concerns is allowed.
    pub(super) all_commands: bool,
    pub(super) commands: Vec<CommandRule>,
    /// What the rules come to for each command, by its position.
    decisions: Vec<bool>,
}

impl User {
    /// The default user when no line defines it.
    pub(super) fn open_default() -> Self {
        Self {
            name: DEFAULT_USER.into(),
            on: true,
            nopass: true,
            keys: vec![("*".into(), Access::READ_WRITE)],
            channels: vec!["*".into()],
            all_commands: true,
            ..Self::default()
        }
    }

    pub(super) fn set_only_password(&mut self, password: &[u8]) {
        self.nopass = false;
        self.passwords = vec![hash(password)];
    }

    pub(super) fn decide(&mut self, commands: &[impl Subject]) {
        self.decisions = (commands.iter())
            .map(|command| self.may_run(command.name(), |category| command.is_in(category)))
            .collect();
    }

    /// Whether the user can log in with any password.
    pub fn is_open(&self) -> bool {
        self.on && self.nopass
    }

    pub(super) fn accepts(&self, offered: &Hash) -> bool {
        let matches = self.passwords.iter().map(|known| known.ct_eq(offered));
        let matched = matches.fold(Choice::from(0), |any, this| any | this);
        self.on && (self.nopass || matched.into())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the user may run `command`, a lower-case name such as `xadd` or `xgroup|create`.
    /// `in_category` says whether the command is in one of [`CATEGORIES`](super::CATEGORIES).
    pub fn may_run(&self, command: &str, in_category: impl Fn(&str) -> bool) -> bool {
        let mut rules = self.commands.iter();
        let last = rules.rfind(|rule| rule.concerns(command, &in_category));
        last.map_or(self.all_commands, |rule| rule.allow)
    }

    /// Whether the user may run the command at this position among those it was loaded with.
    #[inline]
    pub fn may_run_nth(&self, position: usize) -> bool {
        self.decisions.get(position) == Some(&true)
    }

    /// Whether every key is open to the user, so that a command's keys need not be looked for.
    #[inline]
    pub fn has_all_keys(&self) -> bool {
        (self.keys.iter()).any(|(pattern, access)| pattern == "*" && *access == Access::READ_WRITE)
    }

    /// As in Redis, one pattern must grant all of `wanted`.
    pub fn may_access(&self, key: &[u8], wanted: Access) -> bool {
        (self.keys.iter()).any(|(pattern, access)| {
            access.covers(wanted) && glob::matches(pattern.as_bytes(), key)
        })
    }

    /// Whether the user may publish or subscribe to `channel`.
    pub fn may_use_channel(&self, channel: &[u8]) -> bool {
        (self.channels.iter()).any(|pattern| glob::matches(pattern.as_bytes(), channel))
    }

    /// Whether the user may PSUBSCRIBE to `wanted`, which must be one of its patterns to the letter.
    pub fn may_use_channel_pattern(&self, wanted: &[u8]) -> bool {
        (self.channels.iter()).any(|pattern| pattern == "*" || pattern.as_bytes() == wanted)
    }
}

impl Display for User {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = |allow| if allow { '+' } else { '-' };
        let state = if self.on { "on" } else { "off" };
        let nopass = if self.nopass { " nopass" } else { "" };
        write!(f, "user {} {state}{nopass} sanitize-payload", self.name)?;
        for hash in &self.passwords {
            write!(f, " #{}", hex::encode(hash))?;
        }
        for (pattern, access) in &self.keys {
            match *access {
                Access::READ => write!(f, " %R~{pattern}")?,
                Access::WRITE => write!(f, " %W~{pattern}")?,
                _ => write!(f, " ~{pattern}")?,
            }
        }
        if self.channels != ["*"] {
            f.write_str(" resetchannels")?;
        }
        for pattern in &self.channels {
            write!(f, " &{pattern}")?;
        }
        write!(f, " {}@all", sign(self.all_commands))?;
        for rule in &self.commands {
            write!(f, " {}{}", sign(rule.allow), rule.subject)?;
        }
        Ok(())
    }
}
