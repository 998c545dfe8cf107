//! Makes the API server trust the webhook. With `--webhook-url` and no chart, this also makes the
//! configurations.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::defaults::default_webhooks;
use super::registrar::Registrar;
use super::webhooks::FAILURE_POLICY;
use crate::cluster::{ApiError, resources};
use crate::operator::args::ServeArgs;
use crate::support::error::{Problem, Result};

const PEM_END: &str = "-----END CERTIFICATE-----";
/// Beside the newest; more are left over only from renewals that were cut short.
const MAX_OLD_CERTIFICATES: usize = 3;

/// `newest`, then with `keep_others` the certificates that were trusted before.
fn merged_bundle(existing: &Value, newest: &str, keep_others: bool) -> String {
    let existing = BASE64_STANDARD.decode(existing.as_str().unwrap_or("")).unwrap_or_default();
    let existing = String::from_utf8_lossy(&existing);
    // Left as it is while it serves, so that replicas which differ for a moment do not take turns.
    if keep_others && existing.contains(newest.trim()) {
        return BASE64_STANDARD.encode(&*existing);
    }
    let others = existing
        .split_inclusive(PEM_END)
        .map(str::trim)
        .filter(|pem| keep_others && pem.ends_with(PEM_END));
    let all = [newest.trim()]
        .into_iter()
        .chain(others.filter(|pem| !newest.contains(pem)).take(MAX_OLD_CERTIFICATES));
    BASE64_STANDARD.encode(all.flat_map(|pem| [pem, "\n"]).collect::<String>())
}

/// Makes the API server trust `certificate`.
pub async fn publish(
    args: &ServeArgs,
    registrar: &Registrar,
    certificate: &str,
    keep_others: bool,
) -> Result<()> {
    let installation = &*registrar.installation;
    for (resource, route) in
        [(resources::mutating_webhooks(), "mutate"), (resources::validating_webhooks(), "validate")]
    {
        let url = args.webhook_url.as_ref().map(|url| {
            format!("{}/{route}", url.to_string().trim_end_matches('/').trim_end_matches("/mutate"))
        });
        let client_config = |old: &Value| {
            let mut new = url.as_ref().map_or_else(|| old.clone(), |url| json!({"url": url}));
            new["caBundle"] = merged_bundle(&old["caBundle"], certificate, keep_others).into();
            new
        };
        let name = &args.name;
        let explain = |error: ApiError| {
            error.explain(format_args!("keep the {} {name} current", resource.kind))
        };
        let found = installation.cluster.get(&resource, None, name).await.map_err(explain)?;
        let written = match found {
            Some(found) => registrar.set_client_config(&found, client_config).await,
            None if url.is_some() => {
                let mut webhooks = default_webhooks(installation, route == "mutate");
                for webhook in &mut webhooks {
                    webhook["clientConfig"] = client_config(&Value::Null);
                }
                let metadata = json!({"name": name, "annotations": {FAILURE_POLICY: "Fail"}});
                let object = json!({"metadata": metadata, "webhooks": webhooks});
                installation.cluster.create(&resource, object, false).await.map(drop)
            }
            None => {
                let problem = Problem::input(format!("there is no {} {name}", resource.kind));
                return Err(problem.hint("install the chart, or give --webhook-url"));
            }
        };
        written.map_err(explain)?;
    }
    registrar.keep_reachable().await
}
