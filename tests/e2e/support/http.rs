//! A blocking HTTP client for the tests' own loopback servers.

use std::sync::LazyLock;

use reqwest::Client;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static CLIENT: LazyLock<Client> = LazyLock::new(client);

pub fn client() -> Client {
    #[allow(deprecated, reason = "it is the provider that podloom is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap()
}

/// The status and the body; status 0 when there was no answer.
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: String) -> (u16, String) {
    let request = CLIENT.request(method.parse().unwrap(), url).body(body);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let exchange = RUNTIME.block_on(async {
        let response = request.send().await?;
        Ok::<_, reqwest::Error>((response.status().as_u16(), response.text().await?))
    });
    exchange.unwrap_or_else(|error| (0, format!("{error:?}")))
}

/// Where the answer to an empty POST points.
pub fn location(url: &str) -> String {
    let response = RUNTIME.block_on(async { CLIENT.post(url).send().await }).unwrap();
    response.headers()["location"].to_str().unwrap().to_owned()
}

pub fn get(url: &str) -> (u16, String) {
    send("GET", url, &[], String::new())
}
