//! What may stand between podloom and an API server: a gateway that throttles, and a CONNECT proxy.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::{http, json};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Serves each connection to a new loopback port, and returns the address.
pub fn listen<F: Future<Output: Send> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// Which of podloom's two clients a server gets depends on this.
#[derive(Clone, Copy, Debug)]
pub enum Certificate {
    Issued,
    SelfSigned,
}

impl Certificate {
    /// TLS for 127.0.0.1, and its authority as PEM.
    pub fn acceptor(self) -> (TlsAcceptor, String) {
        #[allow(deprecated, reason = "it is the provider that podloom is built with")]
        let provider = rustls::crypto::ring::default_provider();
        let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let mut authority = leaf.clone();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "proxy authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let (shown, key) = match self {
            Self::Issued => (leaf.signed_by(&key, &authority).unwrap().der().clone(), &key),
            Self::SelfSigned => (authority.der().clone(), authority.key()),
        };
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![shown], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        (Arc::new(config.unwrap()).into(), authority.pem())
    }
}

#[derive(Clone, Debug)]
pub struct Arrival {
    /// The method, path and query.
    pub line: String,
    pub at: Instant,
    pub refused: bool,
}

/// The status to refuse a request with, given its line and the requests before it.
pub type RefusalRule = fn(&str, &[Arrival]) -> Option<u16>;

/// Passes requests on to an API server, or refuses them with `Retry-After: 1`.
pub struct Gateway {
    pub url: String,
    pub authority: String,
    arrivals: Arc<Mutex<Vec<Arrival>>>,
}

impl Gateway {
    pub fn start(upstream: &str, certificate: Certificate, rule: RefusalRule) -> Self {
        let (acceptor, authority) = certificate.acceptor();
        let arrivals = Arc::<Mutex<Vec<Arrival>>>::default();
        let (client, upstream, log) = (http::client(), upstream.to_owned(), arrivals.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let line = format!("{} {}", request.method(), request.uri());
            let mut log = log.lock().unwrap();
            let status = rule(&line, &log);
            log.push(Arrival { line, at: Instant::now(), refused: status.is_some() });
            let (head, body) = request.into_parts();
            let onward = client
                .request(head.method, format!("{upstream}{}", head.uri))
                .headers(head.headers);
            async move {
                if let Some(status) = status {
                    return Ok(refusal(status));
                }
                let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
                onward.body(body).send().await.map(Response::from).map_err(io::Error::other)
            }
        });
        let address = listen(move |stream| {
            let (handshake, service) = (acceptor.accept(stream), service.clone());
            async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                http1::Builder::new().serve_connection(stream, service).await.ok()
            }
        });
        Self { url: format!("https://{address}"), authority, arrivals }
    }

    /// The requests so far whose line has this text.
    pub fn arrivals(&self, text: &str) -> Vec<Arrival> {
        let all = self.arrivals.lock().unwrap();
        all.iter().filter(|arrival| arrival.line.contains(text)).cloned().collect()
    }
}

fn refusal(code: u16) -> Response<reqwest::Body> {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "not now"});
    let response = Response::builder().status(code).header("Retry-After", "1");
    response.body(status.to_string().into()).unwrap()
}

/// A proxy whose tunnels all lead to one address, whichever they ask for.
#[derive(Clone)]
pub struct ConnectProxy {
    pub upstream: String,
    /// It leaves any further request unanswered.
    pub max_tunnels: usize,
    /// The head of each request.
    pub heads: Arc<Mutex<Vec<String>>>,
}

impl ConnectProxy {
    /// Returns its address.
    pub fn start(&self, tls: Option<TlsAcceptor>) -> String {
        let proxy = self.clone();
        listen(move |stream| {
            let (proxy, tls) = (proxy.clone(), tls.clone());
            async move {
                match tls {
                    Some(tls) => proxy.tunnel(tls.accept(stream).await?).await,
                    None => proxy.tunnel(stream).await,
                }
            }
        })
    }

    async fn tunnel(self, client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > "\r\n".len() {}
        self.heads.lock().unwrap().push(head);
        if self.heads.lock().unwrap().len() > self.max_tunnels {
            return client.fill_buf().await.map(drop);
        }
        let mut server = TcpStream::connect(&self.upstream).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        client.flush().await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
}
