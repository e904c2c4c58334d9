//! All that a running command can reach.

use super::blocking::{Resume, Wait};
use super::client::Client;
use super::{Reply, Services, Store};

pub struct Context<'a> {
    pub store: Store<'a>,
    pub reply: &'a mut Reply,
    pub client: &'a mut Client,
    pub services: &'a mut Services,
    /// False inside a transaction or a script, where a blocking command times out at once.
    pub may_block: bool,
    /// Set when a blocked command is being tried again: what it left for itself.
    pub resumed: Option<Resume>,
    pub(super) wait: Option<Wait>,
}

impl Context<'_> {
    /// Blocks the command, which must have written no reply. It runs again whenever one of the
    /// lines is woken, until it does not call this.
    pub fn block(&mut self, wait: Wait) {
        if self.may_block {
            self.wait = Some(wait)
        } else {
            (wait.on_timeout)(self.reply)
        }
    }

    /// Every client, this one included.
    pub fn all_clients(&self) -> impl Iterator<Item = &Client> {
        self.services.clients.iter().chain([&*self.client])
    }

    /// Bytes received and sent by the connections that are open.
    pub fn open_traffic(&self) -> [u64; 2] {
        self.all_clients()
            .fold([0; 2], |sum, client| client.add_traffic_to(sum))
    }

    pub fn select(&mut self, db: u8) {
        (self.client.db, self.store.db) = (db, db);
    }
}
