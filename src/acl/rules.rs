//! Reads a `user` line. Rules apply from left to right, and one that is not understood is an error.
//!
//! A mistyped rule may be a password, so errors give its position and quote only command names.

use super::CATEGORIES;
use super::user::{Access, CommandRule, Hash, User, hash};

type IsCommand<'a> = &'a dyn Fn(&str) -> bool;

/// The user that a name and its rules describe.
pub(super) fn parse(words: &[String], is_command: IsCommand) -> Result<User, String> {
    let (name, rules) = words.split_first().ok_or("needs a name")?;
    if name.is_empty() || name.starts_with(['>', '#']) || !is_one_word(name) {
        return Err("the line must start with a name, without spaces".into());
    }
    let mut user = User::default();
    for (rule, position) in rules.iter().zip(1..) {
        apply(&mut user, rule, is_command)
            .map_err(|reason| format!("rule {position} of {name}: {reason}"))?;
    }
    user.name.clone_from(name);
    Ok(user)
}

fn is_one_word(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

fn apply(user: &mut User, rule: &str, is_command: IsCommand) -> Result<(), String> {
    match rule.split_at_checked(1).unwrap_or_default() {
        (">", password) => add_password(user, hash(password.as_bytes())),
        ("#", digits) => add_password(user, parse_hash(digits)?),
        ("<", password) => remove_password(user, hash(password.as_bytes()))?,
        ("!", digits) => remove_password(user, parse_hash(digits)?)?,
        ("~", pattern) => add_keys(user, pattern, Access::READ_WRITE)?,
        ("%", rest) => {
            let (pattern, access) = parse_access(rest).ok_or("expected %R~, %W~ or %RW~")?;
            add_keys(user, pattern, access)?;
        }
        ("&", pattern) => add_channels(user, pattern)?,
        ("+", subject) => add_commands(user, true, subject, is_command)?,
        ("-", subject) => add_commands(user, false, subject, is_command)?,
        ("(", _) => return Err("selectors are not supported; define a user for each".into()),
        _ => match rule.to_ascii_lowercase().as_str() {
            "on" => user.on = true,
            "off" => user.on = false,
            "nopass" => (user.nopass, user.passwords) = (true, Vec::new()),
            "resetpass" => (user.nopass, user.passwords) = (false, Vec::new()),
            "allkeys" => apply(user, "~*", is_command)?,
            "resetkeys" => user.keys.clear(),
            "allchannels" => apply(user, "&*", is_command)?,
            "resetchannels" => user.channels.clear(),
            "allcommands" => apply(user, "+@all", is_command)?,
            "nocommands" => apply(user, "-@all", is_command)?,
            "reset" => *user = User::default(),
            // ACL LIST prints these. They concern RESTORE and selectors, which do not exist here.
            "sanitize-payload" | "skip-sanitize-payload" | "clearselectors" => {}
            _ => return Err("not a rule (a password is written >password)".into()),
        },
    }
    Ok(())
}

fn parse_hash(digits: &str) -> Result<Hash, &'static str> {
    let mut hash = Hash::default();
    hex::decode_to_slice(digits, &mut hash).map_err(|_| "a SHA-256 hash is 64 hex digits")?;
    Ok(hash)
}

fn add_password(user: &mut User, hash: Hash) {
    user.nopass = false;
    if !user.passwords.contains(&hash) {
        user.passwords.push(hash);
    }
}

fn remove_password(user: &mut User, hash: Hash) -> Result<(), &'static str> {
    let position = user.passwords.iter().position(|known| *known == hash);
    let position = position.ok_or("removes a password that the user does not have")?;
    user.passwords.remove(position);
    Ok(())
}

fn parse_access(rule: &str) -> Option<(&str, Access)> {
    let (letters, pattern) = rule.split_once('~')?;
    match letters.to_ascii_uppercase().as_str() {
        "R" => Some((pattern, Access::READ)),
        "W" => Some((pattern, Access::WRITE)),
        "RW" | "WR" => Some((pattern, Access::READ_WRITE)),
        _ => None,
    }
}

/// A pattern after `*` looks like a limit and is none, so it is refused, as in Redis.
fn check_pattern(pattern: &str, has_all: bool, reset: &str) -> Result<(), String> {
    if !is_one_word(pattern) {
        Err("a pattern cannot hold spaces".into())
    } else if has_all && pattern != "*" {
        Err(format!("has no effect after *; put {reset} before it"))
    } else {
        Ok(())
    }
}

fn add_keys(user: &mut User, pattern: &str, access: Access) -> Result<(), String> {
    check_pattern(pattern, user.has_all_keys(), "resetkeys")?;
    if pattern == "*" && access == Access::READ_WRITE {
        user.keys.clear();
    }
    match user.keys.iter_mut().find(|(known, _)| known == pattern) {
        Some((_, had)) => *had = Access::new(had.read || access.read, had.write || access.write),
        None => user.keys.push((pattern.to_owned(), access)),
    }
    Ok(())
}

fn add_channels(user: &mut User, pattern: &str) -> Result<(), String> {
    check_pattern(pattern, user.channels == ["*"], "resetchannels")?;
    (user.channels).retain(|known| pattern != "*" && known != pattern);
    user.channels.push(pattern.to_owned());
    Ok(())
}

fn add_commands(
    user: &mut User,
    allow: bool,
    subject: &str,
    is_command: IsCommand,
) -> Result<(), String> {
    let subject = subject.to_ascii_lowercase();
    match subject.strip_prefix('@') {
        Some("all") => (user.all_commands, user.commands) = (allow, Vec::new()),
        Some(category) if !CATEGORIES.contains(&category) => {
            return Err(format!("there is no category {category:?}"));
        }
        None if !is_command(&subject) => return Err(format!("there is no command {subject:?}")),
        _ => {
            user.commands.retain(|rule| rule.subject != subject);
            user.commands.push(CommandRule { allow, subject });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(rules: &str) -> Result<User, String> {
        let words: Vec<_> = format!("u {rules}").split(' ').map(str::to_owned).collect();
        let commands = ["xadd", "xack", "xackdel", "xgroup", "xgroup|create"];
        parse(&words, &|name| commands.contains(&name))
    }

    #[test]
    fn users_are_listed_as_redis_lists_them_and_read_back_the_same() {
        for (rules, listed) in [
            ("on ~* reset", "off sanitize-payload resetchannels -@all"),
            (
                "ON >a nopass ~a &b allkeys allchannels allcommands -XADD",
                "on nopass sanitize-payload ~* &* +@all -xadd",
            ),
            (
                "%R~b %W~c %R~d %w~d &x +xadd +@read -xadd",
                "off sanitize-payload %R~b %W~c ~d resetchannels &x -@all +@read -xadd",
            ),
            (
                "nopass >a >b <b",
                "off sanitize-payload \
                 #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb \
                 resetchannels -@all",
            ),
        ] {
            for rules in [rules, listed] {
                assert_eq!(user(rules).unwrap().to_string(), format!("user u {listed}"));
            }
        }
    }

    #[test]
    fn the_last_rule_that_concerns_a_command_decides() {
        for (rules, command, allowed) in [
            ("+xack", "xackdel", false),
            ("+@stream -xadd", "xadd", false),
            ("-xadd +@stream", "xadd", true),
            ("+@all -@read", "xadd", true),
            ("+xadd -@all", "xadd", false),
            ("+xgroup -xgroup|create", "xgroup|create", false),
            ("+xgroup -xgroup|create", "xgroup|createconsumer", true),
            ("+xgroup|create -xgroup", "xgroup|create", false),
        ] {
            let may_run = user(rules)
                .unwrap()
                .may_run(command, |name| name == "stream");
            assert_eq!(may_run, allowed, "{rules} {command}");
        }
    }

    #[test]
    fn a_rule_that_is_not_understood_is_refused_without_being_quoted() {
        for rules in [
            "secret",
            "é",
            "#secret",
            "<secret",
            "%X~secret",
            "%R",
            "(~secret)",
            "+xad",
            "-@nope",
            "+xgroup|nope",
            "~* ~secret",
            "&* &secret",
            "",
        ] {
            let error = user(rules).err().expect(rules);
            assert!(
                error.starts_with("rule ") && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
