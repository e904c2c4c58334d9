//! Settings on the command line. They follow redis-server's rules and not clap's, since a value
//! may be several words that start with a hyphen: `--bind * -::*`, `--user app -@all +xadd`.

use std::env;

use crate::config::{self, Declaration, Loaded, Settings};

#[derive(clap::Args)]
pub(super) struct SettingsArgs {
    /// A file in redis.conf syntax, if any, then flags such as --port 6379
    #[arg(
        value_name = "SETTINGS",
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    pub words: Vec<String>,
}

impl SettingsArgs {
    pub(super) fn load(&self) -> Result<Loaded, config::Error> {
        config::load(&self.words, env::vars_os())
    }
}

/// The part of `--help` that lists the settings.
pub(super) fn help() -> String {
    let defaults = Settings::default();
    let mut help = String::from(
        "Settings, with their defaults. Each is also a variable (MILLRACE_TLS_PORT) and a line of\n\
         the file. Flags beat variables, which beat the file.\n",
    );
    for setting in Declaration::all() {
        let default = setting.value(&defaults).unwrap_or_default();
        let flag = format!("--{} {default}", setting.name);
        help += &format!("\n  {}\n        {}", flag.trim_end(), setting.doc);
    }
    help
}
