//! Sends `tracing` events to standard error or the log file, as text or JSON.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use super::Outcome;
use crate::config::{LogFormat, LogLevel, Settings};
use crate::server::FATAL;

pub(super) fn start(settings: &Settings) -> Outcome {
    let file = settings.logfile.clone();
    if let Some(path) = &file {
        open(path).map_err(|cause| format!("cannot open logfile {}: {cause}", path.display()))?;
    }
    let mut builder = tracing_subscriber::fmt()
        .with_max_level(filter(settings.loglevel))
        .with_target(false)
        // Reporting a failed write would panic once standard error is closed.
        .log_internal_errors(false);
    if file.is_some() || !io::stderr().is_terminal() {
        builder = builder.with_ansi(false);
    }
    let has_file = file.is_some();
    // Opened for each line, as Redis does, so that the file can be rotated without a signal.
    let writer = move || -> Box<dyn Write> {
        match file.as_deref().map(open) {
            Some(Ok(file)) => Box::new(file),
            _ => Box::new(io::stderr()),
        }
    };
    // Standard error gets a fatal error as a plain line, whatever the level, and needs it only once.
    let writer = writer.with_filter(move |event| has_file || event.target() != FATAL);
    let builder = builder.with_writer(writer);
    let started = match settings.log_format {
        LogFormat::Text => builder.try_init(),
        LogFormat::Json => builder.json().flatten_event(true).try_init(),
    };
    started.map_err(|cause| cause as _)
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o640).open(path)
}

fn filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    }
}
