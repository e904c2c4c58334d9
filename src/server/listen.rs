//! Listening sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::{Error, Shared, connection};
use crate::command::Peer;
use crate::config::Settings;

/// Accepting fails at once, again and again, while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(super) struct Listeners {
    plain: Vec<TcpListener>,
    keepalive_s: u64,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self, Error> {
        Ok(Self {
            plain: bind_port(settings, settings.port)?,
            keepalive_s: settings.tcp_keepalive,
        })
    }

    /// Accepts clients until the result is dropped.
    pub fn accept(self, shared: &Arc<Shared>) -> JoinSet<()> {
        let serve = |listener| accept(listener, shared.clone(), self.keepalive_s);
        self.plain.into_iter().map(serve).collect()
    }
}

/// Listens on this port of every bind address. Port 0 is off.
pub(super) fn bind_port(settings: &Settings, port: u16) -> Result<Vec<TcpListener>, Error> {
    let mut listeners = Vec::new();
    for bind in settings.bind.iter().filter(|_| port != 0) {
        let address = SocketAddr::new(bind.ip, port);
        match listen(address, settings.tcp_backlog) {
            Ok(listener) => listeners.push(listener),
            Err(error) if bind.optional && error.kind() != io::ErrorKind::AddrInUse => {}
            Err(source) => {
                return Err(Error::Listen {
                    address: address.to_string(),
                    source,
                });
            }
        }
    }
    Ok(listeners)
}

fn listen(address: SocketAddr, backlog: u32) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(backlog)
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, keepalive_s: u64) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!("ready for clients on {address}");
    }
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                if let Ok(peer) = prepare(&socket, address, keepalive_s) {
                    tokio::spawn(connection::serve(shared.clone(), socket, peer));
                }
            }
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

fn prepare(socket: &TcpStream, address: SocketAddr, keepalive_s: u64) -> io::Result<Peer> {
    socket.set_nodelay(true)?;
    if keepalive_s > 0 {
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, Duration::from_secs(keepalive_s))?;
    }
    Ok(Peer {
        address: address.to_string(),
        local_address: socket.local_addr()?.to_string(),
        is_local: address.ip().to_canonical().is_loopback(),
    })
}
