//! The broker: the engine, the clients and all else that stands under the one lock.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::admin::monitor::{self, Monitors};
use super::admin::slowlog::SlowLog;
use super::blocking::{BlockedClients, Resume};
use super::client::{Client, Clients};
use super::policy::PolicyRules;
use super::pubsub::Topics;
use super::reply::TURN_BYTES;
use super::script::Scripts;
use super::{
    ClientKey, Context, Mailbox, Peer, Reply, Stats, Store, dispatch, prefetch, table, transaction,
};
use crate::acl::Users;
use crate::config::{self, Settings};
use crate::engine::Engine;
use crate::resp::{Limits, RequestReader};

/// A client's turn under the lock ends after this much work, so that it cannot starve the rest.
const TURN_TIME: Duration = Duration::from_millis(1);

pub type StartError = config::Error;

pub struct Broker {
    pub engine: Engine,
    pub services: Services,
}

/// All but the data.
pub struct Services {
    pub settings: Settings,
    pub users: Arc<Users>,
    pub stats: Stats,
    pub started_ms: u64,
    /// Set by SHUTDOWN or a signal. No command runs from then on.
    pub is_stopping: bool,
    pub(super) policies: PolicyRules,
    pub(super) clients: Clients,
    pub(super) blocked: BlockedClients,
    pub(super) slowlog: SlowLog,
    pub(super) monitors: Monitors,
    /// When idle clients were last looked for.
    pub(super) swept_ms: u64,
    pub(super) topics: Topics,
    pub(super) scripts: Scripts,
}

/// Why a client's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    NeedsInput,
    HasMore,
    /// Until its mail says otherwise.
    Blocked,
    /// The same, but for a command that ends by itself, so a client that has sent all it has stays.
    Saving,
    Closing,
}

/// Why a connection is not accepted, as an error reply.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error("ERR the server is shutting down")]
    Stopping,
    #[error(
        "DENIED Millrace is in protected mode: it has no password, so it serves only clients on \
         its own host. Set one with --requirepass or MILLRACE_REQUIREPASS (docker run -e \
         MILLRACE_REQUIREPASS=...). On a network that you trust, --protected-mode no turns this off."
    )]
    Protected,
}

impl Services {
    /// Checks the settings that only commands can make sense of.
    pub fn new(settings: Settings) -> Result<Self, StartError> {
        Ok(Self {
            users: Arc::new(Users::load(&settings, table::rows())?),
            policies: PolicyRules::parse(&settings.policies)?,
            stats: Stats::default(),
            started_ms: milliseconds(wall_clock()),
            slowlog: SlowLog::default(),
            monitors: Monitors::default(),
            swept_ms: 0,
            is_stopping: false,
            clients: Clients::default(),
            blocked: BlockedClients::default(),
            topics: Topics::default(),
            scripts: Scripts::default(),
            settings,
        })
    }
}

/// The time since the Unix epoch.
#[inline]
pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Broker {
    pub fn connect(&mut self, peer: Peer) -> Result<(ClientKey, Arc<Mailbox>), Refusal> {
        if self.services.is_stopping {
            return Err(Refusal::Stopping);
        }
        let Services {
            settings,
            users,
            clients,
            stats,
            ..
        } = &mut self.services;
        let user = users.anonymous().cloned();
        if settings.protected_mode && user.is_some() && !peer.is_local {
            stats.rejected_connections += 1;
            return Err(Refusal::Protected);
        }
        if clients.count() >= settings.maxclients {
            stats.rejected_connections += 1;
            return Err(Refusal::TooManyClients);
        }
        stats.connections += 1;
        Ok(clients.add(peer, user))
    }

    /// Takes a client out of all that could send it more, as it is about to go.
    pub fn retire(&mut self, key: ClientKey) {
        if let Some(client) = self.services.clients.get_mut(key) {
            self.services
                .blocked
                .release(client, &mut self.engine.waiters);
            self.services.monitors.clients.remove(&key);
            transaction::end_watches(client, &mut self.engine);
            self.services.topics.leave_all(client);
        }
    }

    pub fn disconnect(&mut self, key: ClientKey) {
        self.retire(key);
        let Services { clients, stats, .. } = &mut self.services;
        if let Some(client) = clients.get(key) {
            stats.closed_traffic = client.add_traffic_to(stats.closed_traffic);
        }
        clients.remove(key);
    }

    pub fn client_count(&self) -> usize {
        self.services.clients.count()
    }

    /// Runs no more commands, and asks every connection to finish.
    pub fn stop(&mut self) {
        self.services.is_stopping = true;
        self.services
            .clients
            .iter()
            .for_each(|client| client.mailbox.post(|mail| mail.is_dismissed = true));
    }

    /// Gives a client a turn: runs the requests that it has sent, and answers them into `reply`.
    pub fn run(&mut self, key: ClientKey, requests: &mut RequestReader, reply: &mut Reply) -> Flow {
        let Some(mut client) = self.services.clients.check_out(key) else {
            return Flow::Closing;
        };
        let flow = self.run_turn(&mut client, requests, reply);
        self.services.clients.check_in(client);
        self.serve_woken();
        flow
    }

    fn run_turn(
        &mut self,
        client: &mut Client,
        requests: &mut RequestReader,
        reply: &mut Reply,
    ) -> Flow {
        let began = wall_clock();
        let mut now = began;
        reply.protocol = client.protocol;
        client.active_ms = milliseconds(began);
        self.services.stats.sample(client.active_ms);
        for served in 0.. {
            if client.is_closing || self.services.is_stopping {
                return Flow::Closing;
            } else if let Some(blocked) = &client.blocked {
                let is_saving = matches!(blocked.wait.resume, Resume::Checkpoint { .. });
                return if is_saving {
                    Flow::Saving
                } else {
                    Flow::Blocked
                };
            }
            self.serve_woken();
            if now.abs_diff(began) > TURN_TIME || reply.held_bytes() > TURN_BYTES {
                break;
            }
            if served % prefetch::REQUESTS == 1
                && let Some(last) = client.last_command
            {
                prefetch::look_ahead(self.engine.state().database(client.db), last, requests);
            }
            if client.subscriptions.total() > 0 {
                client.mailbox.move_pushes(reply);
            }
            let word_bytes = self.services.settings.proto_max_bulk_len;
            let request = match requests.next(Limits {
                word_bytes,
                is_authenticated: client.user.is_some(),
            }) {
                Ok(Some(request)) => request,
                Ok(None) => return Flow::NeedsInput,
                Err(error) => {
                    reply.error(format!("ERR Protocol error: {error}"));
                    return Flow::Closing;
                }
            };
            now = self.in_context(client, reply, now, |cx| dispatch::handle(cx, request, now));
        }
        Flow::HasMore
    }

    /// Runs `f` as one unit of the log.
    #[inline]
    pub(super) fn in_context<T>(
        &mut self,
        client: &mut Client,
        reply: &mut Reply,
        now: Duration,
        f: impl FnOnce(&mut Context) -> T,
    ) -> T {
        let store = Store::new(&mut self.engine, client.db, milliseconds(now));
        let services = &mut self.services;
        let mut cx = Context {
            store,
            reply,
            client,
            services,
            may_block: true,
            resumed: None,
            wait: None,
        };
        let outcome = f(&mut cx);
        monitor::release(&mut cx);
        cx.reply.after = cx.reply.after.max(cx.store.seen());
        Topics::release(&mut cx);
        self.engine.end_unit();
        outcome
    }
}

#[inline]
pub fn milliseconds(time: Duration) -> u64 {
    time.as_secs() * 1000 + u64::from(time.subsec_millis())
}
