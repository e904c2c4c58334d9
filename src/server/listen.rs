//! Listening sockets: TCP, TLS, Unix and HTTP. All are bound before the data is opened, so that a
//! taken port stops start-up early, and none accepts a client until the data is ready.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use super::socket_file::SocketFile;
use super::{Error, OpenSite, Shared, connection};
use crate::command::Peer;
use crate::config::Settings;
use crate::tls::Acceptor;

/// Accepting fails at once, again and again, while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(super) struct Listeners {
    /// Present if the settings name a certificate. SIGHUP reloads it, and its clones with it.
    pub tls: Option<Acceptor>,
    plain: Vec<TcpListener>,
    secure: Vec<TcpListener>,
    http: Vec<TcpListener>,
    unix: Option<SocketFile>,
    hangups: Signal,
    keepalive_s: u64,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self, Error> {
        let unix = settings.unixsocket.as_deref().map(|path| {
            SocketFile::bind(path, settings.unixsocketperm, settings.tcp_backlog).map_err(
                |source| Error::Listen {
                    address: path.display().to_string(),
                    source,
                },
            )
        });
        Ok(Self {
            unix: unix.transpose()?,
            tls: Acceptor::new(settings)?,
            plain: bind_port(settings, settings.port)?,
            secure: bind_port(settings, settings.tls_port)?,
            http: bind_port(settings, settings.http_port)?,
            hangups: signal(SignalKind::hangup())?,
            keepalive_s: settings.tcp_keepalive,
        })
    }

    /// Accepts clients until the result is dropped.
    pub fn accept(self, shared: &Arc<Shared>, open_site: OpenSite) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let plain = self.plain.into_iter().map(|listener| (listener, None));
        let secure = (self.secure.into_iter())
            .filter_map(|listener| Some((listener, Some(self.tls.clone()?))));
        for (listener, tls) in plain.chain(secure) {
            let purpose = if tls.is_some() {
                "clients with TLS"
            } else {
                "clients"
            };
            let shared = shared.clone();
            let serve = move |socket, peer| match tls.clone() {
                None => _ = tokio::spawn(connection::serve(shared.clone(), socket, peer)),
                Some(tls) => _ = tokio::spawn(serve_tls(shared.clone(), tls, socket, peer)),
            };
            tasks.spawn(accept_tcp(listener, purpose, self.keepalive_s, serve));
        }
        let site = open_site(shared.clone(), self.tls.clone());
        for listener in self.http {
            let purpose = if self.tls.is_some() { "HTTPS" } else { "HTTP" };
            let site = site.clone();
            let serve = move |socket, peer| site(socket, peer);
            tasks.spawn(accept_tcp(listener, purpose, self.keepalive_s, serve));
        }
        if let Some(file) = self.unix {
            tasks.spawn(accept_unix(file, shared.clone()));
        }
        if let Some(tls) = self.tls {
            tasks.spawn(reload_certificates(self.hangups, tls));
        }
        tasks
    }
}

/// Listens on this port of every bind address, of which one at least must exist. Port 0 is off.
pub(super) fn bind_port(settings: &Settings, port: u16) -> Result<Vec<TcpListener>, Error> {
    let (mut listeners, mut absent) = (Vec::new(), None);
    for bind in settings.bind.iter().filter(|_| port != 0) {
        let address = SocketAddr::new(bind.ip, port);
        match listen(address, settings.tcp_backlog) {
            Ok(listener) => listeners.push(listener),
            Err(source) => {
                let may_skip = bind.optional && source.kind() != io::ErrorKind::AddrInUse;
                let address = address.to_string();
                let error = Error::Listen { address, source };
                if !may_skip {
                    return Err(error);
                }
                absent = Some(error);
            }
        }
    }
    match absent {
        Some(error) if listeners.is_empty() => Err(error),
        _ => Ok(listeners),
    }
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

async fn accept_tcp(
    listener: TcpListener,
    purpose: &str,
    keepalive_s: u64,
    serve: impl Fn(TcpStream, Peer),
) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!("ready for {purpose} on {address}");
    }
    loop {
        let (socket, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                back_off(error).await;
                continue;
            }
        };
        if let Ok(peer) = prepare(&socket, address, keepalive_s) {
            serve(socket, peer);
        }
    }
}

async fn serve_tls(shared: Arc<Shared>, tls: Acceptor, socket: TcpStream, peer: Peer) {
    match tls.accept(socket).await {
        Ok(stream) => connection::serve(shared, stream, peer).await,
        Err(error) => tracing::debug!("no TLS handshake with {}: {error}", peer.address),
    }
}

async fn accept_unix(file: SocketFile, shared: Arc<Shared>) {
    tracing::info!("ready for clients on {}", file.path.display());
    // The form that CLIENT LIST has in Redis.
    let address = format!("{}:0", file.path.display());
    loop {
        match file.listener.accept().await {
            Ok((socket, _)) => {
                let peer = Peer {
                    address: address.clone(),
                    local_address: address.clone(),
                    is_local: true,
                };
                tokio::spawn(connection::serve(shared.clone(), socket, peer));
            }
            Err(error) => back_off(error).await,
        }
    }
}

async fn back_off(error: io::Error) {
    tracing::warn!("cannot accept a client: {error}");
    tokio::time::sleep(ACCEPT_BACKOFF).await;
}

async fn reload_certificates(mut hangups: Signal, tls: Acceptor) {
    while hangups.recv().await.is_some() {
        match tls.reload() {
            Ok(()) => tracing::info!("reloaded the TLS certificates"),
            Err(error) => tracing::error!("keeping the old TLS certificates: {error}"),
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
