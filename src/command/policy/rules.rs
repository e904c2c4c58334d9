//! The configuration's `policy` lines. They are stamped on a stream or group when it is created,
//! so a later change to the file changes nothing that exists. Later lines override earlier ones.

use super::options::{Policy, expand};
use super::redelivery::{leads_to, leads_to_in};
use crate::command::Store;
use crate::config::{self, Directive};
use crate::glob;
use crate::state::stream::{GroupPolicy, StreamPolicy};
use crate::state::{GroupChange, Name};

pub struct PolicyRules(Vec<Rule>);

struct Rule {
    keys: String,
    groups: Option<String>,
    options: Vec<String>,
}

impl Rule {
    fn parse(words: &[String]) -> Result<Self, String> {
        let (keys, groups, options) = match words {
            [keys, word, groups, options @ ..] if word.eq_ignore_ascii_case("group") => {
                (keys, Some(groups), options)
            }
            [keys, options @ ..] => (keys, None, options),
            [] => (&String::new(), None, words),
        };
        if options.is_empty() {
            return Err("write it as: policy PATTERN [group PATTERN] option value ...".to_owned());
        }
        let rule = Self {
            keys: keys.clone(),
            groups: groups.cloned(),
            options: options.to_vec(),
        };
        match groups {
            Some(_) => rule.applied_to(GroupPolicy::default())?.check()?,
            None => rule.applied_to(StreamPolicy::default())?.check()?,
        }
        Ok(rule)
    }

    fn applied_to<P: Policy>(&self, mut policy: P) -> Result<P, String> {
        policy
            .set_all(self.options.iter().map(String::as_bytes))
            .map(|()| policy)
    }

    fn dead_letter(&self) -> Option<Name> {
        self.applied_to(GroupPolicy::default()).ok()?.dead_letter
    }
}

impl PolicyRules {
    pub fn parse(lines: &[Directive]) -> Result<Self, config::Error> {
        let rules = lines
            .iter()
            .map(|line| Rule::parse(&line.words).map_err(|why| line.error(why)));
        let rules = Self(rules.collect::<Result<_, _>>()?);
        for (line, rule) in lines.iter().zip(&rules.0) {
            if rule
                .dead_letter()
                .is_some_and(|target| *target == *b"{stream}" || rules.loops_at(&target))
            {
                return Err(line.error(
                    "dead letters would go round in a loop: name a stream that the patterns leave out, such as dead:{stream}",
                ));
            }
        }
        Ok(rules)
    }

    /// Whether fixed dead-letter keys lead from this one back to it. A key made from its stream's
    /// name is a new one at every step.
    fn loops_at(&self, key: &[u8]) -> bool {
        let is_fixed = |target: &Name| *expand(target, b"", b"") == **target;
        let targets = |key: &[u8]| {
            self.matching(key)
                .filter_map(Rule::dead_letter)
                .filter(is_fixed)
                .collect::<Vec<_>>()
        };
        targets(key).iter().any(|next| leads_to(next, key, targets))
    }

    fn matching(&self, key: &[u8]) -> impl Iterator<Item = &Rule> {
        self.0
            .iter()
            .filter(move |rule| glob::matches(rule.keys.as_bytes(), key))
    }

    fn combined<'a, P: Policy>(rules: impl Iterator<Item = &'a Rule>) -> Option<P> {
        rules.fold(None, |policy, rule| {
            rule.applied_to(policy.unwrap_or_default()).ok()
        })
    }

    pub fn for_stream(&self, key: &[u8]) -> Option<StreamPolicy> {
        Self::combined(self.matching(key).filter(|rule| rule.groups.is_none()))
    }

    pub fn stamp_group(&self, store: &mut Store, key: &[u8], group: &[u8]) {
        let is_for_group = |rule: &&Rule| {
            rule.groups
                .as_ref()
                .is_some_and(|groups| glob::matches(groups.as_bytes(), group))
        };
        let Some(mut policy) =
            Self::combined::<GroupPolicy>(self.matching(key).filter(is_for_group))
        else {
            return;
        };
        policy.dead_letter = policy
            .dead_letter
            .map(|template| expand(&template, key, group));
        if policy
            .dead_letter
            .as_ref()
            .is_some_and(|target| leads_to_in(store, target, key))
        {
            tracing::warn!(
                "a group of {} gets no dead-letter stream, as that would make a loop",
                key.escape_ascii()
            );
            (policy.dead_letter, policy.max_deliveries) = (None, None);
        }
        store.commit_group(key, group, GroupChange::PolicySet(Box::new(policy)));
    }
}
