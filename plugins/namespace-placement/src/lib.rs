use podloom_sdk::prelude::*;
use podloom_sdk::{Labels, Namespace, Toleration};

const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
const ALLOWED_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";

/// Keys that Kubernetes itself tolerates on a Pod before any webhook sees it.
const LIFECYCLE_KEYS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// Cluster defaults, each for namespaces that lack the matching annotation.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NamespacePlacement {
    /// In place of scheduler.alpha.kubernetes.io/node-selector.
    node_selector: Labels,
    /// In place of scheduler.alpha.kubernetes.io/defaultTolerations.
    default_tolerations: Vec<Toleration>,
    /// In place of scheduler.alpha.kubernetes.io/tolerationsWhitelist. Empty allows all.
    allowed_tolerations: Vec<Toleration>,
    /// Also give DaemonSets the node selector.
    daemon_sets: bool,
    /// Replace a conflicting selector instead of denying the workload.
    r#override: bool,
}

fn parse_selector(text: &str) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for part in text.split(',').filter(|_| !text.trim().is_empty()) {
        let (key, value) =
            part.split_once('=').ok_or(format!("`{}` is not key=value", part.trim()))?;
        let (key, value) = (key.trim(), value.trim());
        names::label(key, value)?;
        if labels.insert(key.into(), value.into()).is_some_and(|earlier| earlier != value) {
            return Err(format!("`{key}` has two values"));
        }
    }
    Ok(labels)
}

fn parse_tolerations(text: &str) -> Result<Vec<Toleration>, String> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let list: Vec<Toleration> = serde_json::from_str(text)
        .map_err(|error| format!("not a JSON list of tolerations: {error}"))?;
    list.iter().try_for_each(Toleration::check).map(|()| list)
}

/// A namespace's own value, or else the cluster default, with where it came from.
fn setting<T: Clone>(
    namespace: &Namespace,
    key: &str,
    parse: fn(&str) -> Result<T, String>,
    default: &T,
) -> Result<(T, String), Refusal> {
    let Some(text) = namespace.annotations.get(key) else {
        return Ok((default.clone(), "the cluster default".into()));
    };
    let source = format!("the annotation {key} of namespace `{}`", namespace.name);
    match parse(text) {
        Ok(value) => Ok((value, source)),
        Err(cause) => Err(Refusal::Denied(format!("{source} is malformed: {cause}"))),
    }
}

/// Whether Kubernetes added this toleration, rather than the Pod's author.
fn is_built_in(toleration: &Toleration, kind: &str) -> bool {
    let timed =
        toleration.toleration_seconds.is_some() && LIFECYCLE_KEYS.contains(&&*toleration.key);
    timed || (kind == "DaemonSet" && toleration.key.starts_with("node.kubernetes.io/"))
}

impl NamespacePlacement {
    fn select(&self, pod: &mut Pod, namespace: &Namespace) -> Verdict {
        let (labels, source) =
            setting(namespace, NODE_SELECTOR, parse_selector, &self.node_selector)?;
        if pod.workload().kind == "DaemonSet" && !self.daemon_sets {
            return Ok(());
        }
        let selector = pod.node_selector();
        for (key, value) in &labels {
            if let Some(existing) = selector.get(key)
                && existing != value
                && !self.r#override
            {
                let message = format!(
                    "the pod selects {key}={existing}, but {source} requires {key}={value}"
                );
                return Err(Refusal::Denied(message));
            }
            pod.set_node_selector(key, Some(value), IfSet::Replace, &source);
        }
        Ok(())
    }

    fn tolerate(&self, pod: &mut Pod, namespace: &Namespace) -> Verdict {
        let (defaults, source) =
            setting(namespace, DEFAULT_TOLERATIONS, parse_tolerations, &self.default_tolerations)?;
        for toleration in &defaults {
            pod.add_toleration(toleration, &source);
        }
        let (allowed, source) =
            setting(namespace, ALLOWED_TOLERATIONS, parse_tolerations, &self.allowed_tolerations)?;
        let workload = pod.workload();
        for existing in pod.tolerations().iter().filter(|_| !allowed.is_empty()) {
            let built_in = workload.is_pod && is_built_in(existing, &workload.kind);
            if !built_in && !allowed.iter().any(|toleration| toleration.covers(existing)) {
                let text = serde_json::to_string(existing).unwrap_or_default();
                return Err(Refusal::Denied(format!(
                    "{source} does not allow the toleration {text}"
                )));
            }
        }
        Ok(())
    }
}

impl Mutator for NamespacePlacement {
    const GRANTS: &[&str] = &["node-selector", "tolerations"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (key, value) in &self.node_selector {
            names::label(key, value).at_key(format_args!("nodeSelector.{key}"))?;
        }
        let allowed = &self.allowed_tolerations;
        for (index, toleration) in allowed.iter().enumerate() {
            toleration.check().at_key(format_args!("allowedTolerations[{index}]"))?;
        }
        for (index, toleration) in self.default_tolerations.iter().enumerate() {
            let key = format!("defaultTolerations[{index}]");
            toleration.check().at_key(&key)?;
            if !allowed.is_empty() && !allowed.iter().any(|entry| entry.covers(toleration)) {
                return Err(InvalidSetting::new(key, "`allowedTolerations` does not allow it"));
            }
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let namespace = pod.namespace();
        if !namespace.known {
            pod.warn(&format!(
                "namespace `{}` is not in the input or --context, \
                 so only the cluster defaults apply",
                namespace.name
            ));
        }
        self.select(pod, &namespace)?;
        self.tolerate(pod, &namespace)
    }
}

podloom_sdk::export!(NamespacePlacement);
