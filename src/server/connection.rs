//! One client's connection: read, take a turn under the lock, send.
//!
//! Reading goes on while replies wait, since a client may send all of a long pipeline before it
//! reads anything, and since only a read shows that a blocked client has gone.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::Shared;
use super::outbox::Outbox;
use crate::command::{ClientKey, Flow, Mailbox, Peer, Reply};
use crate::resp::RequestReader;

/// How long a connection that we end gets to take its last replies.
const FAREWELL: Duration = Duration::from_secs(1);
/// While commands can run, no more than this is read ahead of them.
const READ_AHEAD_BYTES: usize = 64 << 10;
const UNAUTHENTICATED_UNSENT_BYTES: usize = 64 << 10;

pub(super) async fn serve(
    shared: Arc<Shared>,
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
) {
    let (accepted, input_limit) = shared.with(|broker| {
        (
            broker.connect(peer),
            broker.services.settings.client_query_buffer_limit,
        )
    });
    let outcome = match accepted {
        Err(refusal) => socket.write_all(format!("-{refusal}\r\n").as_bytes()).await,
        Ok((key, mailbox)) => {
            let mut connection = Connection {
                shared: &shared,
                socket: &mut socket,
                key,
                mailbox,
                requests: RequestReader::default(),
                input_limit,
                outbox: Outbox::default(),
                flow: Flow::NeedsInput,
                has_input_ended: false,
            };
            let outcome = connection.run().await;
            shared.with(|broker| broker.disconnect(key));
            outcome
        }
    };
    match outcome {
        // Closing with input unread would reset the connection, and could destroy the last reply.
        Ok(()) => _ = timeout(FAREWELL, linger(socket)).await,
        Err(error) => tracing::debug!("a connection failed: {error}"),
    }
}

async fn linger(mut socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<u64> {
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}

struct Connection<'a, S> {
    shared: &'a Shared,
    socket: &'a mut S,
    key: ClientKey,
    mailbox: Arc<Mailbox>,
    requests: RequestReader,
    input_limit: usize,
    outbox: Outbox,
    flow: Flow,
    has_input_ended: bool,
}

enum Pause {
    /// There is more to do, after the others have had their turns.
    Yield,
    Dismissed,
    Finished,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<'_, S> {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            match poll_fn(|cx| self.poll_serve(cx)).await? {
                Pause::Yield => tokio::task::yield_now().await,
                Pause::Dismissed => {
                    self.shared.with(|broker| broker.retire(self.key));
                    return timeout(FAREWELL, poll_fn(|cx| self.poll_send(cx))).await?;
                }
                Pause::Finished => return Ok(()),
            }
        }
    }

    fn poll_serve(&mut self, cx: &mut Context) -> Poll<io::Result<Pause>> {
        let mail = self.mailbox.collect(cx.waker());
        (mail.replies.into_iter().chain(mail.pushes)).for_each(|reply| self.outbox.push(reply));
        if mail.is_dismissed {
            return Poll::Ready(Ok(Pause::Dismissed));
        } else if mail.is_unblocked && matches!(self.flow, Flow::Blocked | Flow::Saving) {
            self.flow = Flow::HasMore;
        }
        let mut is_drained = self.poll_send(cx)?.is_ready();
        let mut has_had_turn = false;
        loop {
            let can_run = self.flow == Flow::HasMore && self.has_room();
            let is_ahead = can_run && self.requests.unread_bytes() >= READ_AHEAD_BYTES;
            if has_had_turn && can_run {
                return Poll::Ready(Ok(Pause::Yield));
            }
            let has_read = !is_ahead && self.poll_receive(cx)?.is_ready();
            let input_limit = self.requests.unread_limit(self.input_limit);
            if self.requests.unread_bytes() > input_limit {
                let mut reply = Reply::default();
                reply.error(format!(
                    "ERR over client-query-buffer-limit ({input_limit} bytes)"
                ));
                self.outbox.push(reply);
                return Poll::Ready(Ok(Pause::Dismissed));
            } else if self.flow == Flow::Blocked && self.has_input_ended {
                return Poll::Ready(Ok(Pause::Dismissed));
            } else if !has_had_turn && self.flow == Flow::HasMore && self.has_room() {
                self.take_turn();
                has_had_turn = true;
                is_drained = self.poll_send(cx)?.is_ready();
            } else if has_read && !self.has_input_ended {
                return Poll::Ready(Ok(Pause::Yield));
            } else {
                let is_over = self.flow == Flow::Closing
                    || (self.flow == Flow::NeedsInput && self.has_input_ended);
                return if is_over && is_drained {
                    Poll::Ready(Ok(Pause::Finished))
                } else {
                    Poll::Pending
                };
            }
        }
    }

    fn has_room(&self) -> bool {
        self.outbox.has_room()
            && !(self.requests.is_unauthenticated()
                && self.outbox.unsent_bytes() > UNAUTHENTICATED_UNSENT_BYTES)
    }

    fn take_turn(&mut self) {
        if self.requests.unread_bytes() == 0 {
            self.flow = Flow::NeedsInput;
            return;
        }
        let mut reply = self.outbox.new_reply();
        self.flow = self
            .shared
            .with(|broker| broker.run(self.key, &mut self.requests, &mut reply));
        self.outbox.push(reply);
    }

    fn poll_send(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let socket = Pin::new(&mut *self.socket);
        let sent = self.outbox.poll_send(cx, socket, &self.shared.gate);
        self.mailbox.set_sent_bytes(self.outbox.total_sent_bytes);
        self.mailbox.set_unsent_bytes(self.outbox.unsent_bytes());
        sent
    }

    fn poll_receive(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.has_input_ended || self.flow == Flow::Closing {
            return Poll::Pending;
        }
        let mut room = ReadBuf::new(self.requests.room());
        std::task::ready!(Pin::new(&mut *self.socket).poll_read(cx, &mut room))?;
        let len = room.filled().len();
        self.requests.filled(len);
        self.mailbox.count_received(len);
        self.has_input_ended = len == 0;
        if len > 0 && self.flow == Flow::NeedsInput {
            self.flow = Flow::HasMore;
        }
        Poll::Ready(Ok(()))
    }
}
