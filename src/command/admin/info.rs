//! INFO. A field that has Redis's name has Redis's meaning, and every figure is measured.

use std::fmt::{Display, Write};
use std::sync::LazyLock;

use super::process;
use super::server::last_save_seconds;
use crate::command::broker::wall_clock;
use crate::command::client::Client;
use crate::command::connection::REDIS_VERSION;
use crate::command::pubsub::Kind;
use crate::command::{Args, Command, Context, Flags, Outcome, table};

pub const COMMANDS: &[Command] = &[Command::new("info", -1, info, &[Flags::DANGEROUS])
    .doc("[section [section ...]]", "Gives figures about the server.")];

type Section = fn(&Context, &mut Report);

/// Each with whether a plain INFO shows it.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, persistence),
    ("Stats", true, stats),
    ("Replication", true, replication),
    ("CPU", true, cpu),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Cluster", true, |_, report| {
        report.flag("cluster_enabled", false)
    }),
    ("Keyspace", true, keyspace),
];

/// Tells this run of the process from every other.
static RUN_ID: LazyLock<String> =
    LazyLock::new(|| hex::encode([(); 20].map(|()| fastrand::u8(..))));

#[derive(Default)]
struct Report(String);

impl Report {
    fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.0, "{name}:{value}\r\n");
    }

    /// Also as `name_human`, such as 1.50M.
    fn bytes(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        let power = bytes.checked_ilog(1024).unwrap_or(0);
        let (size, unit) = (
            bytes as f64 / 1024u64.pow(power) as f64,
            b"BKMGTPE"[power as usize],
        );
        let decimals = if power == 0 { 0 } else { 2 };
        self.field(
            format_args!("{name}_human"),
            format_args!("{size:.decimals$}{}", char::from(unit)),
        );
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
    let settings = &cx.services.settings;
    let uptime = cx.store.now_ms.saturating_sub(cx.services.started_ms) / 1000;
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
    report.field("run_id", &*RUN_ID);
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
    let count = |test: fn(&Client) -> bool| cx.all_clients().filter(|client| test(client)).count();
    report.field(
        "pubsub_clients",
        count(|client| client.subscriptions.total() > 0),
    );
    report.field(
        "watching_clients",
        count(|client| !client.watches.is_empty()),
    );
    report.field("total_blocking_keys", blocking_keys);
    report.field("total_blocking_keys_on_nokey", group_keys);
}

fn memory(cx: &Context, report: &mut Report) {
    let (dataset, process) = (
        cx.store.engine.state().footprint().heap_bytes,
        process::memory(),
    );
    report.bytes(
        "used_memory",
        process
            .as_ref()
            .map_or(dataset, |process| process.heap_bytes),
    );
    if let Some(process) = process {
        report.bytes("used_memory_rss", process.resident_bytes);
    }
    // This is the figure that `maxmemory` limits.
    report.field("used_memory_dataset", dataset);
    report.bytes("maxmemory", cx.services.settings.maxmemory);
    report.field("maxmemory_policy", "noeviction");
}

fn stats(cx: &Context, report: &mut Report) {
    let (stats, topics) = (&cx.services.stats, &cx.services.topics);
    let [received, sent] = stats.traffic(cx.open_traffic());
    report.field("total_connections_received", stats.connections);
    report.field("total_commands_processed", stats.total_calls());
    let rate = stats.calls_per_second(cx.store.now_ms);
    report.field("instantaneous_ops_per_sec", rate);
    report.field("total_net_input_bytes", received);
    report.field("total_net_output_bytes", sent);
    report.field("rejected_connections", stats.rejected_connections);
    report.field("expired_keys", stats.expired_keys);
    report.field("evicted_keys", 0);
    report.field("pubsub_channels", topics.of(Kind::Channel).len());
    report.field("pubsub_patterns", topics.of(Kind::Pattern).len());
    report.field("total_error_replies", stats.errors.values().sum::<u64>());
}

fn replication(_: &Context, report: &mut Report) {
    report.field("role", "master");
    report.field("connected_slaves", 0);
    report.field("master_repl_offset", 0);
}

fn cpu(_: &Context, report: &mut Report) {
    if let Some((user, system)) = process::cpu_seconds() {
        report.field("used_cpu_sys", format_args!("{system:.6}"));
        report.field("used_cpu_user", format_args!("{user:.6}"));
    }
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
    report.field("rdb_last_save_time", last_save_seconds(cx));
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
