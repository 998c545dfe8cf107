//! The certificate that the webhook presents, which can be swapped while it serves.

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::args::ServeArgs;
use crate::support::error::{Context, Problem, Result};
use crate::support::{crypto, disk};

#[derive(Debug, Default)]
pub struct ServerCertificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for ServerCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

pub fn read_pem(path: &Path) -> Result<Vec<u8>> {
    disk::read_file(path, 1 << 20).cannot(format_args!("read {}", path.display()))
}

/// Fails for a key that is not the certificate's, as when only one of two files has been replaced.
pub fn pair(certificates: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificates)
        .collect::<Result<Vec<_>, _>>()
        .cannot("read the certificate")?;
    if chain.is_empty() {
        return Err(Problem::input("the certificate file holds no PEM certificate"));
    }
    let key = PrivateKeyDer::from_pem_slice(key).cannot("read the key")?;
    CertifiedKey::from_der(chain, key, &crypto::provider())
        .cannot("use the certificate with the key")
}

impl ServerCertificate {
    pub fn new(args: &ServeArgs) -> Result<Arc<Self>> {
        let certificate = Self::default();
        certificate.load_files(args)?;
        Ok(Arc::new(certificate))
    }

    /// Presents the certificate in `--tls-cert`, if that is given.
    pub fn load_files(&self, args: &ServeArgs) -> Result<()> {
        let Some((certificate, key)) = args.tls_cert.as_ref().zip(args.tls_key.as_ref()) else {
            return Ok(());
        };
        self.present(
            pair(&read_pem(certificate)?, &read_pem(key)?)
                .map_err(|problem| problem.at(certificate.display()))?,
        );
        Ok(())
    }

    pub fn is_set(&self) -> bool {
        self.0.read().is_some()
    }

    pub fn present(&self, pair: CertifiedKey) {
        let mut current = self.0.write();
        if current.as_ref().is_none_or(|presented| presented.cert != pair.cert) {
            tracing::info!("presenting a new certificate");
            *current = Some(Arc::new(pair));
        }
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let builder = rustls::ServerConfig::builder_with_provider(crypto::provider().into())
            .with_safe_default_protocol_versions();
        let mut config =
            builder.cannot("set up TLS")?.with_no_client_auth().with_cert_resolver(self.clone());
        // HTTP/1.1 first: a client's requests then spread over connections, and so over threads.
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}
