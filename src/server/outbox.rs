//! A connection's replies, in order, from when they are made until the socket has taken them.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::task::JoinHandle;

use super::gate::Gate;
use crate::command::Reply;
use crate::log::Position;

/// Past either, the client's commands wait: for it to read, or for the disk to catch up.
const MAX_HELD_BYTES: usize = 4 << 20;
const MAX_UNCOMMITTED_TURNS: usize = 8;
/// Small replies that are ready together go out in one write, up to this size.
const COALESCE_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Outbox {
    /// Each with the bytes that it held when it was queued.
    queue: VecDeque<(Reply, usize)>,
    held_bytes: usize,
    /// The bytes being sent, and how many have been.
    piece: Vec<u8>,
    sent: usize,
    pub total_sent_bytes: u64,
    /// The first reply and the piece, while another thread renders one into the other.
    rendering: Option<JoinHandle<(Reply, Vec<u8>)>>,
    needs_flush: bool,
    committed: Position,
    awaited: Position,
    spare: Reply,
}

impl Outbox {
    pub fn new_reply(&mut self) -> Reply {
        std::mem::take(&mut self.spare)
    }

    pub fn push(&mut self, reply: Reply) {
        match reply.held_bytes() {
            0 => self.spare = reply.recycled(),
            held_bytes => {
                self.held_bytes += held_bytes;
                self.queue.push_back((reply, held_bytes));
            }
        }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.held_bytes + self.piece.len() - self.sent
    }

    pub fn has_room(&self) -> bool {
        self.held_bytes < MAX_HELD_BYTES && self.next_turn_needs() <= self.committed
    }

    /// What must be committed before the client has another turn.
    fn next_turn_needs(&self) -> Position {
        let oldest_allowed = self.queue.iter().nth_back(MAX_UNCOMMITTED_TURNS - 1);
        oldest_allowed.map_or_else(Position::default, |(reply, _)| reply.after)
    }

    /// Whether this much is committed. If not, the task is woken once it is.
    fn is_committed(&mut self, wanted: Position, cx: &Context, gate: &Gate) -> bool {
        if wanted > self.committed {
            let is_new = std::mem::replace(&mut self.awaited, wanted) != wanted;
            self.committed = gate.committed(wanted, is_new.then_some(cx.waker()));
        }
        wanted <= self.committed
    }

    /// Sends all that may be sent. Ready once nothing is left.
    pub fn poll_send(
        &mut self,
        cx: &mut Context,
        mut socket: Pin<&mut impl AsyncWrite>,
        gate: &Gate,
    ) -> Poll<io::Result<()>> {
        // A full socket keeps the loop below from looking at the gate.
        self.is_committed(self.next_turn_needs(), cx, gate);
        let drained = loop {
            while self.sent < self.piece.len() {
                match ready!(socket.as_mut().poll_write(cx, &self.piece[self.sent..]))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    len => {
                        self.sent += len;
                        self.total_sent_bytes += len as u64;
                    }
                }
                self.needs_flush = true;
            }
            self.piece.clear();
            self.sent = 0;
            let filled = self.poll_fill(cx, gate)?;
            if self.piece.is_empty() {
                break filled;
            }
        };
        if self.needs_flush {
            ready!(socket.poll_flush(cx))?;
            self.needs_flush = false;
        }
        if drained.is_ready() {
            self.piece.shrink_to(2 * COALESCE_BYTES);
        }
        drained.map(Ok)
    }

    /// Moves what is ready into the piece.
    fn poll_fill(&mut self, cx: &mut Context, gate: &Gate) -> Poll<io::Result<()>> {
        while self.piece.len() < COALESCE_BYTES {
            let Some((reply, held_bytes)) = self.queue.front_mut() else {
                break;
            };
            if let Some(rendering) = &mut self.rendering {
                (*reply, self.piece) = ready!(Pin::new(rendering).poll(cx))?;
                self.rendering = None;
            } else if reply.after > self.committed {
                let after = reply.after;
                if !self.is_committed(after, cx, gate) {
                    return Poll::Pending;
                }
                continue;
            } else if reply.is_plain() && self.piece.is_empty() {
                std::mem::swap(&mut self.piece, &mut reply.bytes);
            } else if reply.is_slow_to_render() {
                let (mut reply, mut piece) =
                    (std::mem::take(reply), std::mem::take(&mut self.piece));
                self.rendering = Some(tokio::task::spawn_blocking(move || {
                    reply.render(&mut piece);
                    (reply, piece)
                }));
                continue;
            } else {
                reply.render(&mut self.piece);
            }
            if reply.is_rendered() {
                self.held_bytes -= *held_bytes;
                self.spare = std::mem::take(reply).recycled();
                self.queue.pop_front();
            }
        }
        Poll::Ready(Ok(()))
    }
}
