//! Reads small documents from a repository that a workload's owner has named. `oci-client` would read an answer of
//! any size into memory.

use oci_client::Reference;
use oci_client::secrets::RegistryAuth;
use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;

use super::credentials;
use super::reference::MANIFEST_TYPE;
use super::remote::{DOCKER_MANIFEST_TYPE, INDEX_TYPE};
use super::token_service::{challenge, is_transient};
use crate::support::error::causes;
use crate::support::text::clip;

const DOCKER_LIST_TYPE: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
/// The distribution specification has registries take manifests up to this size.
const MAX_BYTES: usize = 4 << 20;

pub enum ReadFault {
    /// No connection could be made, which takes no time to find out again.
    Unreachable(String),
    /// It took too long, or the registry has trouble of its own.
    Unwell(String),
    /// With the seconds that the registry asks to be left alone for.
    Throttled(Option<u64>),
    Refused(String),
}

enum Access {
    Anonymous,
    Basic(String, String),
    Token(String),
}

pub struct RepositoryReader<'a> {
    http: &'a Client,
    image: &'a Reference,
    is_plain: bool,
    access: Access,
}

#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    access_token: Option<String>,
}

impl From<reqwest::Error> for ReadFault {
    fn from(error: reqwest::Error) -> Self {
        let is_lasting = error.is_redirect() || error.is_builder();
        let text = clip(&causes(&error.without_url()), 300).into_owned();
        match is_lasting {
            true => Self::Refused(text),
            false => Self::Unreachable(format!("its registry gives no answer: {text}")),
        }
    }
}

fn successful(answer: Response) -> Result<Response, ReadFault> {
    let status = answer.status();
    let wait = || answer.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok();
    Err(match status.as_u16() {
        200..300 => return Ok(answer),
        429 => ReadFault::Throttled(wait()),
        code if is_transient(code) => ReadFault::Unwell(format!("its registry answers {status}")),
        401 | 403 => ReadFault::Refused(format!(
            "its registry answers {status}; log in with `docker login`, or point DOCKER_CONFIG at the credentials"
        )),
        _ => ReadFault::Refused(format!("its registry answers {status}")),
    })
}

async fn body(mut answer: Response) -> Result<Vec<u8>, ReadFault> {
    let mut bytes = Vec::new();
    while let Some(chunk) = answer.chunk().await? {
        if bytes.len() + chunk.len() > MAX_BYTES {
            let why = format!("its registry sends more than {} MiB", MAX_BYTES >> 20);
            return Err(ReadFault::Refused(why));
        }
        bytes.extend(chunk);
    }
    Ok(bytes)
}

impl<'a> RepositoryReader<'a> {
    pub fn new(http: &'a Client, image: &'a Reference, plain_http: &[String]) -> Self {
        let is_plain = plain_http.iter().any(|plain| plain == image.resolve_registry());
        Self { http, image, is_plain, access: Access::Anonymous }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let scheme = if self.is_plain { "http" } else { "https" };
        let (host, repository) = (self.image.resolve_registry(), self.image.repository());
        let types = [INDEX_TYPE, DOCKER_LIST_TYPE, MANIFEST_TYPE, DOCKER_MANIFEST_TYPE].join(", ");
        let url = format!("{scheme}://{host}/v2/{repository}/{path}");
        let request = self.http.request(method, url).header(ACCEPT, types);
        match &self.access {
            Access::Anonymous => request,
            Access::Basic(user, password) => request.basic_auth(user, Some(password)),
            Access::Token(token) => request.bearer_auth(token),
        }
    }

    async fn log_in(&self, refusal: &Response) -> Result<Access, ReadFault> {
        // A credential helper is another program.
        let image = self.image.clone();
        let found = tokio::task::spawn_blocking(move || credentials::find(&image)).await;
        let login = match found {
            Ok(RegistryAuth::Basic(user, password)) => Some((user, password)),
            _ => None,
        };
        let Some((realm, service)) = challenge(refusal) else {
            return Ok(
                login.map_or(Access::Anonymous, |(user, password)| Access::Basic(user, password))
            );
        };
        if !(self.is_plain || realm.starts_with("https://")) {
            return Err(ReadFault::Refused("its token service does not use TLS".to_owned()));
        }
        let scope = format!("repository:{}:pull", self.image.repository());
        let mut request =
            self.http.get(realm).query(&[("scope", Some(scope)), ("service", service)]);
        if let Some((user, password)) = login {
            request = request.basic_auth(user, Some(password));
        }
        let answer = serde_json::from_slice(&body(successful(request.send().await?)?).await?);
        let token = answer.ok().and_then(|one: TokenAnswer| one.token.or(one.access_token));
        token
            .map(Access::Token)
            .ok_or(ReadFault::Refused("its token service gives no token".into()))
    }

    async fn send(&mut self, method: Method, path: &str) -> Result<Response, ReadFault> {
        let mut answer = self.request(method.clone(), path).send().await?;
        if answer.status() == StatusCode::UNAUTHORIZED && matches!(self.access, Access::Anonymous) {
            self.access = self.log_in(&answer).await?;
            answer = self.request(method, path).send().await?;
        }
        Ok(answer)
    }

    /// What a tag names now, if the registry says. Docker Hub does not count this as a pull.
    pub async fn digest_of(&mut self, tag: &str) -> Result<Option<String>, ReadFault> {
        let answer = self.send(Method::HEAD, &format!("manifests/{tag}")).await?;
        if answer.status() == StatusCode::METHOD_NOT_ALLOWED {
            return Ok(None);
        }
        let digest = successful(answer)?.headers().get("docker-content-digest").cloned();
        Ok(digest.and_then(|digest| Some(digest.to_str().ok()?.to_owned())))
    }

    /// `path` is such as `manifests/TAG` or `blobs/DIGEST`.
    pub async fn get(&mut self, path: &str) -> Result<Vec<u8>, ReadFault> {
        body(successful(self.send(Method::GET, path).await?)?).await
    }
}
