//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::Result;

/// Benchmarks Millrace beside Redis and Valkey.
///
/// The variables MILLRACE_SERVER, REDIS_SERVER and VALKEY_SERVER name the programs. Without them,
/// Millrace is the one that Cargo built, and the others are looked up on PATH.
#[derive(Parser)]
pub struct Options {
    #[arg(value_enum, default_value = "core")]
    pub suite: Suite,
    /// Run only the rows (for `scale`, the scenarios) whose name contains one of these
    filters: Vec<String>,
    /// Runs of each row on each server; the median is reported [default: 3, wide 2]
    #[arg(long, default_value = "3", hide_default_value = true)]
    #[arg(default_value_if("suite", "wide", "2"))]
    pub rounds: NonZeroUsize,
    /// Length of one timing [default: core 1, scale 2, wide 0.3]
    #[arg(long, value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// Servers to run [default: core all, otherwise millrace,redis]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub peers: Vec<Peer>,
    /// Extra flags for Millrace, such as "--io-threads 2"
    #[arg(long, allow_hyphen_values = true, default_value = "")]
    pub millrace_flags: String,
    /// Aim at an empty server already running on 127.0.0.1, and flush it after each run (core, wide)
    #[arg(long, conflicts_with_all = ["peers", "millrace_flags", "slow_sync"])]
    pub port: Option<u16>,
    /// Make every sync take at least 2 ms, as on a cloud disk; needs `cc`
    #[arg(long)]
    pub slow_sync: bool,
    /// Write a bar chart of the ratios to this SVG file (core)
    #[arg(long)]
    pub chart: Option<PathBuf>,
    /// Backlog sizes in millions of entries, such as 14,100 [default: scale 14, tools 2]
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "14",
        hide_default_value = true
    )]
    #[arg(default_value_if("suite", "tools", "2"))]
    pub millions: Vec<NonZeroU64>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    pub bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// Throughput and latency of the common stream loads
    Core,
    /// Memory, disk, restarts and stalls with a large backlog; Millrace only
    Scale,
    /// Short timings of many commands and features
    Wide,
    /// `millrace check`, `backup` and `copy`, at each backlog size and a tenth of it
    Tools,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    /// With default settings
    Millrace,
    /// With `appendfsync always`
    Redis,
    /// With `appendfsync always`
    Valkey,
    /// Redis with no persistence
    RedisVolatile,
    /// Whatever listens on `--port`
    #[value(skip)]
    Running,
}

impl Options {
    pub fn selects(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let matches = |filter: &String| name.contains(&filter.to_lowercase());
        self.filters.is_empty() || self.filters.iter().any(matches)
    }

    pub fn duration(&self) -> Duration {
        self.seconds.unwrap_or(match self.suite {
            Suite::Core | Suite::Tools => Duration::from_secs(1),
            Suite::Scale => Duration::from_secs(2),
            Suite::Wide => Duration::from_millis(300),
        })
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
