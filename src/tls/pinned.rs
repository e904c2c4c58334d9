//! A TLS client for the broker on this machine. The broker's certificate rarely names loopback,
//! and its authority may be unknown here, so the client accepts that very certificate and no other.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme};

use super::{Error, certificates, own_identity, private_key, provider};
use crate::config::{Settings, TlsAuthClients};

/// A session with the broker that `settings` describe.
pub fn session_with_self(settings: &Settings, ip: IpAddr) -> Result<ClientConnection, Error> {
    let (chain, key) = own_identity(settings)?;
    let verifier = Pinned {
        chain: certificates(chain)?,
        algorithms: provider().signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = if settings.tls_auth_clients == TlsAuthClients::Yes {
        let chain = settings.tls_client_cert_file.as_deref().unwrap_or(chain);
        let key = settings.tls_client_key_file.as_deref().unwrap_or(key);
        builder.with_client_auth_cert(certificates(chain)?, private_key(key)?)?
    } else {
        builder.with_no_client_auth()
    };
    Ok(ClientConnection::new(Arc::new(config), ip.into())?)
}

#[derive(Debug)]
struct Pinned {
    chain: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.chain.first() == Some(shown) {
            return Ok(ServerCertVerified::assertion());
        }
        let reason = "the server does not show tls-cert-file; if that was renewed, send SIGHUP";
        Err(rustls::Error::General(reason.into()))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
