//! `millrace copy`: the flags, the progress bar and the closing summary.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use indicatif::HumanCount;

use super::{Outcome, progress_bar};
use crate::copy::{self, Endpoint, Options, Side, Totals};
use crate::remote::{Address, TlsFiles};

#[derive(clap::Args)]
#[command(after_help = "\
A URL is redis://[[user]:password@]host[:port][/database], or rediss://... for TLS.
Passwords can come from MILLRACE_FROM_PASSWORD and MILLRACE_TO_PASSWORD instead.

Run it again to resume or to catch up. The source is never changed.")]
pub(super) struct Args {
    // Plain strings: clap would print a value that failed to parse, password and all.
    /// The server to read
    from_url: String,
    /// The server to write
    to_url: String,
    /// Copy only the keys that match this glob
    #[arg(long = "match", value_name = "PATTERN", default_value = "*")]
    pattern: OsString,
    /// The last run: fail if a key changes under it, and leave no bookkeeping at the target
    #[arg(long = "final")]
    is_final: bool,
    /// Compare every entry, and not only those that no earlier run verified
    #[arg(long)]
    verify_all: bool,
    /// Trust this CA for the source, in place of the system's roots
    #[arg(long, value_name = "PEM")]
    from_ca: Option<PathBuf>,
    /// The client certificate to show to the source
    #[arg(long, value_name = "PEM", requires = "from_key")]
    from_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", requires = "from_cert")]
    from_key: Option<PathBuf>,
    /// Trust this CA for the target, in place of the system's roots
    #[arg(long, value_name = "PEM")]
    to_ca: Option<PathBuf>,
    /// The client certificate to show to the target
    #[arg(long, value_name = "PEM", requires = "to_key")]
    to_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", requires = "to_cert")]
    to_key: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Outcome {
    let from_tls = TlsFiles {
        ca: args.from_ca,
        identity: args.from_cert.zip(args.from_key),
    };
    let to_tls = TlsFiles {
        ca: args.to_ca,
        identity: args.to_cert.zip(args.to_key),
    };
    let options = Options {
        source: endpoint(Side::Source, &args.from_url, from_tls)?,
        target: endpoint(Side::Target, &args.to_url, to_tls)?,
        pattern: args.pattern.into_vec(),
        verify_all: args.verify_all,
        is_final: args.is_final,
    };
    println!(
        "Copying {} to {}",
        options.source.address, options.target.address
    );
    let bar = progress_bar()?;
    let totals = copy::run(&options, &bar, &|key, cause| {
        eprintln!("\"{}\": {cause}", key.escape_ascii());
    })?;
    bar.finish_and_clear();
    summarise(totals, bar.elapsed().as_secs_f64())
}

fn endpoint(side: Side, url: &str, tls: TlsFiles) -> Result<Endpoint, String> {
    let mut address = Address::parse(url).map_err(|cause| format!("the {side}'s URL: {cause}"))?;
    if !address.tls && (tls.ca.is_some() || tls.identity.is_some()) {
        return Err(format!(
            "the {side} has TLS files, so its URL must start with rediss://"
        ));
    }
    let from_environment = env::var_os(match side {
        Side::Source => "MILLRACE_FROM_PASSWORD",
        Side::Target => "MILLRACE_TO_PASSWORD",
    });
    let from_environment = from_environment.filter(|password| !password.is_empty());
    address.password = address
        .password
        .or(from_environment.map(OsString::into_vec));
    Ok(Endpoint { address, tls })
}

fn summarise(totals: Totals, seconds: f64) -> Outcome {
    let keys = |count| {
        format!(
            "{} key{}",
            HumanCount(count),
            if count == 1 { "" } else { "s" }
        )
    };
    let (verified, entries) = (keys(totals.verified), HumanCount(totals.entries));
    println!("Verified {verified} in {seconds:.1} s. Stream entries written: {entries}.");
    if totals.removed > 0 {
        println!(
            "Removed {} that the source no longer has.",
            keys(totals.removed)
        );
    }
    if totals.changed > 0 {
        let changed = keys(totals.changed);
        println!("{changed} changed during the copy. Stop the source's clients and run it again.");
    }
    match totals.failed {
        0 => Ok(()),
        failed => Err(format!(
            "{}, listed above, could not be carried in full",
            keys(failed)
        )
        .into()),
    }
}
