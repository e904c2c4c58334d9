//! The command line. With no subcommand, `millrace` is the broker.
//!
//! Each subcommand is a variant of [`Command`] and a file with its `Args` and its `run`.

mod backup;
mod check;
mod copy;
mod logging;
mod ping;
mod repair;
mod serve;
mod settings;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use indicatif::style::TemplateError;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use settings::SettingsArgs;

/// An error is printed as one line, and the exit status is 1.
type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(
    version,
    about,
    args_conflicts_with_subcommands = true,
    override_usage = "millrace [CONFIG-FILE] [--SETTING VALUE]...\n       millrace <COMMAND>",
    after_help = settings::help()
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Check that the broker with these settings answers
    Ping(SettingsArgs),
    /// Copy streams and their companion keys from one server to another
    Copy(copy::Args),
    /// Verify a data directory, and change nothing
    Check(check::Args),
    /// Save all that is intact in a damaged data directory
    Repair(repair::Args),
    /// Make or update a consistent copy of a data directory, while the broker runs
    Backup(backup::Args),
}

/// Does what the process's arguments say.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        None => refuse_misspelled_command(&cli.settings).and_then(|()| serve::run(&cli.settings)),
        Some(Command::Ping(args)) => ping::run(&args),
        Some(Command::Copy(args)) => copy::run(args),
        Some(Command::Check(args)) => check::run(&args),
        Some(Command::Repair(args)) => repair::run(&args),
        Some(Command::Backup(args)) => backup::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Any first word passes for the configuration file, so clap suggests nothing.
fn refuse_misspelled_command(args: &SettingsArgs) -> Outcome {
    let Some(word) = args.words.first().filter(|word| !Path::new(word).exists()) else {
        return Ok(());
    };
    let cli = Cli::command();
    let mut names = cli.get_subcommands().map(clap::Command::get_name);
    match names.find(|name| strsim::damerau_levenshtein(word, name) == 1) {
        Some(name) => {
            Err(format!("there is no command or file {word}; did you mean {name}?").into())
        }
        None => Ok(()),
    }
}

/// Drawn only on a terminal.
fn progress_bar() -> Result<ProgressBar, TemplateError> {
    let style = ProgressStyle::with_template("{elapsed_precise} {wide_bar} {percent:>3}%  {msg}")?;
    Ok(ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear))
}
