//! A client for an API server that presents the very certificate that the kubeconfig names as its
//! authority, as `openssl req -x509` makes one. kubectl accepts that; rustls refuses a CA as a leaf.

use std::sync::Arc;

use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::support::error::{Context, Result};

/// How rustls names that refusal. It comes only after the validity period has been checked.
pub const REFUSAL: &str = "CaUsedAsEndEntity";

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    authorities: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            Err(error)
                if error.to_string().contains(REFUSAL)
                    && self.authorities.iter().any(|authority| authority == leaf) =>
            {
                verify_server_name(&leaf.try_into()?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

pub fn client(config: &Config) -> Result<Client> {
    const WHAT: &str = "set up the cluster client";
    let authorities: Vec<CertificateDer> =
        config.root_cert.iter().flatten().cloned().map(Into::into).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.clone());
    let mut tls = config.rustls_client_config().cannot(WHAT)?;
    let usual =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone())
            .build()
            .cannot(WHAT)?;
    tls.dangerous().set_certificate_verifier(Arc::new(Verifier { usual, authorities }));

    let mut connector =
        hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone()).cannot(WHAT)?;
        connector =
            connector.with_server_name_resolver(hyper_rustls::FixedServerNameResolver::new(name));
    }
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().cannot(WHAT)?)
        .layer(config.extra_headers_layer().cannot(WHAT)?)
        .map_err(tower::BoxError::from)
        .service(
            legacy::Client::builder(TokioExecutor::new()).build(connector.enable_http1().build()),
        );
    Ok(Client::new(service, &config.default_namespace))
}
