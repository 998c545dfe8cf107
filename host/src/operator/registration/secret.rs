//! The secret by which the webhook knows the API server.
//!
//! Most API servers show no client certificate. So the narrow webhooks are called at `/mutate/SECRET`, and a
//! caller is believed only at a path that the stored registration names. The registration is the secret's only
//! home, and the chart's own fields never hold it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use ring::rand::{SystemRandom, generate};
use serde_json::Value;

use super::webhooks::WebhookPattern;

pub const ROUTE: &str = "/mutate";
/// How long a path is still believed after it has left the registration, since the API servers may lag.
const GRACE: Duration = Duration::from_secs(3);

/// What follows the route in each believed path, and since when the registration has lacked it. The map's hash
/// is keyed, so the time of a look-up tells a caller nothing.
#[derive(Default)]
pub struct BelievedPaths(RwLock<HashMap<String, Option<Instant>>>);

/// Where a `clientConfig` has its path.
fn address(client_config: &Value) -> &'static str {
    if client_config["url"].is_string() { "/url" } else { "/service/path" }
}

/// What follows the route in a webhook's path. It is empty for a webhook with no secret.
pub fn secret_of(webhook: &Value) -> &str {
    let client_config = &webhook["clientConfig"];
    let path = client_config.pointer(address(client_config)).and_then(Value::as_str);
    path.and_then(|path| path.rsplit_once(ROUTE)).map_or("", |(_, secret)| secret)
}

pub fn with_secret(client_config: &Value, secret: &str) -> Value {
    let mut extended = client_config.clone();
    if let Some(Value::String(path)) = extended.pointer_mut(address(client_config)) {
        path.push_str(secret);
    }
    extended
}

/// `None` if the system gives no random bytes.
pub fn new_secret() -> Option<String> {
    let bytes: [u8; 16] = generate(&SystemRandom::new()).ok()?.expose();
    Some(format!("/{}", hex::encode(bytes)))
}

impl BelievedPaths {
    pub fn has(&self, secret: &str) -> bool {
        self.0.read().contains_key(secret)
    }

    /// Takes in the two configurations as they were just read.
    pub fn note(&self, chart: &Value, narrow: &Value) {
        let pattern = WebhookPattern::of(chart).filter(|pattern| !pattern.is_off);
        let webhooks = narrow["webhooks"].as_array().into_iter().flatten();
        let mut paths = self.0.write();
        paths.retain(|_, lacked| lacked.get_or_insert_with(Instant::now).elapsed() < GRACE);
        for webhook in webhooks.chain(pattern.as_ref().map(|pattern| &pattern.webhook)) {
            paths.insert(secret_of(webhook).to_owned(), None);
        }
    }
}
