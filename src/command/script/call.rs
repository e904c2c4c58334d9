//! A script's calls to commands.

use mlua::{Lua, Value, Variadic};

use super::budget::Budget;
use super::convert;
use crate::acl::Access;
use crate::command::broker::wall_clock;
use crate::command::render::Payloads;
use crate::command::table::Row;
use crate::command::{Context, Failure, Flags, Outcome, Reply, dispatch};
use crate::engine::Engine;
use crate::log::Damage;
use crate::resp::{OwnedRequest, Protocol, Request};
use crate::state::stream::Located;

/// Lends a context to a script, and gives it back as it was.
pub struct Caller<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    budget: Budget,
    access: Access,
    /// The log's offset when the script began.
    began_at: usize,
    /// In which commands answer the script.
    pub protocol: Protocol,
    outer_reply: Reply,
    outer_db: u8,
    outer_may_block: bool,
}

impl<'a, 'cx> Caller<'a, 'cx> {
    pub fn new(cx: &'a mut Context<'cx>, budget: Budget, access: Access) -> Self {
        Self {
            budget,
            access,
            began_at: cx.store.engine.log().offset(),
            protocol: Protocol::Resp2,
            outer_reply: std::mem::take(cx.reply),
            outer_db: cx.client.db,
            outer_may_block: std::mem::replace(&mut cx.may_block, false),
            cx,
        }
    }

    /// Runs a command. Its error reply comes back as a failure.
    pub fn call(&mut self, lua: &Lua, words: Variadic<Value>) -> Outcome<Value> {
        let request = self.request(&words)?;
        let request = request.as_request();
        let row = dispatch::resolve(request)
            .map_err(|_| Failure::new("Unknown Redis command called from script"))?;
        self.check(row, request)
            .inspect_err(|_| self.cx.services.stats.commands[row.index].rejected += 1)?;
        self.cx.reply.protocol = self.protocol;
        dispatch::execute(self.cx, row, request, wall_clock());
        match self.take_reply()?.as_slice() {
            [b'-', text @ .., b'\r', b'\n'] => Err(Failure::coded(text)),
            mut reply => convert::read_reply(lua, &mut reply),
        }
    }

    fn request(&self, values: &[Value]) -> Outcome<OwnedRequest> {
        if values.is_empty() {
            return Err(Failure::new(
                "Please specify at least one argument for this redis lib call",
            ));
        }
        let mut bytes = 0;
        let words = values.iter().map(|value| {
            let word = convert::word(value).ok_or_else(|| {
                Failure::new("Lua redis lib command arguments must be strings or integers")
            })?;
            if word.len() > self.cx.services.settings.proto_max_bulk_len {
                return Err(Failure::new(
                    "string exceeds maximum allowed size (proto-max-bulk-len)",
                ));
            }
            bytes += word.len();
            self.budget.check_size(bytes).map(|()| word)
        });
        Ok(OwnedRequest::from_words(
            &words.collect::<Outcome<Vec<_>>>()?,
        ))
    }

    fn check(&mut self, row: &'static Row, request: Request) -> Outcome {
        let command = row.command;
        if !command.accepts(request.word_count()) {
            return Err(Failure::new(
                "Wrong number of args calling Redis command from script",
            ));
        } else if command.flags.has(Flags::NO_SCRIPT) {
            return Err(Failure::new(
                "This Redis command is not allowed from script",
            ));
        }
        dispatch::check(self.cx, row, request).map_err(|failure| {
            match failure.text().strip_prefix(b"NOPERM ") {
                Some(cause) => Failure::quoting("ERR ACL failure in script: {}", &[cause]),
                None => failure,
            }
        })?;
        let writes = command.flags.has(Flags::WRITE);
        if !self.access.write && (writes || command.name == "publish") {
            return Err(Failure::new(
                "Write commands are not allowed from read-only scripts.",
            ));
        }
        // Once a script has written, refusing it would leave its work half done. So from then on
        // only what the log could not take at all is refused.
        let engine = &self.cx.store.engine;
        match engine.log().offset() - self.began_at {
            0 => dispatch::admit(self.cx, command.flags, request.len_bytes()),
            written if writes => Ok(engine.admit_more(written, request.len_bytes())?),
            _ => Ok(()),
        }
    }

    fn take_reply(&mut self) -> Outcome<Vec<u8>> {
        let mut reply = std::mem::take(self.cx.reply);
        self.outer_reply.after = self.outer_reply.after.max(reply.after);
        self.budget.check_size(reply.bytes.len())?;
        if reply.is_plain() {
            return Ok(std::mem::take(&mut reply.bytes));
        }
        let mut bytes = Vec::new();
        while !reply.is_rendered() {
            reply.render_from(self.cx.store.engine, &mut bytes);
            self.budget.check_size(bytes.len())?;
        }
        Ok(bytes)
    }
}

impl Drop for Caller<'_, '_> {
    fn drop(&mut self) {
        std::mem::swap(self.cx.reply, &mut self.outer_reply);
        self.cx.select(self.outer_db);
        self.cx.may_block = self.outer_may_block;
    }
}

/// A script reads entries that have not reached their segments yet.
impl Payloads for Engine {
    fn get<'a>(&'a self, entry: Located<'a>) -> Result<&'a [u8], Damage> {
        self.payload(entry)
    }
}
