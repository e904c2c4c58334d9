//! Logging in, and what a client may do.

use super::table::Row;
use super::{Args, Command, Context, Failure, Flags, Outcome};
use crate::acl::DEFAULT_USER;
use crate::resp::Request;

pub const COMMANDS: &[Command] = &[Command::new(
    "auth",
    -2,
    auth,
    &[Flags::FAST, Flags::NO_AUTH, Flags::NO_SCRIPT],
)
.doc("[username] password", "Logs in.")];

/// Every command passes here, whether it comes alone, in a transaction or from a script.
#[inline]
pub(super) fn authorize(cx: &mut Context, row: &'static Row, _request: Request) -> Outcome {
    if cx.client.user.is_none() && !row.command.flags.has(Flags::NO_AUTH) {
        return Err(Failure::coded("NOAUTH Authentication required."));
    }
    Ok(())
}

pub(super) fn log_in(cx: &mut Context, name: &[u8], password: &[u8]) -> Outcome {
    let user = cx.services.users.authenticate(name, password);
    let user = user.ok_or_else(|| {
        Failure::coded("WRONGPASS invalid username-password pair or user is disabled.")
    })?;
    cx.client.user = Some(user.clone());
    Ok(())
}

fn auth(cx: &mut Context, mut args: Args) -> Outcome {
    if args.len() == 1 && cx.services.users.anonymous().is_some() {
        return Err(Failure::new(
            "AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?",
        ));
    }
    let name = if args.len() > 1 {
        args.bytes()?
    } else {
        DEFAULT_USER.as_bytes()
    };
    let password = args.bytes()?;
    args.finish()?;
    log_in(cx, name, password)?;
    cx.reply.ok();
    Ok(())
}
