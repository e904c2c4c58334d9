//! HTTP connections. Their number and their lives are bounded, since anyone can open one.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::access::IsLocal;
use crate::command::Peer;
use crate::server::{Shared, Site};
use crate::tls::Acceptor;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a request's head to arrive, and so also for an idle connection to be used again.
const HEAD_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection serves requests for this long, and then has as long again to finish the last.
const LIFETIME: Duration = Duration::from_secs(120);

/// All that is served on the HTTP port.
pub fn site(shared: Arc<Shared>, tls: Option<Acceptor>) -> Site {
    let port = Arc::new(Port {
        router: super::router(shared),
        tls,
        connections: Semaphore::new(MAX_CONNECTIONS),
    });
    Arc::new(move |socket, peer| _ = tokio::spawn(port.clone().serve(socket, peer)))
}

struct Port {
    router: Router,
    tls: Option<Acceptor>,
    connections: Semaphore,
}

impl Port {
    async fn serve(self: Arc<Self>, socket: TcpStream, peer: Peer) {
        let Ok(_place) = self.connections.try_acquire() else {
            return tracing::debug!("too many HTTP connections to serve {}", peer.address);
        };
        let Some(tls) = &self.tls else {
            return self.converse(socket, &peer).await;
        };
        match tls.accept(socket).await {
            Ok(socket) => self.converse(socket, &peer).await,
            Err(error) => tracing::debug!("no HTTPS handshake with {}: {error}", peer.address),
        }
    }

    async fn converse(&self, socket: impl AsyncRead + AsyncWrite + Unpin, peer: &Peer) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request| {
            request.extensions_mut().insert(IsLocal(peer.is_local));
            router.call(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(socket), service)
        );
        if timeout(LIFETIME, connection.as_mut()).await.is_err() {
            connection.as_mut().graceful_shutdown();
            _ = timeout(LIFETIME, connection).await;
        }
    }
}
