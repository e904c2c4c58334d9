//! The server side of TLS. Certificates can be replaced while it runs: a reload that fails
//! changes nothing, and one that succeeds affects only later handshakes.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Error, certificates, own_identity, private_key, provider, unusable};
use crate::config::{Settings, TlsAuthClients, TlsProtocol};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Turns accepted sockets into TLS streams. Clones share their certificates.
#[derive(Clone)]
pub struct Acceptor {
    settings: Arc<Settings>,
    current: Arc<RwLock<TlsAcceptor>>,
}

impl Acceptor {
    /// `None` if the settings name no certificate.
    pub fn new(settings: &Settings) -> Result<Option<Self>, Error> {
        if settings.tls_cert_file.is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            current: Arc::new(RwLock::new(read_files(settings)?)),
            settings: Arc::new(settings.clone()),
        }))
    }

    /// Reads the certificate, key and authority files again.
    pub fn reload(&self) -> Result<(), Error> {
        let fresh = read_files(&self.settings)?;
        *self.current.write() = fresh;
        Ok(())
    }

    /// Shakes hands with a client. That can take seconds, so do it in the client's own task.
    pub async fn accept<S>(&self, socket: S) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let handshake = self.current.read().accept(socket);
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }
}

fn read_files(settings: &Settings) -> Result<TlsAcceptor, Error> {
    let (chain, key) = own_identity(settings)?;
    let versions = settings.tls_protocols.iter().map(|version| match version {
        TlsProtocol::V1_2 => &rustls::version::TLS12,
        TlsProtocol::V1_3 => &rustls::version::TLS13,
    });
    let verifier = match (&settings.tls_ca_cert_file, settings.tls_auth_clients) {
        (None, _) | (_, TlsAuthClients::No) => WebPkiClientVerifier::no_client_auth(),
        (Some(authorities), demand) => client_verifier(authorities, demand)?,
    };
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&versions.collect::<Vec<_>>())?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(chain)?, private_key(key)?)
        .map_err(|cause| unusable(chain, format!("with the key {}: {cause}", key.display())))?;
    Ok(Arc::new(config).into())
}

fn client_verifier(
    authorities: &Path,
    demand: TlsAuthClients,
) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(authorities)?);
    let mut builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
    if demand == TlsAuthClients::Optional {
        builder = builder.allow_unauthenticated();
    }
    builder
        .build()
        .map_err(|cause| unusable(authorities, cause))
}
