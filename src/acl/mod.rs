//! Users, their passwords and what they may do, in Redis's ACL syntax.
//!
//! Users are fixed at start-up, so checks take no lock. Passwords are kept only as SHA-256 hashes,
//! as in Redis, and compared in constant time. The module knows no commands of its own: callers
//! pass their names and categories.

mod rules;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{self, Settings};

pub use user::{Access, User};

/// The user that `AUTH password` means, and that a new connection is if it needs no password.
pub const DEFAULT_USER: &str = "default";

/// Redis's command categories. Some are empty here, but a rule may still name them.
pub const CATEGORIES: [&str; 22] = [
    "keyspace",
    "read",
    "write",
    "set",
    "sortedset",
    "list",
    "hash",
    "string",
    "array",
    "bitmap",
    "hyperloglog",
    "geo",
    "stream",
    "pubsub",
    "admin",
    "fast",
    "slow",
    "blocking",
    "dangerous",
    "connection",
    "transaction",
    "scripting",
];

/// A command or subcommand that rules can concern.
pub trait Subject {
    /// In lower case, such as `xadd` or `xgroup|create`.
    fn name(&self) -> &str;
    /// Whether it is in this one of the [`CATEGORIES`].
    fn is_in(&self, category: &str) -> bool;
}

/// Everyone who may log in. The default user always exists, though it may be off.
pub struct Users(BTreeMap<String, Arc<User>>);

impl Users {
    /// Builds the users from `user` lines, `aclfile` and `requirepass`, and decides once
    /// which of the `commands` each may run.
    pub fn load(settings: &Settings, commands: &[impl Subject]) -> Result<Self, config::Error> {
        let is_command = |name: &str| commands.iter().any(|command| command.name() == name);
        let file = settings.aclfile.as_deref().map(config::read_lines);
        let file = file.transpose()?.unwrap_or_default();
        let mut users = BTreeMap::new();
        for line in settings.users.iter().chain(&file) {
            if line.name != "user" {
                return Err(line.error("an aclfile holds only user lines"));
            }
            let user = rules::parse(&line.words, &is_command).map_err(|why| line.error(why))?;
            if let Some(earlier) = users.insert(user.name().to_owned(), user) {
                return Err(line.error(format!("{} is defined twice", earlier.name())));
            }
        }
        let default = (users.entry(DEFAULT_USER.to_owned())).or_insert_with(User::open_default);
        if let Some(password) = &settings.requirepass {
            default.set_only_password(password.as_bytes());
        }
        for user in users.values_mut() {
            user.decide(commands);
        }
        let shared = users.into_iter().map(|(name, user)| (name, Arc::new(user)));
        Ok(Self(shared.collect()))
    }

    /// Who a client is before it logs in: the default user, if that is on and needs no password.
    /// Protected mode applies exactly when there is one.
    pub fn anonymous(&self) -> Option<&Arc<User>> {
        self.0.get(DEFAULT_USER).filter(|user| user.is_open())
    }

    /// The user with this name and password, if it is on.
    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        // Hashed first, so that an unknown name takes as long as a wrong password.
        let hash = user::hash(password);
        let user = self.0.get(str::from_utf8(name).ok()?)?;
        user.accepts(&hash).then_some(user)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<User>> {
        self.0.values()
    }
}
