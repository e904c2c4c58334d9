//! Client-side TLS. The server's certificate is always verified.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::Error;
use crate::tls::{certificates, private_key, provider};

/// PEM files for `rediss://`. The default trusts the system's roots and shows no certificate.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    /// Trusted in place of the system's roots.
    pub ca: Option<PathBuf>,
    /// The client's certificate chain and its private key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    pub(super) fn session(&self, host: &str) -> Result<ClientConnection, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match &self.identity {
            Some((chain, key)) => {
                builder.with_client_auth_cert(certificates(chain)?, private_key(key)?)?
            }
            None => builder.with_no_client_auth(),
        };
        let name =
            ServerName::try_from(host.to_owned()).map_err(|cause| Error::Url(cause.to_string()))?;
        Ok(ClientConnection::new(Arc::new(config), name)?)
    }
}
