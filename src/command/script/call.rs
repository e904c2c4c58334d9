//! A script's calls to commands.

use super::budget::Budget;
use super::convert::{self, ReplyWriter};
use super::stack::{Stack, Value};
use crate::acl::Access;
use crate::command::broker::wall_clock;
use crate::command::render::Payloads;
use crate::command::table::Row;
use crate::command::{Context, Failure, Flags, Outcome, Reply, dispatch};
use crate::engine::Engine;
use crate::log::Damage;
use crate::resp::{OwnedRequest, Protocol, Request};
use crate::state::stream::Located;

const FIRST_REPLY_BYTES: usize = 256;

/// Lends a context to a script, and gives it back as it was.
pub struct Caller<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    pub budget: Budget<'a>,
    access: Access,
    /// The log's offset when the script began.
    began_at: usize,
    /// In which commands answer the script.
    pub protocol: Protocol,
    /// The latest command. Its room is used again, as is that of its reply.
    request: OwnedRequest,
    outer_reply: Reply,
    outer_db: u8,
    outer_may_block: bool,
}

impl<'a, 'cx> Caller<'a, 'cx> {
    pub fn new(cx: &'a mut Context<'cx>, budget: Budget<'a>, access: Access) -> Self {
        Self {
            budget,
            access,
            began_at: cx.store.engine.log().offset(),
            protocol: Protocol::Resp2,
            request: OwnedRequest::default(),
            outer_reply: std::mem::take(cx.reply),
            outer_db: cx.client.db,
            outer_may_block: std::mem::replace(&mut cx.may_block, false),
            cx,
        }
    }

    /// Runs the command on the stack, and pushes its reply. An error reply becomes a failure.
    pub fn call(&mut self, stack: &mut Stack) -> Outcome {
        let mut request = std::mem::take(&mut self.request);
        self.fill(&mut request, stack)?;
        self.execute(request.as_request())?;
        self.request = request;
        match self.render_reply()? {
            [b'-', text @ .., b'\r', b'\n'] => Err(Failure::coded(text)),
            mut reply => convert::push_reply(stack, &mut reply)
                .ok_or_else(|| Failure::new("the command's reply cannot be given to a script")),
        }
    }

    /// Gives the script's result to its client.
    pub fn answer(&mut self, result: Value) -> Outcome {
        if let Some(failure) = convert::failure(result) {
            return Err(failure);
        }
        let mut writer = ReplyWriter {
            start: self.outer_reply.bytes.len(),
            out: &mut self.outer_reply,
            budget: self.budget,
            script_protocol: self.protocol,
        };
        writer.write(result, 0)
    }

    fn fill(&self, request: &mut OwnedRequest, stack: &mut Stack) -> Outcome {
        let values = stack.values();
        if values.len() == 0 {
            return Err(Failure::new(
                "Please specify at least one argument for this redis lib call",
            ));
        }
        request.restart(values.len());
        for value in values {
            let word = value.word().ok_or_else(|| {
                Failure::new("Lua redis lib command arguments must be strings or integers")
            })?;
            if word.len() > self.cx.services.settings.proto_max_bulk_len {
                return Err(Failure::new(
                    "string exceeds maximum allowed size (proto-max-bulk-len)",
                ));
            }
            (self.budget).check_size(request.as_request().len_bytes() + word.len())?;
            request.push(&word);
        }
        Ok(())
    }

    fn execute(&mut self, request: Request) -> Outcome {
        let row = dispatch::resolve(request)
            .map_err(|_| Failure::new("Unknown Redis command called from script"))?;
        self.check(row, request)
            .inspect_err(|_| self.cx.services.stats.commands[row.index].rejected += 1)?;
        self.cx.reply.bytes.clear();
        self.cx.reply.bytes.reserve(FIRST_REPLY_BYTES);
        self.cx.reply.protocol = self.protocol;
        dispatch::execute(self.cx, row, request, wall_clock());
        self.outer_reply.after = self.outer_reply.after.max(self.cx.reply.after);
        Ok(())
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

    /// Leaves the context's reply plain, even if it fails.
    fn render_reply(&mut self) -> Outcome<&[u8]> {
        if !self.cx.reply.is_plain() {
            let (mut reply, mut bytes) = (std::mem::take(self.cx.reply), Vec::new());
            while !reply.is_rendered() {
                reply.render_from(self.cx.store.engine, &mut bytes);
                self.budget.check_size(bytes.len())?;
            }
            self.cx.reply.bytes = bytes;
        }
        self.budget.check_size(self.cx.reply.bytes.len())?;
        Ok(&self.cx.reply.bytes)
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
