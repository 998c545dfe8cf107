//! Tells whether a registry's token service is down. `oci-client` drops that service's status and goes
//! on without a token, so an outage there looks like credentials that the registry refuses.

use http_auth::ChallengeParser;
use oci_client::secrets::RegistryAuth;
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{Certificate, Client, Response};

use crate::support::error::causes;

/// Whether an HTTP status says to try again later.
pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

pub struct TokenService {
    /// Such as `https://HOST`.
    pub registry: String,
    pub repository: String,
    pub authorities: Vec<Vec<u8>>,
}

/// The service's address and the name that it knows the registry by.
pub fn challenge(answer: &Response) -> Option<(String, Option<String>)> {
    let header = answer.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?;
    let bearer = ChallengeParser::new(header)
        .flatten()
        .find(|one| one.scheme.eq_ignore_ascii_case("Bearer"))?;
    let parameter = |name: &str| {
        let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    Some((parameter("realm")?, parameter("service")))
}

impl TokenService {
    /// Asks for a token as a pull does, and says what is wrong if none can be had just now.
    pub async fn outage(&self, credentials: &RegistryAuth) -> Option<String> {
        let authorities = self.authorities.iter().flat_map(|der| Certificate::from_der(der));
        let client = Client::builder().tls_certs_merge(authorities).build().ok()?;
        let mut answer = client.get(format!("{}/v2/", self.registry)).send().await;
        if let Some((realm, service)) = answer.as_ref().ok().and_then(challenge) {
            let scope = format!("repository:{}:pull", self.repository);
            let mut request =
                client.get(realm).query(&[("scope", Some(scope)), ("service", service)]);
            if let RegistryAuth::Basic(user, password) = credentials {
                request = request.basic_auth(user, Some(password));
            }
            answer = request.send().await;
        }
        match answer.map(|answer| answer.status()) {
            Ok(status) => {
                is_transient(status.as_u16()).then(|| format!("its token service answers {status}"))
            }
            Err(error) => Some(format!("its token service gives no answer: {}", causes(&error))),
        }
    }
}
