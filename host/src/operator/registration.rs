//! The webhook configurations.
//!
//! The chart makes them, and podloom writes only their `clientConfig`, so it never fights Helm or a cloud
//! provider over rules and selectors. With `--webhook-url` and no chart, it makes them once itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{ApiResource, Patch};
use serde_json::{Value, json};

use super::args::ServeArgs;
use super::installation::Installation;
use crate::cluster::{self, ApiError, FIELD_MANAGER, resources};
use crate::plugin::PolicyKind;
use crate::policy;
use crate::support::error::{Problem, Result};
use crate::workload::{ObjectView, kinds};

const PEM_END: &str = "-----END CERTIFICATE-----";
/// Beside the newest; more are left over only from renewals that were cut short.
const MAX_OLD_CERTIFICATES: usize = 3;

fn webhook(name: &str, failure_policy: &str, rules: Value) -> Value {
    json!({
        "name": format!("{name}.{}", policy::GROUP),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": failure_policy,
        "timeoutSeconds": 10,
        "rules": rules,
    })
}

fn rule(group: &str, version: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": [version],
        "resources": resources,
        "operations": operations,
    })
}

/// The webhooks as the chart has them by default.
fn defaults(installation: &Installation, mutating: bool) -> Vec<Value> {
    const WRITES: &[&str] = &["CREATE", "UPDATE"];
    if !mutating {
        let plurals = PolicyKind::ALL.map(PolicyKind::plural);
        return vec![webhook(
            "policies",
            "Ignore",
            json!([rule(policy::GROUP, policy::VERSION, &plurals, WRITES)]),
        )];
    }
    let templates = ["", "apps", "batch"].map(|group| {
        let in_group =
            kinds::BUILT_IN.iter().filter(|kind| kind.group == group && kind.kind != "Pod");
        rule(group, "v1", &in_group.map(|kind| kind.plural).collect::<Vec<_>>(), WRITES)
    });
    let rules = [rule("", "v1", &["pods"], &["CREATE"])].into_iter().chain(templates);
    let mut workloads = webhook("workloads", "Fail", rules.collect());
    let outside = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": installation.excluded});
    workloads["namespaceSelector"] = json!({"matchExpressions": [outside]});
    workloads["reinvocationPolicy"] = "IfNeeded".into();
    let mut nodes = webhook("nodes", "Ignore", json!([rule("", "v1", &["nodes"], &["CREATE"])]));
    nodes["timeoutSeconds"] = 3.into();
    vec![workloads, nodes]
}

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
    installation: &Installation,
    certificate: &str,
    keep_others: bool,
) -> Result<()> {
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
            Some(found) => update(installation, &resource, &found, client_config).await,
            None if url.is_some() => {
                let mut webhooks = defaults(installation, route == "mutate");
                for webhook in &mut webhooks {
                    webhook["clientConfig"] = client_config(&Value::Null);
                }
                let object = json!({
                    "apiVersion": resource.api_version,
                    "kind": resource.kind,
                    "metadata": {"name": name},
                    "webhooks": webhooks,
                });
                installation.cluster.create(&resource, object, false).await.map(drop)
            }
            None => {
                let problem = Problem::input(format!("there is no {} {name}", resource.kind));
                return Err(problem.hint("install the chart, or give --webhook-url"));
            }
        };
        written.map_err(explain)?;
    }
    Ok(())
}

async fn update(
    installation: &Installation,
    resource: &ApiResource,
    found: &Value,
    client_config: impl Fn(&Value) -> Value,
) -> Result<(), ApiError> {
    let mut wanted = found.clone();
    for webhook in wanted.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        webhook["clientConfig"] = client_config(&webhook["clientConfig"]);
    }
    if wanted == *found {
        return Ok(());
    }
    let api = installation.cluster.api(resource, None);
    let name = ObjectView::of(found).name();
    let patch = Patch::<()>::Json(cluster::guarded_patch(found, &wanted));
    cluster::call(api.patch(name, &cluster::manager(FIELD_MANAGER), &patch)).await.map(drop)
}
