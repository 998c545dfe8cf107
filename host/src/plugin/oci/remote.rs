//! Blocking calls to one repository, each under a time limit.

use std::cell::OnceCell;
use std::time::Duration;

use docker_credential::DockerCredential;
use futures::TryStreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as OciError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::store::mismatch;
use super::{MANIFEST_TYPE, Registry, digest};
use crate::support::error::{Context, Problem, Result, causes};
use crate::support::text::clip;

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_MANIFEST_TYPE: &str = "application/vnd.docker.distribution.manifest.v2+json";

pub struct Miss {
    pub problem: Problem,
    /// The registry gave no answer, as opposed to a refusal.
    pub unreachable: bool,
    pub not_found: bool,
}

impl From<Problem> for Miss {
    fn from(problem: Problem) -> Self {
        Self { problem, unreachable: false, not_found: false }
    }
}

impl From<OciError> for Miss {
    fn from(error: OciError) -> Self {
        let text = clip(&causes(&error), 600).into_owned();
        let problem = Problem::input(&text);
        let has_code = |codes: &[OciErrorCode]| match &error {
            OciError::RegistryError { envelope, .. } => {
                envelope.errors.iter().any(|entry| codes.contains(&entry.code))
            }
            _ => false,
        };
        match &error {
            OciError::DigestError(_) => mismatch(&text).into(),
            OciError::IoError(_) if text.contains("digest") => mismatch(&text).into(),
            OciError::RequestError(_) if text.contains("CaUsedAsEndEntity") => problem
                .hint(
                    "the registry presents a CA as its own certificate; issue it one that is no CA",
                )
                .into(),
            OciError::RequestError(_) if text.contains("certificate") => {
                problem.hint("give the registry's CA with --registry-ca").into()
            }
            OciError::RequestError(_)
            | OciError::IoError(_)
            | OciError::ServerError { code: 500.., .. } => {
                let hint = "check that the registry is up; one without TLS needs --plain-http HOST";
                Self { unreachable: true, ..problem.hint(hint).into() }
            }
            OciError::UnauthorizedError { .. }
            | OciError::AuthenticationFailure(_)
            | OciError::ServerError { code: 401 | 403, .. } => problem
                .hint("log in with `docker login`, or point DOCKER_CONFIG at the credentials")
                .into(),
            _ => {
                let codes = [
                    OciErrorCode::ManifestUnknown,
                    OciErrorCode::NameUnknown,
                    OciErrorCode::NotFound,
                ];
                let not_found = has_code(&codes)
                    || matches!(
                        error,
                        OciError::ImageManifestNotFoundError(_)
                            | OciError::ServerError { code: 404, .. }
                    );
                Self {
                    not_found,
                    ..problem.hint("check the repository, tag and credentials").into()
                }
            }
        }
    }
}

pub struct Remote {
    pub image: Reference,
    client: Client,
    timeout: Duration,
    /// Looked up on first use, since a credential helper is slow and a cache hit needs none.
    credentials: OnceCell<RegistryAuth>,
}

impl Remote {
    pub fn new(registry: &Registry, image: Reference) -> Result<Self> {
        let authorities = CertificateDer::pem_slice_iter(&registry.authorities).flatten();
        let der = |certificate: CertificateDer| Certificate {
            encoding: CertificateEncoding::Der,
            data: certificate.to_vec(),
        };
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(registry.plain_http.clone()),
            extra_root_certificates: authorities.map(der).collect(),
            use_monolithic_push: true,
            ..Default::default()
        };
        let client = Client::try_from(config).cannot("set up the registry client")?;
        Ok(Self { image, client, timeout: registry.timeout, credentials: OnceCell::new() })
    }

    fn credentials(&self) -> &RegistryAuth {
        self.credentials.get_or_init(|| {
            let host = self.image.registry();
            let server = if host == "docker.io" { "index.docker.io" } else { host };
            match docker_credential::get_credential(server) {
                Ok(DockerCredential::UsernamePassword(user, password)) => {
                    RegistryAuth::Basic(user, password)
                }
                Ok(DockerCredential::IdentityToken(token)) => {
                    RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
                }
                Err(error) => {
                    tracing::debug!(host, %error, "no Docker credentials");
                    RegistryAuth::Anonymous
                }
            }
        })
    }

    /// Runs on a thread of its own, since the caller may or may not be inside a runtime.
    fn block<T: Send>(
        &self,
        work: impl Future<Output = Result<T, Miss>> + Send,
    ) -> Result<T, Miss> {
        let timeout = self.timeout;
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.cannot("start the registry client")?;
            let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work).await });
            runtime.shutdown_background();
            outcome.unwrap_or_else(|_| {
                let problem =
                    Problem::input(format!("the registry did not answer within {timeout:?}"));
                let problem = problem.hint("check that it is up, or raise --registry-timeout");
                Err(Miss { unreachable: true, ..problem.into() })
            })
        };
        let joined = std::thread::scope(|scope| scope.spawn(run).join());
        joined.unwrap_or_else(|_| {
            Err(Problem::input("the registry client failed on the answer").into())
        })
    }

    /// The manifest under a tag or a digest.
    pub fn manifest(&self, name: &str) -> Result<Vec<u8>, Miss> {
        let make = if name.contains(':') { Reference::with_digest } else { Reference::with_tag };
        let image = make(self.image.registry().into(), self.image.repository().into(), name.into());
        let client = &self.client;
        let credentials = self.credentials();
        let types = [MANIFEST_TYPE, INDEX_TYPE, DOCKER_MANIFEST_TYPE];
        self.block(async {
            Ok(client.pull_manifest_raw(&image, credentials, &types).await?.0.to_vec())
        })
    }

    /// The digests of the manifests that refer to this one.
    pub fn referrers(&self, digest: &str) -> Result<Vec<String>, Miss> {
        let client = &self.client;
        let credentials = self.credentials();
        let image = self.image.clone_with_digest(digest.into());
        self.block(async {
            client.store_auth_if_needed(image.resolve_registry(), credentials).await;
            let index = client.pull_referrers(&image, None).await?;
            Ok(index.manifests.into_iter().map(|manifest| manifest.digest).collect())
        })
    }

    pub fn blob(&self, digest: &str, size: u64) -> Result<Vec<u8>, Miss> {
        let Self { client, image, .. } = self;
        let credentials = self.credentials();
        self.block(async {
            client.store_auth_if_needed(image.resolve_registry(), credentials).await;
            let mut stream = client.pull_blob_stream(image, digest).await?;
            let mut bytes = Vec::new();
            while let Some(chunk) = stream.try_next().await.map_err(OciError::from)? {
                bytes.extend(chunk);
                if bytes.len() as u64 > size {
                    return Err(mismatch(&format!("{digest} runs past its {size} bytes")).into());
                }
            }
            Ok(bytes)
        })
    }

    pub fn push(&self, blobs: &[&[u8]], manifest: &[u8]) -> Result<(), Miss> {
        let Self { client, image, .. } = self;
        let credentials = self.credentials();
        self.block(async {
            client.auth(image, credentials, RegistryOperation::Push).await?;
            for blob in blobs {
                client.push_blob(image, blob.to_vec(), &digest(blob)).await?;
            }
            let content_type = hyper::header::HeaderValue::from_static(MANIFEST_TYPE);
            client.push_manifest_raw(image, manifest.to_vec(), content_type).await?;
            Ok(())
        })
    }
}
