//! INFO. A field that has Redis's name has Redis's meaning, and every figure is measured.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant, SystemTime};

use super::broker::wall_clock;
use super::connection::REDIS_VERSION;
use super::{Args, Command, Context, Flags, Outcome, table};
use crate::engine::Progress;

pub const COMMANDS: &[Command] = &[Command::new("info", -1, info, &[Flags::DANGEROUS])
    .doc("[section [section ...]]", "Gives figures about the server.")];

type Section = fn(&Context, &mut Report);

/// Each with whether a plain INFO shows it.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Persistence", true, persistence),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Keyspace", true, keyspace),
];

/// This run of the process.
pub struct Run {
    id: String,
    began: Instant,
    began_at: Duration,
}

impl Run {
    pub fn begin() -> Self {
        let id: [u8; 20] = std::array::from_fn(|_| fastrand::u8(..));
        Self {
            id: hex::encode(id),
            began: Instant::now(),
            began_at: wall_clock(),
        }
    }

    /// Since the Unix epoch. Start-up counts, as all that it recovered is on disk.
    pub fn last_save(&self, progress: &Progress) -> Duration {
        let since_epoch = |at: SystemTime| at.duration_since(SystemTime::UNIX_EPOCH).ok();
        progress
            .checkpointed_at
            .and_then(since_epoch)
            .unwrap_or(self.began_at)
    }
}

#[derive(Default)]
struct Report(String);

impl Report {
    fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.0, "{name}:{value}\r\n");
    }

    fn flag(&mut self, name: &str, value: bool) {
        self.field(name, u8::from(value));
    }
}

fn info(cx: &mut Context, args: Args) -> Outcome {
    let names = |name: &str| { args }.any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (wants_all, wants_usual) = (
        names("all") || names("everything"),
        args.is_done() || names("default"),
    );
    let mut report = Report::default();
    for &(title, is_usual, write) in SECTIONS {
        if wants_all || (wants_usual && is_usual) || names(title) {
            let gap = if report.0.is_empty() { "" } else { "\r\n" };
            report.0.extend([gap, "# ", title, "\r\n"]);
            write(cx, &mut report);
        }
    }
    cx.store.note_seen_all();
    cx.reply.verbatim(&report.0);
    Ok(())
}

fn server(cx: &Context, report: &mut Report) {
    let (run, settings) = (&cx.services.run, &cx.services.settings);
    let uptime = run.began.elapsed().as_secs();
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", "millrace");
    report.field("millrace_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "standalone");
    report.field(
        "os",
        format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
    );
    report.field("arch_bits", usize::BITS);
    report.field("process_id", std::process::id());
    report.field("run_id", &run.id);
    report.field(
        "tcp_port",
        if settings.port == 0 {
            settings.tls_port
        } else {
            settings.port
        },
    );
    report.field("server_time_usec", wall_clock().as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.flag("io_threads_active", settings.io_threads > 1);
}

fn clients(cx: &Context, report: &mut Report) {
    let (blocking_keys, group_keys) = cx.store.engine.waiters.key_counts();
    report.field("connected_clients", cx.services.clients.count());
    report.field("maxclients", cx.services.settings.maxclients);
    report.field("blocked_clients", cx.services.blocked.count());
    report.field("total_blocking_keys", blocking_keys);
    report.field("total_blocking_keys_on_nokey", group_keys);
}

fn persistence(cx: &Context, report: &mut Report) {
    let engine = &cx.store.engine;
    let (progress, space) = (&engine.progress, engine.space());
    let is_busy =
        progress.has_unsatisfied_request() || progress.is_checkpointing || progress.is_compacting;
    let status = if progress.failure.is_some() {
        "err"
    } else {
        "ok"
    };
    report.field("loading", 0);
    report.field("async_loading", 0);
    report.flag("rdb_bgsave_in_progress", is_busy);
    report.field(
        "rdb_last_save_time",
        cx.services.run.last_save(progress).as_secs(),
    );
    report.field("rdb_last_bgsave_status", status);
    report.field("aof_enabled", 1);
    report.flag("aof_rewrite_in_progress", is_busy);
    report.field("aof_rewrite_scheduled", 0);
    report.field("aof_last_bgrewrite_status", status);
    report.field("aof_rewrites", progress.checkpoints);
    // A failed write ends the process.
    report.field("aof_last_write_status", "ok");
    report.field("aof_buffer_length", engine.log().backlog_bytes());
    report.flag("checkpoint_in_progress", progress.is_checkpointing);
    report.field("checkpoints", progress.checkpoints);
    report.field("checkpoint_last_bytes", progress.checkpoint_bytes);
    report.field(
        "checkpoint_last_usec",
        progress.checkpoint_duration.as_micros(),
    );
    report.flag("compaction_in_progress", progress.is_compacting);
    report.field("compactions", progress.compactions);
    report.field("compacted_bytes", progress.compacted_bytes);
    report.field("reclaimed_bytes", progress.reclaimed_bytes);
    report.field("maintenance_failures", progress.failures);
    report.field("segments", engine.segments().iter().count());
    report.field("live_data_bytes", engine.state().footprint().disk_bytes);
    report.field("disk_free_bytes", space.free_bytes);
    report.field("disk_total_bytes", space.total_bytes);
    report.flag("disk_full", space.is_full);
}

fn commandstats(cx: &Context, report: &mut Report) {
    let rows = table::rows().iter().zip(&cx.services.stats.commands);
    for (row, stats) in rows.filter(|(_, stats)| stats.calls + stats.rejected + stats.failed > 0) {
        let usec = stats.time.as_micros();
        report.field(
            format_args!("cmdstat_{}", row.command.name),
            format_args!(
                "calls={},usec={usec},usec_per_call={:.2},rejected_calls={},failed_calls={}",
                stats.calls,
                usec as f64 / stats.calls.max(1) as f64,
                stats.rejected,
                stats.failed
            ),
        );
    }
}

fn errorstats(cx: &Context, report: &mut Report) {
    for (code, count) in &cx.services.stats.errors {
        report.field(
            format_args!("errorstat_{code}"),
            format_args!("count={count}"),
        );
    }
}

fn keyspace(cx: &Context, report: &mut Report) {
    let databases = cx.store.engine.state().databases();
    for (db, database) in databases.filter(|(_, database)| database.key_count() > 0) {
        let (keys, (expires, mean_expiry_ms)) = (database.key_count(), database.expiring());
        let ttl_ms = mean_expiry_ms.saturating_sub(cx.store.now_ms);
        report.field(
            format_args!("db{db}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl_ms}"),
        );
    }
}
