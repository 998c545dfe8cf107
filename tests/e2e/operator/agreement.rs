//! The registration's CEL and the webhook's routing agree, on generated policies and requests.
//!
//! Each request is sent three times as a dry run: as it is, with a further webhook that sends podloom everything,
//! and with copies of the required webhooks that get no answer. A group of the sender's picks those two.

use fastrand::Rng;

use crate::support::cluster::{Cluster, collection_of, path_of};
use crate::support::operator::Operator;
use crate::support::*;

const CONFIGURATIONS: &str = "mutatingwebhookconfigurations";
const NAMESPACES: [&str; 3] = ["team-a", "team-b", "other"];
const KINDS: [&str; 7] =
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob", "Job", "Pod"];
const MANAGER: &str = "system:kube-controller-manager";

struct Request {
    user: &'static str,
    method: &'static str,
    path: String,
    body: Value,
}

fn pick<'a, T>(rng: &mut Rng, options: &'a [T]) -> &'a T {
    &options[rng.usize(..options.len())]
}

fn criteria(rng: &mut Rng) -> Value {
    let parts = [
        ("namespaces", &["[team-a]", "['team-*']", "[other, team-b]"][..]),
        (
            "kinds",
            &["[Deployment]", "[Pod, Job]", "[StatefulSet, CronJob]", "[ReplicaSet]", "[Rollout]"],
        ),
        (
            "selector",
            &[
                "{matchLabels: {tier: a}}",
                "{matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}",
            ],
        ),
        (
            "namespaceSelector",
            &[
                "{matchLabels: {zone: in}}",
                "{matchExpressions: [{key: zone, operator: DoesNotExist}]}",
            ],
        ),
        ("names", &["['*-1']"]),
    ];
    let mut all = json!({});
    for _ in 0..rng.usize(1..3) {
        let (key, options) = pick(rng, &parts);
        all[key] = yaml(options[rng.usize(..options.len())]);
    }
    all
}

fn random_policy(rng: &mut Rng, name: &str) -> Value {
    let mutators = format!(
        "[{{plugin: tolerations, config: {{taints: [{name}]}}}}, \
          {{plugin: guardrails, config: {{taints: [own, p, q]}}}}]"
    );
    let mut policy = policy(name, &format!("mutators: {mutators}"));
    let spec = &mut policy["spec"];
    (spec["match"], spec["strict"]) = (criteria(rng), rng.bool().into());
    spec["target"] = (*pick(rng, &["Templates", "Templates", "Pods"])).into();
    if rng.bool() {
        spec["exclude"] = criteria(rng);
    }
    policy
}

/// It runs no Pod.
fn idle(rng: &mut Rng, kind: &str, namespace: &str, name: &str, owner: Option<&Value>) -> Value {
    let mut object = workload(
        kind,
        name,
        "{nodeSelector: {pool: none}, tolerations: [{key: own, operator: Exists}]}",
    );
    let template = object.pointer_mut(template_pointer(&object.clone())).unwrap();
    template["metadata"]["labels"]["tier"] = (*pick(rng, &["a", "b"])).into();
    object["metadata"]["namespace"] = namespace.into();
    match kind {
        "Job" | "CronJob" => object["spec"]["suspend"] = true.into(),
        "Pod" | "DaemonSet" => {}
        _ => object["spec"]["replicas"] = 0.into(),
    }
    if let Some(owner) = owner {
        let (kind, metadata) = (&owner["kind"], &owner["metadata"]);
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true,
        }]);
    }
    object
}

/// In each namespace a ConfigMap, and each kind both top-level and under that ConfigMap.
fn populate(cluster: &Cluster, rng: &mut Rng) -> Vec<Value> {
    let mut stored = Vec::new();
    for (namespace, labels) in
        NAMESPACES.into_iter().zip([json!({"zone": "in"}), json!({}), json!({"zone": "out"})])
    {
        cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}));
        eventually(false, || {
            cluster.get(&format!("namespaces/{namespace}/serviceaccounts/default")).is_null()
        });
        let foreign = cluster.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner", "namespace": namespace}}));
        for kind in KINDS {
            for (number, owner) in [None, Some(&foreign)].into_iter().enumerate() {
                let name = format!("{}-{number}", kind.to_lowercase());
                stored.push(cluster.create(&idle(rng, kind, namespace, &name, owner)));
            }
        }
        let replica_sets = format!(
            "/apis/apps/v1/namespaces/{namespace}/replicasets?labelSelector=pod-template-hash"
        );
        eventually(2, || cluster.items(&replica_sets).len());
        for mut replica_set in cluster.items(&replica_sets) {
            (replica_set["apiVersion"], replica_set["kind"]) =
                ("apps/v1".into(), "ReplicaSet".into());
            stored.push(replica_set);
        }
        stored.push(foreign);
    }
    stored
}

fn random_request(rng: &mut Rng, stored: &[Value]) -> Request {
    let other = pick(rng, stored);
    let (kind, namespace) =
        (other["kind"].as_str().unwrap(), other["metadata"]["namespace"].as_str().unwrap());
    if kind != "ConfigMap" && rng.u8(..3) == 0 {
        let mut template = match rng.bool() {
            true => yaml("{spec: {tolerations: [{key: forbidden, operator: Exists}]}}"),
            false => yaml("{metadata: {annotations: {a: b}}}"),
        };
        if let Some(added) = template.pointer_mut("/spec/tolerations").and_then(Value::as_array_mut)
        {
            added.extend(pod_spec(other)["tolerations"].as_array().unwrap().clone());
        }
        let keys = template_pointer(other).rsplit('/').filter(|key| !key.is_empty());
        let changed = keys.fold(template, |inner, key| json!({key: inner}));
        let patches = [
            changed.clone(),
            changed,
            json!({"metadata": {"labels": {"a": "b"}}}),
            json!({"metadata": {"ownerReferences": null}}),
        ];
        let user = *pick(rng, &["someone", "someone", MANAGER]);
        return Request {
            user,
            method: "PATCH",
            path: path_of(other),
            body: pick(rng, &patches).clone(),
        };
    }
    // kube-controller-manager makes only what its owner's kind makes. Anyone else may claim any owner.
    let (user, made, owner) = match (kind, rng.u8(..3)) {
        ("Deployment", 0) => (MANAGER, "ReplicaSet", Some(other)),
        ("CronJob", 0) => (MANAGER, "Job", Some(other)),
        ("ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job", 0) => (MANAGER, "Pod", Some(other)),
        (_, choice) => ("someone", *pick(rng, &KINDS), Some(other).filter(|_| choice == 1)),
    };
    let name = format!("new-{}", rng.u8(..2));
    let body = idle(rng, made, namespace, &name, owner);
    Request { user, method: "POST", path: collection_of(&body), body }
}

/// The tolerations that the result has, or why it is refused.
fn send(cluster: &Cluster, request: &Request, group: &str) -> Result<Vec<String>, String> {
    let groups = ["system:masters", group].map(|group| ("impersonate-group", group));
    let headers = [&groups[..], &[("impersonate-user", request.user)]].concat();
    let target = format!("{}?dryRun=All", request.path);
    let (status, answer) = cluster.request_with(&headers, request.method, &target, &request.body);
    if status >= 300 {
        let message = answer["message"].as_str().unwrap();
        return Err(message
            .split_once("denied the request")
            .map_or(message, |(_, why)| why)
            .to_owned());
    }
    let mut keys: Vec<_> = pod_spec(&answer)["tolerations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["key"].to_string())
        .collect();
    keys.sort();
    Ok(keys)
}

/// Stores these webhooks, for the senders in one group.
fn register(cluster: &Cluster, group: &str, mut webhooks: Vec<Value>) {
    for webhook in &mut webhooks {
        let own =
            json!({"name": "group", "expression": format!("'{group}' in request.userInfo.groups")});
        let others = webhook["matchConditions"].as_array().cloned().unwrap_or_default();
        webhook["matchConditions"] = others.into_iter().chain([own]).collect();
    }
    // Configurations run in the order of their names, and a refusal by podloom would hide whether `down` was called.
    let name = format!("{}-{group}", if group == "down" { "a" } else { "z" });
    cluster.request("DELETE", &format!("{CONFIGURATIONS}/{name}"), &Value::Null);
    cluster.write(
        "POST",
        CONFIGURATIONS,
        &json!({"metadata": {"name": name}, "webhooks": webhooks}),
    );
}

#[test]
fn whatever_the_webhook_would_edit_or_refuse_must_reach_it() {
    let number =
        |name: &str, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut rng = Rng::with_seed(number("FUZZ_SEED", 0));
    let cluster = Cluster::start();
    let stored = populate(&cluster, &mut rng);
    let operator = Operator::install(&cluster, "");
    let (mut changed, mut spared) = (0, 0);
    for round in 0..6 * number("FUZZ_SCALE", 1) {
        let policies = ["p", "q"].map(|name| random_policy(&mut rng, name));
        cluster.kubectl("delete schedulingpolicies --all").run().ok();
        policies.iter().for_each(|policy| operator.enforce(policy.clone()));
        let narrow = cluster.get(&format!("{CONFIGURATIONS}/podloom-policies"))["webhooks"].take();
        let mut wide = cluster.get(&format!("{CONFIGURATIONS}/podloom"))["webhooks"][0].take();
        (wide["objectSelector"], wide["failurePolicy"]) = (json!({}), "Fail".into());
        wide["clientConfig"] = narrow[0]["clientConfig"].clone();
        wide["rules"][0]["operations"] = json!(["CREATE", "UPDATE"]);
        register(&cluster, "wide", vec![wide.clone()]);
        let mut required = narrow.as_array().unwrap().clone();
        required.retain(|webhook| webhook["failurePolicy"] == "Fail");
        // Its name shows when the API server has taken this round's configurations in.
        wide["name"] = format!("round-{round}.podloom.dev").into();
        wide["rules"] = yaml(
            "[{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]",
        );
        required.push(wide);
        for webhook in &mut required {
            let url =
                webhook["clientConfig"]["url"].as_str().unwrap().replace("/mutate", "/absent");
            webhook["clientConfig"]["url"] = url.into();
        }
        register(&cluster, "down", required);
        eventually(true, || {
            let line = "label configmap owner -n other a=b --dry-run=server --as=x --as-group=system:masters --as-group=down";
            cluster.kubectl(line).run().stderr.contains(&format!("round-{round}."))
        });

        for _ in 0..80 {
            let request = random_request(&mut rng, &stored);
            let [usual, wide, down] =
                ["usual", "wide", "down"].map(|group| send(&cluster, &request, group));
            let Request { user, method, path, body } = &request;
            let case = format!("{user} {method} {path} {body}\nunder {}", json!(policies));
            assert_eq!(usual, wide, "{case}");
            let is_changed = match &wide {
                Ok(keys) => keys.iter().any(|key| key == r#""p""# || key == r#""q""#),
                Err(why) => why.contains("policy `"),
            };
            let is_required = down.is_err_and(|why| why.contains("failed calling webhook"));
            assert!(is_required || !is_changed, "{case}");
            // No policy is about a workload's own labels.
            assert!(!is_required || *body != json!({"metadata": {"labels": {"a": "b"}}}), "{case}");
            changed += usize::from(is_changed);
            spared += usize::from(!is_required);
        }
    }
    assert!(changed > 40 && spared > 150, "{changed} were changed, and {spared} needed no podloom");
}
