//! Copies keys between two servers that speak Redis Streams, with ordinary commands only.
//!
//! A run makes each target key equal to its source, so resuming and catching up are the same work
//! as a first copy. The source is only read. The target is written only where the [`ledger`]
//! shows that the key is ours, or where nothing that it holds would be lost.

mod error;
mod key;
mod ledger;
mod progress;
mod scan;
mod server;
mod stream;
mod value;

use std::{panic, thread};

use indicatif::ProgressBar;
use parking_lot::Mutex;

pub use error::{Error, Side};
pub use progress::Totals;
pub use server::Endpoint;

use key::Job;
use ledger::Ledger;
use progress::Progress;
use scan::{KeyQueue, Scan};
use server::Server;

/// Keys copied at once. It hides round trips, and lets the target sync for several together.
const WORKERS: usize = 8;

pub struct Options {
    pub source: Endpoint,
    pub target: Endpoint,
    /// A glob, as SCAN takes it.
    pub pattern: Vec<u8>,
    /// Compare the entries that earlier runs verified too.
    pub verify_all: bool,
    /// A key that changes at the source is a failure, and success removes the ledger.
    pub is_final: bool,
}

/// Told of each key that was not carried in full.
pub type OnFailure<'a> = &'a (dyn Fn(&[u8], &Error) + Sync);

/// A connection to each server.
struct Link {
    source: Server,
    target: Server,
}

/// What all the workers of a run share.
struct Run<'a> {
    options: &'a Options,
    ledger: Ledger,
    progress: Progress<'a>,
    /// How far two readings of one delivery time may differ.
    clock_slack_ms: u64,
    /// Whether any hash at the source has fields that expire.
    has_field_expiry: bool,
    source_is_millrace: bool,
    target_is_millrace: bool,
}

/// Fails only if the run cannot go on. Trouble with one key goes to `on_failure`.
pub fn run(options: &Options, bar: &ProgressBar, on_failure: OnFailure) -> Result<Totals, Error> {
    let mut link = Link::open(options)?;
    let run = Run::new(options, &mut link, Progress::new(bar, on_failure))?;
    if run.ledger.exists(&mut link.target)? {
        run.each_key(Scan::Orphans)?;
    }
    run.each_key(Scan::Source)?;
    let totals = run.progress.totals();
    if options.is_final && totals.failed == 0 {
        // The first connections may have idled past the server's timeout.
        let mut target = Server::open(Side::Target, &options.target)?;
        run.ledger.clear(&mut target, &options.pattern)?;
    }
    Ok(totals)
}

impl Link {
    fn open(options: &Options) -> Result<Self, Error> {
        Ok(Self {
            source: Server::open(Side::Source, &options.source)?,
            target: Server::open(Side::Target, &options.target)?,
        })
    }

    /// Forgets what a key that failed left unsent or unread.
    fn reset(&mut self) -> Result<(), Error> {
        self.source.reset()?;
        self.target.reset()
    }
}

impl<'a> Run<'a> {
    fn new(options: &'a Options, link: &mut Link, progress: Progress<'a>) -> Result<Self, Error> {
        // Covers the rounding in turning an idle time into a moment.
        const ROUNDING_MS: u64 = 10;

        let (from, to) = (&options.source.address, &options.target.address);
        let source_run = link.source.info("server", "run_id")?;
        let same_process =
            source_run.is_some() && source_run == link.target.info("server", "run_id")?;
        let same_address = (&from.host, from.port) == (&to.host, to.port);
        if (same_process || same_address) && from.database == to.database {
            return Err(Error::SameDatabase);
        }
        let keyspace = link
            .source
            .info("keyspace", &format!("db{}", from.database))?;
        let expiring = keyspace
            .as_deref()
            .and_then(|line| line.split_once("subexpiry="));
        // A server refuses a delivery time in its future, and stores the present instead.
        let target_now_ms = link.target.now_ms()?;
        let source_lead_ms = link.source.now_ms()?.saturating_sub(target_now_ms);
        Ok(Self {
            options,
            ledger: Ledger::new(from, source_run.unwrap_or_default()),
            progress,
            clock_slack_ms: source_lead_ms.saturating_add(ROUNDING_MS),
            has_field_expiry: expiring.is_some_and(|(_, count)| !count.starts_with('0')),
            source_is_millrace: link.source.is_millrace()?,
            target_is_millrace: link.target.is_millrace()?,
        })
    }

    fn each_key(&self, scan: Scan) -> Result<(), Error> {
        let queue = Mutex::new(KeyQueue::new(scan));
        let work = || self.work(&queue).inspect_err(|_| queue.lock().close());
        thread::scope(|scope| {
            let workers = [(); WORKERS].map(|()| scope.spawn(work));
            let mut outcomes = workers.into_iter().map(|worker| worker.join());
            outcomes.try_for_each(|outcome| outcome.unwrap_or_else(|p| panic::resume_unwind(p)))
        })
    }

    fn work(&self, queue: &Mutex<KeyQueue>) -> Result<(), Error> {
        let mut link = Link::open(self.options)?;
        loop {
            let Some(key) = queue.lock().take(self, &mut link)? else {
                return Ok(());
            };
            let outcome = Job::new(self, &mut link, &key).reconcile();
            queue.lock().finish(&key);
            match outcome {
                Ok(outcome) => self.progress.key_done(outcome),
                Err(Error::Changed) if !self.options.is_final => self.progress.key_changed(),
                Err(error) => {
                    self.progress.key_failed(&key, &error);
                    if error.ends_the_run() {
                        return Err(error);
                    }
                }
            }
            link.reset()?;
        }
    }
}
