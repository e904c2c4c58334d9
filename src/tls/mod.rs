//! TLS configuration from PEM files, for the broker's listeners and for its own clients.

mod acceptor;
mod pinned;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub use acceptor::Acceptor;
pub use pinned::session_with_self;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("TLS needs tls-cert-file and tls-key-file")]
    NoCertificate,
    #[error("TLS: {0}")]
    Rustls(#[from] rustls::Error),
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::File {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is the provider we build"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The certificates in a PEM file, of which there must be at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match found.map_err(|cause| unusable(path, cause))? {
        found if found.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        found => Ok(found),
    }
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_file(path).map_err(|cause| match cause {
        pem::Error::Io(cause) => unusable(path, cause),
        // The parser's own errors can quote the file.
        _ => unusable(path, "it holds no unencrypted PEM private key"),
    })
}

/// The paths of the broker's certificate chain and key.
fn own_identity(settings: &crate::config::Settings) -> Result<(&Path, &Path), Error> {
    let chain = settings.tls_cert_file.as_deref();
    (chain.zip(settings.tls_key_file.as_deref())).ok_or(Error::NoCertificate)
}
