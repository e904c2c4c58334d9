//! `millrace backup`: the flags and the closing summary.

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::{Outcome, progress_bar};
use crate::offline;

#[derive(clap::Args)]
#[command(after_help = "\
Run it again to bring the copy up to date. To restore, start a broker with --dir DEST.")]
pub(super) struct Args {
    /// The data directory, which a broker may be using
    dir: PathBuf,
    /// An empty directory, or an earlier backup of DIR
    dest: PathBuf,
}

pub(super) fn run(args: &Args) -> Outcome {
    let bar = progress_bar()?;
    let copied = offline::backup(&args.dir, &args.dest, &bar)?;
    bar.finish_and_clear();
    println!(
        "{} is up to date. Copied {}; {} was already there.",
        args.dest.display(),
        HumanBytes(copied.bytes),
        HumanBytes(copied.reused_bytes)
    );
    Ok(())
}
