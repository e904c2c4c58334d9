//! `millrace repair`: the question and the closing summary.

use std::io;
use std::path::PathBuf;

use super::check::report;
use super::{Outcome, progress_bar};
use crate::offline;

#[derive(clap::Args)]
#[command(after_help = "\
It says what would be lost and asks first. The original files are kept, in a folder inside DIR.")]
pub(super) struct Args {
    /// The data directory, which no broker may be using
    dir: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(args: &Args) -> Outcome {
    offline::finish_backup(&args.dir)?;
    let bar = progress_bar()?;
    let mut is_damaged = false;
    let originals = offline::repair(&args.dir, &bar, |survey| {
        bar.suspend(|| {
            report(survey);
            is_damaged = survey.is_damaged();
            is_damaged && (args.yes || ask())
        })
    })?;
    bar.finish_and_clear();
    match originals {
        Some(folder) => println!(
            "Repaired. The original files are in {}; delete it to free their space.",
            folder.display()
        ),
        None if is_damaged => return Err("nothing was changed. Answer yes, or pass --yes.".into()),
        None => println!("Nothing to repair."),
    }
    Ok(())
}

fn ask() -> bool {
    eprint!("Repair, and accept these losses? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
