//! CONFIG. Which settings there are, and which may change, is declared in `config`.

use std::collections::HashSet;

use super::ADMIN;
use crate::command::{Args, Command, Context, Failure, Outcome, Stats};
use crate::config::SetError;
use crate::glob;

pub const COMMANDS: &[Command] = &[Command::container(
    "config",
    &[
        Command::new("config|get", -3, get, ADMIN).doc(
            "pattern [pattern ...]",
            "Gives the settings that match, without passwords.",
        ),
        Command::new("config|set", -4, set, ADMIN).doc(
            "name value [name value ...]",
            "Changes settings until the next restart: all of them or none.",
        ),
        Command::new("config|resetstat", 2, resetstat, ADMIN).doc(
            "",
            "Sets INFO's counts of commands, errors and traffic to zero.",
        ),
        Command::help("config|help"),
    ],
)];

fn get(cx: &mut Context, patterns: Args) -> Outcome {
    let patterns: Vec<_> = patterns
        .map(|word| (word, word.to_ascii_lowercase()))
        .collect();
    let found = cx.services.settings.entries().filter_map(|(name, value)| {
        let name = name.as_bytes();
        let (word, pattern) = patterns
            .iter()
            .find(|(_, pattern)| glob::matches(pattern, name))?;
        // A name that is asked for in full comes back as it was spelled.
        Some((if pattern == name { *word } else { name }, value))
    });
    let found: Vec<_> = found.collect();
    cx.reply.map(found.len());
    for (name, value) in found {
        cx.reply.bulk(name);
        cx.reply.bulk(value);
    }
    Ok(())
}

fn set(cx: &mut Context, mut args: Args) -> Outcome {
    if args.len() % 2 == 1 {
        return Err(Failure::syntax());
    }
    let (mut settings, mut names) = (cx.services.settings.clone(), HashSet::new());
    while let (Some(name), Some(value)) = (args.next(), args.next()) {
        let (name, value) = (
            String::from_utf8_lossy(name),
            String::from_utf8_lossy(value),
        );
        if !names.insert(name.to_ascii_lowercase()) {
            let (name, reason) = (name.into(), "duplicate parameter".into());
            return Err(Failure::new(SetError::Refused { name, reason }));
        }
        settings.set_live(&name, &value).map_err(Failure::new)?;
    }
    tracing::info!("{} changed the settings {names:?}", cx.client.peer.address);
    cx.services.settings = settings;
    cx.reply.ok();
    Ok(())
}

fn resetstat(cx: &mut Context, _: Args) -> Outcome {
    cx.services.stats = Stats {
        uncounted_traffic: cx.open_traffic(),
        ..Stats::default()
    };
    cx.reply.ok();
    Ok(())
}
