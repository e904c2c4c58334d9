//! `millrace` with no subcommand: runs the broker.

use super::{Outcome, SettingsArgs, logging};
use crate::config::{Loaded, Settings};
use crate::server::{self, FATAL};
use crate::{http, offline};

pub(super) fn run(args: &SettingsArgs) -> Outcome {
    let Loaded { settings, ignored } = args.load()?;
    logging::start(&settings)?;
    if !ignored.is_empty() {
        tracing::info!(
            "ignored, as they have no effect here: {}",
            ignored.join(" ")
        );
    }
    let redis_files = ["dump.rdb", "appendonlydir", "appendonly.aof"];
    let mut paths = redis_files.iter().map(|name| settings.dir.join(name));
    if let Some(path) = paths.find(|path| path.exists()) {
        let path = path.display();
        tracing::warn!(
            "{path} is Redis's and is not loaded; `millrace copy` moves data from Redis"
        );
    }
    serve(settings).inspect_err(|error| tracing::error!(target: FATAL, "{error}"))
}

fn serve(settings: Settings) -> Outcome {
    offline::finish_backup(&settings.dir)?;
    Ok(server::run(settings, http::site)?)
}
