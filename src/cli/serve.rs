//! `millrace` with no subcommand: runs the broker.

use super::{Outcome, SettingsArgs, logging};
use crate::config::Loaded;

pub(super) fn run(args: &SettingsArgs) -> Outcome {
    let Loaded { settings, ignored } = args.load()?;
    logging::start(&settings)?;
    if !ignored.is_empty() {
        tracing::info!(
            "ignored, as they have no effect here: {}",
            ignored.join(" ")
        );
    }
    Ok(crate::server::run(settings)?)
}
