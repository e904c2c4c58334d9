//! Every setting, declared once. The declaration drives the struct, flags, variables, the file,
//! `--help`, CONFIG GET and CONFIG SET; a test holds `config/millrace.conf` to it.

use std::path::PathBuf;

use super::directive::{Directive, Origin};
use super::foreign;
use super::syntax::{
    Addresses, AppendFsync, BindAddress, Databases, Integer, Keyword, Keywords, Lines, LogFormat,
    LogLevel, Octal, Optional, Size, Syntax, Text, TlsAuthClients, TlsProtocol,
};

const KB: u64 = 1 << 10;
const MB: u64 = 1 << 20;
const GB: u64 = 1 << 30;

/// Each entry reads `"name" field: Type = default, syntax`, and then any of the traits `live`
/// (CONFIG SET may change it) and `secret` (its value is never shown).
macro_rules! settings {
    ($(
        #[doc = $doc:literal]
        $name:literal $field:ident: $type:ty = $default:expr, $syntax:expr $(, $trait:ident)*;
    )*) => {
        /// The value of every setting. It is not `Debug`, because it holds passwords.
        #[derive(Clone)]
        pub struct Settings {
            $(#[doc = $doc] pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        static DECLARATIONS: &[Declaration] = &[$(
            Declaration {
                name: $name,
                doc: $doc.trim_ascii(),
                live: false,
                secret: false,
                assign: |settings, directive| $syntax.assign(&mut settings.$field, directive),
                show: |settings| $syntax.show(&settings.$field),
            }$(.$trait())*,
        )*];
    };
}

settings! {
    /// TCP port for clients; 0 turns plain TCP off.
    "port" port: u16 = 6379, Integer(0..=65535);
    /// Addresses to listen on: * is all of IPv4, ::* all of IPv6, and a leading - means "if present".
    "bind" bind: Vec<BindAddress> = BindAddress::LOOPBACK.to_vec(), Addresses;
    /// Path of a Unix socket to listen on as well.
    "unixsocket" unixsocket: Option<PathBuf> = None, Optional;
    /// Permissions of the Unix socket, in octal; 0 leaves them to the umask.
    "unixsocketperm" unixsocketperm: u32 = 0, Octal;
    /// Port for the console, /metrics and /healthz; 0 turns them off.
    "http-port" http_port: u16 = 0, Integer(0..=65535);
    /// Host names, with commas between, by which HTTP may be reached without a password.
    "http-hosts" http_hosts: Option<String> = None, Optional;
    /// Most streams, and most groups, that get their own series in /metrics; the worst are kept.
    "metrics-limit" metrics_limit: usize = 1000, Integer(0..=1_000_000), live;
    /// Threads that serve connections.
    "io-threads" io_threads: usize = 1, Integer(1..=128);
    /// Most clients connected at once.
    "maxclients" maxclients: usize = 10_000, Integer(1..=u32::MAX as i64);
    /// Seconds after which an idle client is disconnected; 0 is never.
    "timeout" timeout: u64 = 0, Integer(0..=i32::MAX as i64), live;
    /// Seconds of silence before TCP keepalive probes start; 0 turns them off.
    "tcp-keepalive" tcp_keepalive: u64 = 300, Integer(0..=32_767);
    /// Connections that may wait to be accepted.
    "tcp-backlog" tcp_backlog: u32 = 511, Integer(0..=i32::MAX as i64);

    /// Directory that holds the data; it is created if missing.
    "dir" dir: PathBuf = "./data".into(), Text;
    /// When the log is synced: always (before each reply), everysec or no.
    "appendfsync" appendfsync: AppendFsync = AppendFsync::Always, Keyword, live;
    /// Size of each file of the log, from 4kb to 1gb.
    "segment-size" segment_size: u64 = 64 * MB, Size(4 * KB..=GB);
    /// Heap size past which commands that add data are refused; 0 is no limit.
    "maxmemory" maxmemory: u64 = 0, Size(0..=u64::MAX), live;
    /// Number of databases. There are always 16, so any number up to 16 is accepted.
    "databases" databases: usize = 16, Databases;

    /// Refuse clients on other hosts while the default user needs no password.
    "protected-mode" protected_mode: bool = true, Keyword;
    /// Password of the default user.
    "requirepass" requirepass: Option<String> = None, Optional, secret;
    /// File that holds the default user's password, in place of requirepass.
    "requirepass-file" requirepass_file: Option<PathBuf> = None, Optional;
    /// A user's name and rules, in Redis's ACL syntax; repeat it for each user.
    "user" users: Vec<Directive> = Vec::new(), Lines, secret;
    /// File of further user lines.
    "aclfile" aclfile: Option<PathBuf> = None, Optional;

    /// TCP port for TLS clients; 0 turns it off.
    "tls-port" tls_port: u16 = 0, Integer(0..=65535);
    /// The server's certificate chain, as PEM; SIGHUP reloads it.
    "tls-cert-file" tls_cert_file: Option<PathBuf> = None, Optional;
    /// The server's private key, as unencrypted PEM.
    "tls-key-file" tls_key_file: Option<PathBuf> = None, Optional;
    /// Authorities that sign clients' certificates, as PEM.
    "tls-ca-cert-file" tls_ca_cert_file: Option<PathBuf> = None, Optional;
    /// Whether TLS clients must show a certificate: yes, no or optional.
    "tls-auth-clients" tls_auth_clients: TlsAuthClients = TlsAuthClients::Yes, Keyword;
    /// Certificate that `millrace ping` shows, if the server's own is not valid for a client.
    "tls-client-cert-file" tls_client_cert_file: Option<PathBuf> = None, Optional;
    /// Private key of tls-client-cert-file.
    "tls-client-key-file" tls_client_key_file: Option<PathBuf> = None, Optional;
    /// TLS versions to accept.
    "tls-protocols" tls_protocols: Vec<TlsProtocol> = TlsProtocol::ALL.to_vec(), Keywords;

    /// Longest argument of a command, from 1mb to 512mb.
    "proto-max-bulk-len" proto_max_bulk_len: usize = 512 << 20, Size(MB..=512 * MB);
    /// Most bytes of unprocessed commands from one client, from 1mb to 1gb.
    "client-query-buffer-limit" client_query_buffer_limit: usize = 1 << 30, Size(MB..=GB);
    /// Most bytes waiting for a subscriber or a monitor before it is disconnected.
    "subscriber-buffer-limit" subscriber_buffer_limit: usize = 32 << 20, Size(64 * KB..=64 * GB), live;
    /// Milliseconds after which a script is stopped.
    "script-time-limit" script_time_limit: u64 = 5000, Integer(1..=i32::MAX as i64), live;
    /// Most memory that a script may use, from 1mb to 1gb.
    "script-memory-limit" script_memory_limit: usize = 256 << 20, Size(MB..=GB), live;

    /// Entries in a block, the unit in which ~ trims; 0 is no limit.
    "stream-node-max-entries" stream_node_max_entries: u64 = 100, Integer(0..=i64::MAX), live;
    /// Most new entries that one XREADGROUP without COUNT delivers.
    "xreadgroup-max-entries" xreadgroup_max_entries: usize = 100_000, Integer(1..=i64::MAX), live;
    /// Seconds for which a stream remembers an idempotent ID, from 1 to 86400.
    "stream-idmp-duration" stream_idmp_duration: u64 = 100, Integer(1..=86_400), live;
    /// Idempotent IDs that a stream remembers for each producer, from 1 to 10000.
    "stream-idmp-maxsize" stream_idmp_maxsize: u64 = 100, Integer(1..=10_000), live;
    /// A queue policy for the streams that match a pattern; repeat it for each policy.
    "policy" policies: Vec<Directive> = Vec::new(), Lines;

    /// How much to log: debug, verbose, notice, warning or nothing.
    "loglevel" loglevel: LogLevel = LogLevel::Notice, Keyword;
    /// File to append the log to, in place of standard error.
    "logfile" logfile: Option<PathBuf> = None, Optional;
    /// Form of log lines: text or json.
    "log-format" log_format: LogFormat = LogFormat::Text, Keyword;
    /// Microseconds from which a command enters SLOWLOG; -1 turns it off.
    "slowlog-log-slower-than" slowlog_log_slower_than: i64 = 10_000, Integer(-1..=i64::MAX), live;
    /// Commands that SLOWLOG keeps.
    "slowlog-max-len" slowlog_max_len: usize = 128, Integer(0..=i64::MAX), live;
}

/// What is known of a setting apart from its value.
pub struct Declaration {
    pub name: &'static str,
    pub doc: &'static str,
    live: bool,
    pub secret: bool,
    pub(super) assign: fn(&mut Settings, &Directive) -> Result<(), String>,
    show: fn(&Settings) -> Option<String>,
}

impl Declaration {
    pub fn all() -> &'static [Self] {
        DECLARATIONS
    }

    /// The setting called `name`, in any letter case.
    pub fn find(name: &str) -> Option<&'static Self> {
        (DECLARATIONS.iter()).find(|setting| setting.name.eq_ignore_ascii_case(name))
    }

    /// The value as CONFIG GET prints it, or `None` for a repeatable setting, which has none.
    pub fn value(&self, settings: &Settings) -> Option<String> {
        let value = (self.show)(settings)?;
        let hidden = self.secret && !value.is_empty();
        Some(if hidden { "(redacted)".into() } else { value })
    }

    const fn live(mut self) -> Self {
        self.live = true;
        self
    }

    const fn secret(mut self) -> Self {
        self.secret = true;
        self
    }
}

/// Why CONFIG SET failed, in Redis's words, without the leading `ERR`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl Settings {
    /// Every name and value that CONFIG GET can show.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, String)> {
        let own = DECLARATIONS.iter();
        own.filter_map(|setting| Some((setting.name, setting.value(self)?)))
            .chain(foreign::FIXED.map(|(name, value)| (name, value.to_owned())))
    }

    /// Changes one setting for CONFIG SET. On an error, nothing has changed.
    pub fn set_live(&mut self, name: &str, value: &str) -> Result<(), SetError> {
        let outcome = match Declaration::find(name) {
            Some(setting) if setting.live => {
                let directive = Directive::new(name, vec![value.to_owned()], Origin::Command);
                (setting.assign)(self, &directive)
            }
            None if foreign::treatment(&name.to_ascii_lowercase()).is_none() => {
                return Err(SetError::Unknown(name.to_owned()));
            }
            _ => Err("can't set immutable config".to_owned()),
        };
        outcome.map_err(|reason| SetError::Refused {
            name: name.to_owned(),
            reason,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_documents_every_setting_with_its_default() {
        let sample = include_str!("../../config/millrace.conf");
        let defaults = Settings::default();
        for setting in DECLARATIONS {
            let heading = format!("# {}\n", setting.doc);
            let (_, below) = sample.split_once(&heading).expect(setting.name);
            let example = (below.lines().take_while(|line| !line.is_empty()))
                .find_map(|line| line.strip_prefix(&format!("# {} ", setting.name)))
                .expect(setting.name);
            let words = example.split(' ').map(|word| word.replace('"', ""));
            let directive = Directive::new(setting.name, words.collect(), Origin::Command);
            let mut documented = Settings::default();
            (setting.assign)(&mut documented, &directive).expect(setting.name);
            assert_eq!(setting.value(&documented), setting.value(&defaults));
        }
    }

    #[test]
    fn only_live_settings_change_and_only_to_valid_values() {
        let mut settings = Settings::default();
        settings.set_live("AppendFsync", "EVERYSEC").unwrap();
        for (name, value, ending) in [
            ("dir", "/tmp", "'dir') - can't set immutable config"),
            ("appendfsync", "x", "following: everysec, always, no"),
            ("stream-idmp-maxsize", "0", "between 1 and 10000 inclusive"),
            ("maxmemory", "1.5gb", "argument must be a memory value"),
            ("nope", "1", "for CONFIG SET - 'nope'"),
        ] {
            let error = settings.set_live(name, value).unwrap_err().to_string();
            assert!(error.ends_with(ending), "{error}");
        }
        assert_eq!(settings.appendfsync, AppendFsync::Everysec);
    }
}
