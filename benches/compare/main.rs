//! Benchmarks Millrace beside Redis and Valkey, and prints Markdown tables. Linux only.
//!
//! Every server is a child process on a fresh directory under `target/`, driven through its socket.
//! `cargo bench --bench compare -- --help` lists the options.

mod chart;
mod client;
mod load;
mod options;
mod process;
mod report;
mod server;
mod sessions;
mod suites;
mod template;
mod wire;

use std::process::ExitCode;

use clap::Parser;

use options::{Options, Suite};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    let options = Options::parse();
    // `cargo test --all-targets` runs this binary too.
    if cfg!(debug_assertions) && !options.bench {
        eprintln!("This is a debug build; run `cargo bench` to measure.");
        return ExitCode::SUCCESS;
    }
    let outcome = process::raise_open_file_limit().and_then(|()| match options.suite {
        Suite::Core => suites::core::run(&options),
        Suite::Scale => suites::scale::run(&options),
        Suite::Tools => suites::tools::run(&options),
        Suite::Wide => suites::wide::run(&options),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
