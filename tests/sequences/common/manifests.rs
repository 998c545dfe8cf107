//! The objects that owners and operators write.

use serde_json::{Value, json};

use super::events::{Edit, Image, Kind, Policy, PolicySetup, SOAK, TIMEOUT, WorkloadSetup};

/// The toleration that an owner may ask for, and that the guardrails forbid.
pub const FORBIDDEN: &str = "restricted";
/// The pool that an owner may ask for. It alone has no taint.
pub const GENERAL: &str = "general";
pub const OWN_TOLERATION: &str = "own";
pub const LOOKUP: &str = "settings";

/// What an owner chooses in one deploy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Build {
    pub number: u32,
    pub image: Image,
    pub has_forbidden: bool,
}

impl Build {
    pub fn image_name(&self) -> String {
        format!("app:{:?}-{}", self.image, self.number)
    }
}

pub fn own_limit(setup: &WorkloadSetup) -> Option<&'static str> {
    setup.has_limit.then_some("1Gi")
}

pub fn workload_name(workload: usize) -> String {
    format!("w{workload}")
}

/// The workload that an object of this name is, or belongs to.
pub fn workload_named(name: &str) -> Option<usize> {
    name.strip_prefix('w')?.split('-').next()?.parse().ok()
}

pub fn policy_name(namespace: &str, policy: Policy) -> String {
    format!("{namespace}-{policy:?}").to_lowercase()
}

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Deployment => "Deployment",
        Kind::StatefulSet | Kind::Operated => "StatefulSet",
        Kind::CronJob => "CronJob",
    }
}

pub fn template_pointer(object: &Value) -> &'static str {
    match object["kind"] == "CronJob" {
        true => "/spec/jobTemplate/spec/template",
        false => "/spec/template",
    }
}

pub fn template_of(object: &Value) -> &Value {
    match object["kind"] == "CronJob" {
        true => &object["spec"]["jobTemplate"]["spec"]["template"],
        false => &object["spec"]["template"],
    }
}

fn template(namespace: &str, name: &str, setup: &WorkloadSetup, build: Build) -> Value {
    let mut container = json!({"name": "app", "image": build.image_name()});
    if let Some(limit) = own_limit(setup) {
        container["resources"] =
            json!({"limits": {"memory": limit}, "requests": {"memory": "16Mi"}});
    }
    // Each sequence has nodes of its own, so that many can share one cluster.
    let mut spec = json!({"containers": [container], "nodeSelector": {"site": namespace}});
    if setup.has_pool {
        spec["nodeSelector"]["pool"] = GENERAL.into();
    }
    if setup.has_tolerations {
        let keys = [OWN_TOLERATION].into_iter().chain(build.has_forbidden.then_some(FORBIDDEN));
        spec["tolerations"] = keys.map(|key| json!({"key": key, "operator": "Exists"})).collect();
    }
    if setup.kind == Kind::CronJob {
        spec["restartPolicy"] = "Never".into();
    }
    let appetite = if setup.is_hungry { "large" } else { "small" };
    json!({"metadata": {"labels": {"app": name, "appetite": appetite}}, "spec": spec})
}

pub fn workload(
    namespace: &str,
    number: usize,
    setup: &WorkloadSetup,
    build: Build,
    replicas: u8,
) -> Value {
    let name = workload_name(number);
    let template = template(namespace, &name, setup, build);
    let (version, spec) = match setup.kind {
        // Only `Event::RunJob` starts a Job.
        Kind::CronJob => {
            let job = json!({"spec": {"backoffLimit": 0, "template": template}});
            ("batch/v1", json!({"schedule": "0 0 29 2 *", "jobTemplate": job}))
        }
        _ => {
            let selector = json!({"matchLabels": {"app": name}});
            ("apps/v1", json!({"replicas": replicas, "selector": selector, "template": template}))
        }
    };
    let mut metadata = json!({"name": name, "namespace": namespace});
    if setup.kind == Kind::Operated {
        metadata["ownerReferences"] = json!([{
            "apiVersion": "example.com/v1", "kind": "Database", "name": name, "controller": true,
            "uid": "00000000-0000-4000-8000-000000000000",
        }]);
    }
    json!({"apiVersion": version, "kind": kind_name(setup.kind), "metadata": metadata, "spec": spec})
}

/// What may change about a policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub edit: Edit,
    pub is_paced: bool,
    pub is_paused: bool,
    pub excluded: Vec<usize>,
    pub is_touched: bool,
}

fn mutators(setup: &PolicySetup, edit: Edit) -> Value {
    let text = edit.text();
    match edit.policy() {
        Policy::Memory if setup.looks_up => json!([{
            "plugin": "container-resources", "config": {"override": setup.overrides},
            "computed": {"limits": {"memory": "lookups.settings.data.limit"}},
        }]),
        Policy::Memory => json!([{
            "plugin": "container-resources",
            "config": {"limits": {"memory": text}, "override": setup.overrides},
        }]),
        Policy::Pool => json!([
            {"plugin": "node-selector", "config": {"labels": {"pool": text}, "override": true}},
            {"plugin": "tolerations", "config": {"taints": [text]}},
        ]),
        Policy::Guard => {
            let allowed = [OWN_TOLERATION, "batch", "flaky", "spare"];
            json!([{"plugin": "guardrails", "config": {"action": text, "taints": allowed}}])
        }
    }
}

pub fn policy_spec(namespace: &str, setup: &PolicySetup, settings: &Settings) -> Value {
    let existing = match (settings.is_paced, setup.targets_pods) {
        (false, _) => "Never",
        (true, false) => "Paced",
        (true, true) => "Evict",
    };
    let mut rollout = json!({
        "existing": existing,
        "soakSeconds": SOAK / 1000,
        "timeoutSeconds": TIMEOUT / 1000,
        "maxInFlight": 1 + u8::from(settings.is_touched),
    });
    let mut spec = json!({
        "order": if setup.runs_first { 10 } else { 100 } + settings.edit.policy() as u8,
        "match": {"namespaces": [namespace]},
        "mutators": mutators(setup, settings.edit),
    });
    let set_if = |is_wanted: bool, holder: &mut Value, key: &str, value: Value| {
        if is_wanted {
            holder[key] = value;
        }
    };
    set_if(settings.is_paused, &mut rollout, "paused", true.into());
    set_if(
        setup.canary.is_some() && settings.is_paced,
        &mut rollout,
        "canary",
        setup.canary.into(),
    );
    set_if(setup.keeps_failed, &mut rollout, "onFailure", "Keep".into());
    set_if(setup.allows_downtime, &mut rollout, "downtime", "Allow".into());
    set_if(setup.targets_pods, &mut spec, "target", "Pods".into());
    set_if(setup.says_strict, &mut spec, "strict", true.into());
    let lookup = json!({"kind": "ConfigMap", "namespace": namespace, "name": LOOKUP});
    set_if(setup.looks_up, &mut spec, "lookups", json!({LOOKUP: lookup}));
    let names: Vec<_> = settings.excluded.iter().copied().map(workload_name).collect();
    set_if(!names.is_empty(), &mut spec, "exclude", json!({"names": names}));
    spec["rollout"] = rollout;
    spec
}

pub fn policy(name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name});
    json!({"apiVersion": "podloom.dev/v1alpha1", "kind": "SchedulingPolicy", "metadata": metadata, "spec": spec})
}

pub fn lookup(namespace: &str, edit: Edit) -> Value {
    let metadata = json!({"name": LOOKUP, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"limit": edit.text()}})
}

pub fn node(namespace: &str, pool: &str) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "500"});
    let taints = (pool != GENERAL).then(|| json!({"key": pool, "effect": "NoSchedule"}));
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": format!("{namespace}-{pool}"), "labels": {"site": namespace, "pool": pool}},
        "spec": {"taints": Vec::from_iter(taints)},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// The nodes that a sequence starts with.
pub fn nodes(namespace: &str) -> [Value; 4] {
    [GENERAL, "batch", "flaky", "gpu"].map(|pool| node(namespace, pool))
}
