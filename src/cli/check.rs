//! `millrace check`, and the report that it shares with `repair`.

use std::path::PathBuf;

use indicatif::HumanCount;

use super::{Outcome, progress_bar};
use crate::offline::{self, Survey};

#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 if nothing is damaged. The broker must be stopped; to check one that is
running, check a backup of it.")]
pub(super) struct Args {
    /// The data directory
    dir: PathBuf,
}

pub(super) fn run(args: &Args) -> Outcome {
    let bar = progress_bar()?;
    let survey = offline::survey(&offline::open_to_read(&args.dir)?, &bar)?;
    bar.finish_and_clear();
    report(&survey);
    if survey.is_damaged() {
        let dir = args.dir.display();
        let advice = format!("Restore a backup, or run `millrace repair {dir}` to save the rest.");
        return Err(format!("{dir} is damaged. {advice}").into());
    }
    Ok(())
}

pub(super) fn report(survey: &Survey) {
    for finding in &survey.findings {
        let label = if finding.is_damage() {
            "damage"
        } else {
            "note"
        };
        println!("{label}: {finding}.");
    }
    for loss in &survey.losses {
        println!("loss: {loss}.");
    }
    let (keys, entries) = survey.totals();
    let verdict = match (survey.is_damaged(), survey.losses.is_empty()) {
        (false, _) => "No damage.",
        (true, true) => "No live data is affected.",
        (true, false) => "The rest is intact.",
    };
    println!(
        "{verdict} Keys: {}. Stream entries: {}.",
        HumanCount(keys),
        HumanCount(entries)
    );
}
