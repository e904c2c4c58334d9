//! Random scripts, run on Redis 8.8 and on a Millrace that is killed along the way.
//!
//! `DIFFERENTIAL_SEED` is the first seed, and `DIFFERENTIAL_COMMANDS` the least number of commands
//! to run. A difference is shrunk to a short script that can go into tests/cases.
//!
//! To cover more commands, add a module with a `Family` and list it in `FAMILIES`.

mod data;
mod dice;
mod generate;
mod groups;
mod keys;
mod lua;
mod pubsub;
mod streams;

use std::env;
use std::time::Instant;

use crate::script::{Line, Script, TINY_SEGMENTS};
use crate::support::PATIENCE;
use generate::{Family, Step};

const FAMILIES: &[Family] = &[
    streams::FAMILY,
    groups::FAMILY,
    keys::FAMILY,
    data::FAMILY,
    lua::FAMILY,
];

/// Room for a whole script, and quicker to allocate than the default.
const ONE_SEGMENT: &[&str] = &["--segment-size", "1mb"];

#[test]
#[ignore = "needs Redis 8.8"]
fn random_scripts_get_the_same_replies_as_from_redis() {
    let first_seed = number("DIFFERENTIAL_SEED", 0);
    let wanted = number("DIFFERENTIAL_COMMANDS", 60_000);
    let (mut seed, mut commands, mut kills) = (first_seed, 0, 0);
    while commands < wanted {
        let flags = [ONE_SEGMENT, TINY_SEGMENTS][seed as usize % 2];
        let steps = generate::steps(seed, FAMILIES);
        if let Some(difference) = compare(&steps, flags) {
            let report = shrink(steps, difference, flags).report;
            panic!("seed {seed}, with flags {flags:?}:\n\n{report}");
        }
        for line in steps.iter().flatten() {
            commands += u64::from(matches!(line, Line::Command(_)));
            kills += u64::from(matches!(line, Line::Restart));
        }
        seed += 1;
    }
    println!("no difference in {commands} commands and {kills} kills, seeds {first_seed}..{seed}");
}

#[test]
#[ignore = "needs Redis 8.8"]
fn random_subscribers_hear_the_same_as_from_redis() {
    let first_seed = number("DIFFERENTIAL_SEED", 0);
    // Each takes several round trips.
    let wanted = number("DIFFERENTIAL_COMMANDS", 60_000) / 10;
    let (mut seed, mut commands) = (first_seed, 0);
    while commands < wanted {
        commands += pubsub::compare(seed) as u64;
        seed += 1;
    }
    println!("no difference in {commands} commands, seeds {first_seed}..{seed}");
}

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

struct Difference {
    /// How many lines it takes to show.
    lines: usize,
    last_line: String,
    report: String,
}

fn compare(steps: &[Step], flags: &[&str]) -> Option<Difference> {
    let script = Script(steps.concat());
    let (expected, actual) = (script.run_on_redis(), script.run_on_millrace(flags));
    let index = expected.iter().zip(&actual).position(|(a, b)| a != b)?;
    let lines: Vec<_> = script.0[..=index].iter().map(Line::to_string).collect();
    let [expected, actual] = [expected, actual].map(|outcomes| {
        let outcome = outcomes[index].as_ref();
        outcome.map(ToString::to_string).unwrap_or_default()
    });
    Some(Difference {
        lines: lines.len(),
        last_line: lines[index].clone(),
        report: format!(
            "{}\n\nRedis:    {expected}\nMillrace: {actual}",
            lines.join("\n")
        ),
    })
}

/// Removes ever smaller stretches of steps for as long as the same command differs.
fn shrink(mut steps: Vec<Step>, mut difference: Difference, flags: &[&str]) -> Difference {
    let mut stretch = steps.len();
    // A difference that depends on timing comes and goes, and would take very long to shrink.
    let deadline = Instant::now() + PATIENCE;
    while stretch > 1 {
        let mut lines = 0;
        steps.retain(|step| {
            lines += step.len();
            lines - step.len() < difference.lines
        });
        stretch = stretch.min(steps.len()).div_ceil(2);
        let mut end = steps.len();
        while end > 0 && Instant::now() < deadline {
            let start = end.saturating_sub(stretch);
            let shorter = [&steps[..start], &steps[end..]].concat();
            if let Some(found) = compare(&shorter, flags)
                && found.last_line == difference.last_line
            {
                (steps, difference) = (shorter, found);
            }
            end = start;
        }
    }
    difference
}
