//! Redis's directives that are not settings here. Those that only tune something Millrace does
//! not have are ignored, so that an existing redis.conf works. Those that promise something are
//! refused, since ignoring them would change safety or meaning.

pub(super) enum Treatment {
    Ignore,
    Refuse {
        /// The value that turns the feature off, and so is harmless.
        unless: Option<&'static str>,
        because: &'static str,
    },
}

/// How to treat the lower-case `name`, if Redis knows it.
pub(super) fn treatment(name: &str) -> Option<Treatment> {
    match REFUSED.iter().find(|(refused, ..)| *refused == name) {
        Some(&(_, unless, because)) => Some(Treatment::Refuse { unless, because }),
        None => (names().any(|known| known == name)).then_some(Treatment::Ignore),
    }
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let refused = REFUSED.iter().map(|&(name, ..)| name);
    refused.chain(IGNORED.split_whitespace())
}

/// What CONFIG GET answers for the directives that tools ask about. Each is always true here.
pub(super) const FIXED: [(&str, &str); 5] = [
    ("appendonly", "yes"),
    ("cluster-enabled", "no"),
    ("maxmemory-policy", "noeviction"),
    ("notify-keyspace-events", ""),
    ("save", ""),
];

#[rustfmt::skip]
const REFUSED: &[(&str, Option<&str>, &str)] = &[
    ("replicaof", Some("no one"), "there is no replication"),
    ("slaveof", Some("no one"), "there is no replication"),
    ("min-replicas-to-write", Some("0"), "there is no replication"),
    ("min-slaves-to-write", Some("0"), "there is no replication"),
    ("cluster-enabled", Some("no"), "there is no cluster mode"),
    ("sentinel", None, "there is no Sentinel mode"),
    ("loadmodule", None, "there are no modules"),
    ("rename-command", None, "only a user line can withhold a command"),
    ("acl-pubsub-default", Some("resetchannels"), "only a user line can grant channels"),
    ("notify-keyspace-events", Some(""), "there are no keyspace events"),
    ("socket-mark-id", Some("0"), "sockets cannot be marked"),
    ("tls-auth-clients-user", Some("off"), "a certificate does not log a user in"),
    ("tls-ca-cert-dir", Some(""), "only tls-ca-cert-file names authorities"),
    ("tls-key-file-pass", Some(""), "the key must not be encrypted"),
    ("tls-ciphers", Some(""), "the cipher suites are fixed"),
    ("tls-ciphersuites", Some(""), "the cipher suites are fixed"),
];

const IGNORED: &str = "
    acllog-max-len active-defrag-cycle-max active-defrag-cycle-min active-defrag-ignore-bytes
    active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper
    active-expire-effort activedefrag activerehashing always-show-logo aof-disable-auto-gc
    aof-load-corrupt-tail-max-size aof-load-truncated aof-rewrite-cpulist
    aof-rewrite-incremental-fsync aof-timestamp-enabled aof-use-rdb-preamble aof_rewrite_cpulist
    appenddirname appendfilename appendonly array-slice-size array-sparse-kmax array-sparse-kmin
    auto-aof-rewrite-min-size auto-aof-rewrite-percentage bgsave-cpulist bgsave_cpulist
    bind-source-addr bio-cpulist bio_cpulist busy-reply-threshold client-output-buffer-limit
    cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down
    cluster-allow-replica-migration cluster-announce-bus-port cluster-announce-hostname
    cluster-announce-human-nodename cluster-announce-ip cluster-announce-port
    cluster-announce-tls-port cluster-compatibility-sample-ratio cluster-config-file
    cluster-link-sendbuf-limit cluster-migration-barrier cluster-node-timeout cluster-port
    cluster-preferred-endpoint-type cluster-replica-no-failover cluster-replica-validity-factor
    cluster-require-full-coverage cluster-slave-no-failover cluster-slave-validity-factor
    cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-write-pause-timeout
    cluster-slot-stats-enabled crash-log-enabled crash-memcheck-enabled daemonize dbfilename
    disable-thp dynamic-hz enable-debug-command enable-module-command enable-protected-configs
    hash-max-listpack-entries hash-max-listpack-value hash-max-ziplist-entries
    hash-max-ziplist-value hide-user-data-from-log hll-sparse-max-bytes hz ignore-warnings
    io-threads-do-reads jemalloc-bg-thread key-load-delay key-memory-histograms
    latency-monitor-threshold latency-tracking latency-tracking-info-percentiles
    lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del
    lazyfree-lazy-user-flush lfu-decay-time lfu-log-factor list-compress-depth
    list-max-listpack-size list-max-ziplist-entries list-max-ziplist-size list-max-ziplist-value
    loading-process-events-interval-bytes locale-collate lookahead lua-replicate-commands
    lua-time-limit masterauth masteruser max-new-connections-per-cycle
    max-new-tls-connections-per-cycle maxmemory-clients maxmemory-eviction-tenacity maxmemory-policy
    maxmemory-samples min-replicas-max-lag min-slaves-max-lag no-appendfsync-on-rewrite
    oom-score-adj oom-score-adj-values pidfile prefetch-batch-max-size primaryauth primaryuser
    proc-title-template propagation-error-behavior rdb-del-sync-files rdb-key-save-delay
    rdb-save-incremental-fsync rdbchecksum rdbcompression repl-backlog-size repl-backlog-ttl
    repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync repl-diskless-sync-delay
    repl-diskless-sync-max-replicas repl-ping-replica-period repl-ping-slave-period repl-rdb-channel
    repl-timeout replica-announce-ip replica-announce-port replica-announced
    replica-full-sync-buffer-limit replica-ignore-disk-write-errors replica-ignore-maxmemory
    replica-lazy-flush replica-priority replica-read-only replica-serve-stale-data
    sanitize-dump-payload save server-cpulist server_cpulist set-max-intset-entries
    set-max-listpack-entries set-max-listpack-value set-proc-title shutdown-on-sigint
    shutdown-on-sigterm shutdown-timeout slave-announce-ip slave-announce-port
    slave-ignore-maxmemory slave-lazy-flush slave-priority slave-read-only slave-serve-stale-data
    slowlog-entry-max-argc slowlog-entry-max-string-len stop-writes-on-bgsave-error
    stream-node-max-bytes supervised syslog-enabled syslog-facility syslog-ident
    tls-client-key-file-pass tls-cluster tls-dh-params-file tls-prefer-server-ciphers
    tls-replication tls-session-cache-size tls-session-cache-timeout tls-session-caching
    tracking-table-max-keys use-exit-on-panic vset-force-single-threaded-execution watchdog-period
    zset-max-listpack-entries zset-max-listpack-value zset-max-ziplist-entries
    zset-max-ziplist-value
";
