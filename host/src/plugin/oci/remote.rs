//! Blocking calls to one repository, each under a time limit.

use std::sync::OnceLock;
use std::time::Duration;

use futures::TryStreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as OciError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::credentials;
use super::reference::{MANIFEST_TYPE, digest};
use super::store::mismatch;
use super::token_service::{TokenService, is_transient};
use crate::support::error::{Context, ErrorKind, Problem, Result, causes};
use crate::support::text::clip;

pub const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
pub const DOCKER_MANIFEST_TYPE: &str = "application/vnd.docker.distribution.manifest.v2+json";

const TRY_LATER: &str = "check that the registry is up and does not limit your rate, and try again";

impl From<OciError> for Problem {
    fn from(error: OciError) -> Self {
        const UNKNOWN: [OciErrorCode; 3] =
            [OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown, OciErrorCode::NotFound];
        const CHECK_NAME: &str = "check the repository, tag and credentials";
        let text = clip(&causes(&error), 600).into_owned();
        let says = |codes: &[OciErrorCode]| match &error {
            OciError::RegistryError { envelope, .. } => {
                envelope.errors.iter().any(|entry| codes.contains(&entry.code))
            }
            _ => false,
        };
        let (kind, hint) = match &error {
            OciError::DigestError(_) => return mismatch(&text),
            OciError::IoError(_) if text.contains("digest") => return mismatch(&text),
            OciError::RequestError(_) if text.contains("CaUsedAsEndEntity") => (
                ErrorKind::Input,
                "the registry presents a CA as its own certificate; issue it one that is no CA",
            ),
            OciError::RequestError(_) if text.contains("certificate") => {
                (ErrorKind::Input, "give the registry's CA with --registry-ca")
            }
            OciError::ServerError { code, .. } if is_transient(*code) => {
                (ErrorKind::Unavailable, TRY_LATER)
            }
            _ if says(&[OciErrorCode::Toomanyrequests]) => (ErrorKind::Unavailable, TRY_LATER),
            OciError::RequestError(_) | OciError::IoError(_) => (
                ErrorKind::Unavailable,
                "check that the registry is up; one without TLS needs --plain-http HOST",
            ),
            OciError::UnauthorizedError { .. }
            | OciError::AuthenticationFailure(_)
            | OciError::ServerError { code: 401 | 403, .. } => (
                ErrorKind::Forbidden,
                "log in with `docker login`, or point DOCKER_CONFIG at the credentials",
            ),
            OciError::ImageManifestNotFoundError(_) | OciError::ServerError { code: 404, .. } => {
                (ErrorKind::NotFound, CHECK_NAME)
            }
            _ if says(&UNKNOWN) => (ErrorKind::NotFound, CHECK_NAME),
            _ => (ErrorKind::Input, CHECK_NAME),
        };
        Self::new(kind, text).hint(hint)
    }
}

pub struct Remote {
    pub image: Reference,
    client: Client,
    token_service: TokenService,
    timeout: Duration,
    /// Looked up on first use, since a credential helper is slow and a cache hit needs none.
    credentials: OnceLock<RegistryAuth>,
}

impl Remote {
    pub fn new(
        image: Reference,
        plain_http: &[String],
        authorities: &[u8],
        timeout: Duration,
    ) -> Result<Self> {
        let authorities = CertificateDer::pem_slice_iter(authorities).flatten();
        let authorities: Vec<_> = authorities.map(|certificate| certificate.to_vec()).collect();
        let der =
            |data: &Vec<u8>| Certificate { encoding: CertificateEncoding::Der, data: data.clone() };
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain_http.to_vec()),
            extra_root_certificates: authorities.iter().map(der).collect(),
            use_monolithic_push: true,
            ..Default::default()
        };
        let client = Client::try_from(config).cannot("set up the registry client")?;
        let host = image.resolve_registry();
        let scheme = if plain_http.iter().any(|plain| plain == host) { "http" } else { "https" };
        let (registry, repository) = (format!("{scheme}://{host}"), image.repository().to_owned());
        let token_service = TokenService { registry, repository, authorities };
        Ok(Self { image, client, token_service, timeout, credentials: OnceLock::new() })
    }

    fn credentials(&self) -> &RegistryAuth {
        self.credentials.get_or_init(|| credentials::find(&self.image))
    }

    /// Runs on a thread of its own, since the caller may or may not be inside a runtime.
    fn block<T: Send>(&self, work: impl Future<Output = Result<T>> + Send) -> Result<T> {
        let (timeout, token_service, credentials) =
            (self.timeout, &self.token_service, self.credentials());
        let work = async {
            let outcome = work.await;
            if outcome.as_ref().is_err_and(|problem| problem.kind == ErrorKind::Forbidden)
                && let Some(cause) = token_service.outage(credentials).await
            {
                return Err(Problem::new(ErrorKind::Unavailable, cause).hint(TRY_LATER));
            }
            outcome
        };
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.cannot("start the registry client")?;
            let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work).await });
            runtime.shutdown_background();
            outcome.unwrap_or_else(|_| {
                let problem = Problem::new(
                    ErrorKind::Unavailable,
                    format!("the registry did not answer within {timeout:?}"),
                );
                Err(problem.hint("check that it is up, or raise --registry-timeout"))
            })
        };
        let joined = std::thread::scope(|scope| scope.spawn(run).join());
        joined.unwrap_or_else(|_| Err(Problem::input("the registry client failed on the answer")))
    }

    /// The manifest under a tag or a digest.
    pub fn manifest(&self, name: &str) -> Result<Vec<u8>> {
        let make = if name.contains(':') { Reference::with_digest } else { Reference::with_tag };
        let image = make(self.image.registry().into(), self.image.repository().into(), name.into());
        let types = [MANIFEST_TYPE, INDEX_TYPE, DOCKER_MANIFEST_TYPE];
        self.block(async {
            Ok(self.client.pull_manifest_raw(&image, self.credentials(), &types).await?.0.to_vec())
        })
    }

    /// The digests of the manifests that refer to this one.
    pub fn referrers(&self, digest: &str) -> Result<Vec<String>> {
        let image = self.image.clone_with_digest(digest.into());
        self.block(async {
            self.client.store_auth_if_needed(image.resolve_registry(), self.credentials()).await;
            let index = self.client.pull_referrers(&image, None).await?;
            Ok(index.manifests.into_iter().map(|manifest| manifest.digest).collect())
        })
    }

    pub fn blob(&self, digest: &str, size: u64) -> Result<Vec<u8>> {
        let Self { client, image, .. } = self;
        self.block(async {
            client.store_auth_if_needed(image.resolve_registry(), self.credentials()).await;
            let mut stream = client.pull_blob_stream(image, digest).await?;
            let mut bytes = Vec::new();
            while let Some(chunk) = stream.try_next().await.map_err(OciError::from)? {
                bytes.extend(chunk);
                if bytes.len() as u64 > size {
                    return Err(mismatch(&format!("{digest} runs past its {size} bytes")));
                }
            }
            Ok(bytes)
        })
    }

    pub fn push(&self, blobs: &[&[u8]], manifest: &[u8]) -> Result<()> {
        let Self { client, image, .. } = self;
        self.block(async {
            client.auth(image, self.credentials(), RegistryOperation::Push).await?;
            for blob in blobs {
                client.push_blob(image, blob.to_vec(), &digest(blob)).await?;
            }
            let content_type = hyper::header::HeaderValue::from_static(MANIFEST_TYPE);
            client.push_manifest_raw(image, manifest.to_vec(), content_type).await?;
            Ok(())
        })
    }
}
