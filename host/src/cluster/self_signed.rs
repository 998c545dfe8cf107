//! A client for an API server that presents the very certificate that the kubeconfig names as its
//! authority, as `openssl req -x509` makes one. kubectl accepts that; rustls refuses a CA as a leaf.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::rt::{Read, Write};
use hyper::{Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::Config;
use kube::client::{Body, ClientBuilder, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder};

use crate::support::error::{Context, Result};

/// How rustls names that refusal. It comes only after the validity period has been checked.
pub const REFUSAL: &str = "CaUsedAsEndEntity";
const WHAT: &str = "set up the cluster client";

type ApiService = BoxService<Request<Body>, Response<Incoming>, BoxError>;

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

/// The stack that kube builds, but for the verifier, which kube has no way to set.
pub fn builder(config: &Config) -> Result<ClientBuilder<ApiService>> {
    let tls = tls_config(config)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = &config.proxy_url else { return over(tcp, tls, config) };
    // kube's client came first, and has refused any scheme but http and https.
    let mut tunnel = Tunnel::new(proxy.clone(), with_tls(tcp, tls.clone(), config)?);
    if let Some(credentials) = proxy_credentials(proxy) {
        tunnel = tunnel.with_auth(credentials);
    }
    over(tunnel, tls, config)
}

fn tls_config(config: &Config) -> Result<ClientConfig> {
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
    Ok(tls)
}

/// Speaks TLS to an https address, and plain text to an http one.
fn with_tls<C>(connector: C, tls: ClientConfig, config: &Config) -> Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone()).cannot(WHAT)?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

/// The `Proxy-Authorization` for a URL such as `http://user:password@host`.
fn proxy_credentials(proxy: &Uri) -> Option<HeaderValue> {
    let (escaped, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let credentials: Vec<u8> = percent_decode_str(escaped).collect();
    format!("Basic {}", BASE64_STANDARD.encode(credentials)).try_into().ok()
}

/// `transport` opens a stream to the API server.
fn over<C>(transport: C, tls: ClientConfig, config: &Config) -> Result<ClientBuilder<ApiService>>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
    C::Future: Send,
    C::Error: Into<BoxError>,
{
    let mut connector = TimeoutConnector::new(with_tls(transport, tls, config)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().cannot(WHAT)?)
        .layer(config.extra_headers_layer().cannot(WHAT)?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(ClientBuilder::new(BoxService::new(service), &config.default_namespace))
}
