//! A throwaway certificate authority and a certificate for 127.0.0.1, as PEM files.

use std::fs;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use tempfile::TempDir;

/// The paths of the files. The certificate is good for a server and for a client.
pub struct Certificates {
    pub ca: String,
    pub cert: String,
    pub key: String,
    _home: TempDir,
}

impl Certificates {
    /// Each call makes a new authority, which trusts nothing that another one signed.
    pub fn generate() -> Self {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "Test CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();

        let mut leaf = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        let leaf = leaf.signed_by(&key, &ca).unwrap();

        let home = TempDir::new().unwrap();
        let save = |name, pem: String| {
            let path = home.path().join(name);
            fs::write(&path, pem).unwrap();
            path.display().to_string()
        };
        Self {
            ca: save("ca.pem", ca.pem()),
            cert: save("cert.pem", leaf.pem()),
            key: save("key.pem", key.serialize_pem()),
            _home: home,
        }
    }

    /// The flags with which Millrace or Redis uses these files.
    pub fn flags(&self) -> Vec<&str> {
        let names = ["--tls-ca-cert-file", "--tls-cert-file", "--tls-key-file"];
        let flags = names.into_iter().zip([&self.ca, &self.cert, &self.key]);
        flags.flat_map(|(name, path)| [name, path]).collect()
    }
}
