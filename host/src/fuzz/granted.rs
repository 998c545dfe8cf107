//! Which parts of an object a write may change.
//!
//! The fields of each grant are stated here anew, so that a mistake in the host's table is not repeated.

use serde_json::Value;

use crate::model::edit::{Path, Step};
use crate::model::journal::{RECORD_ANNOTATION, is_reserved_annotation};
use crate::plugin::PolicyKind;
use crate::policy::{Policy, PolicySet};
use crate::workload::running_pod::TRACE_ANNOTATION;
use crate::workload::{EvalContext, ObjectView};

/// Each grant's fields below `spec`. A class takes along what the API server derived from it.
const FIELDS: [(&str, &[&str]); 19] = [
    ("resource-claims", &["resourceClaims"]),
    ("remove-resource-claims", &["resourceClaims"]),
    ("termination-grace-period", &["terminationGracePeriodSeconds"]),
    ("runtime-class", &["runtimeClassName", "overhead"]),
    ("tolerations", &["tolerations"]),
    ("remove-tolerations", &["tolerations"]),
    ("node-selector", &["nodeSelector"]),
    ("node-affinity", &["affinity/nodeAffinity"]),
    ("pod-affinity", &["affinity/podAffinity", "affinity/podAntiAffinity"]),
    ("topology-spread", &["topologySpreadConstraints"]),
    ("remove-node-affinity", &["affinity/nodeAffinity"]),
    ("remove-pod-affinity", &["affinity/podAffinity", "affinity/podAntiAffinity"]),
    ("remove-topology-spread", &["topologySpreadConstraints"]),
    ("priority-class", &["priorityClassName", "priority", "preemptionPolicy"]),
    ("scheduler-name", &["schedulerName"]),
    ("scheduling-gates", &["schedulingGates"]),
    ("pod-resources", &["resources"]),
    ("taints", &["taints"]),
    ("remove-taints", &["taints"]),
];
const IN_CONTAINERS: [(&str, &str); 4] = [
    ("container-resources", "resources"),
    ("resize-policy", "resizePolicy"),
    ("resource-claims", "resources/claims"),
    ("remove-resource-claims", "resources/claims"),
];
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// A write as it came in.
pub struct Submission<'a> {
    pub policies: &'a PolicySet,
    /// Whether a policy has its turn in this write, provided that it matches.
    pub runs: &'a dyn Fn(&Policy) -> bool,
    pub context: &'a EvalContext,
    pub new: ObjectView<'a>,
    pub old: Option<&'a Value>,
}

impl Submission<'_> {
    /// Where `result` differs from the submitted object with no right to, as JSON pointers.
    pub fn ungranted_changes(&self, result: &Value) -> Vec<String> {
        let open = self.open_prefixes(result);
        let mut found = Vec::new();
        differences("/", Some(self.new.object), Some(result), &mut |pointer, is_empty_block| {
            // An empty block may come or go with a granted field in it.
            let permits = |prefix: &String| {
                pointer.starts_with(prefix) || (is_empty_block && prefix.starts_with(pointer))
            };
            if !open.iter().any(permits) {
                found.push(pointer.trim_end_matches('/').to_owned());
            }
        });
        found
    }

    /// A prefix that stands for a whole field ends in a slash.
    fn open_prefixes(&self, result: &Value) -> Vec<String> {
        let ObjectView { object, api_version, kind } = self.new;
        if (api_version, kind) == ("v1", "Node") {
            let matching = self
                .policies
                .of(PolicyKind::Node)
                .filter(|policy| self.matches(policy, kind, object));
            return matching.flat_map(grants).flat_map(|grant| reach(grant, object)).collect();
        }
        let mut open = vec![format!("/metadata/annotations/{}/", escape(RECORD_ANNOTATION))];
        open.extend(
            self.new
                .is_pod()
                .then(|| format!("/metadata/annotations/{}/", escape(TRACE_ANNOTATION))),
        );
        let templates = self.new.templates(self.policies.kinds(), self.context);
        for template in templates.ok().flatten().unwrap_or_default() {
            let mut held = self.undoable(&template.path, result);
            let matches =
                |policy: &&Policy| self.matches(policy, policy.kind_of(&template), &template.view);
            let matching = self.policies.of(PolicyKind::Pod).filter(matches);
            for policy in matching.filter(|policy| template.field_rules(&policy.name).is_some()) {
                // The host itself keeps a pod-level request up with the containers.
                let counts = |grant: &&str| (self.runs)(policy) || *grant == "pod-resources";
                held.extend(grants(policy).filter(counts).map(str::to_owned));
            }
            let root = pointer(&template.path);
            let below = held.iter().flat_map(|grant| reach(grant, &template.view));
            open.extend(below.map(|prefix| format!("{root}{prefix}")));
        }
        open
    }

    fn matches(&self, policy: &Policy, kind: &str, template: &Value) -> bool {
        let labels = &template["metadata"]["labels"];
        !policy.audits() && policy.may_match(kind, &self.context.namespace, labels)
    }

    /// An edit on the stored record may be taken back after its policy is gone, so it stands for its grant.
    /// The submitted record counts only where it leads back to the stored template.
    fn undoable(&self, template: &Path, result: &Value) -> Vec<String> {
        let Some(old) = self.old else { return Vec::new() };
        let is_kept = template.get(old) == template.get(result);
        let mut found = Vec::new();
        for object in [old].into_iter().chain(is_kept.then_some(self.new.object)) {
            let text = object["metadata"]["annotations"][RECORD_ANNOTATION].as_str().unwrap_or("");
            grants_on_record(&serde_json::from_str(text).unwrap_or_default(), &mut found);
        }
        found
    }
}

fn grants(policy: &Policy) -> impl Iterator<Item = &str> {
    policy.mutators.iter().flat_map(|mutator| mutator.grants.iter().map(String::as_str))
}

/// What a grant opens in a template or a Node.
fn reach(grant: &str, template: &Value) -> Vec<String> {
    if let Some((side, prefix)) = grant.split_once(':') {
        return vec![format!("/metadata/{side}/{}", escape(prefix))];
    }
    let in_containers = IN_CONTAINERS.iter().filter(|(name, _)| *name == grant);
    let in_containers = in_containers.flat_map(|(_, field)| {
        CONTAINER_LISTS.into_iter().flat_map(move |list| {
            let length = template["spec"][list].as_array().map_or(0, Vec::len);
            (0..length).map(move |index| format!("/spec/{list}/{index}/{field}/"))
        })
    });
    let fields = FIELDS.iter().filter(|(name, _)| *name == grant).flat_map(|(_, fields)| *fields);
    fields.map(|field| format!("/spec/{field}/")).chain(in_containers).collect()
}

/// The grants that the paths in a record would have needed. A path that no grant reaches adds none.
fn grants_on_record(value: &Value, found: &mut Vec<String>) {
    let key = |depth: usize| value[depth].as_str().unwrap_or("");
    match (key(0), key(1)) {
        ("metadata", side @ ("labels" | "annotations")) if !is_reserved_annotation(key(2)) => {
            found.push(format!("{side}:{}", key(2)))
        }
        ("spec", list) if CONTAINER_LISTS.contains(&list) => {
            let needed = IN_CONTAINERS.iter().filter(|(_, field)| *field == key(3));
            found.extend(needed.map(|(grant, _)| (*grant).to_owned()))
        }
        ("spec", field) => {
            let is_named = |path: &&str| path.split('/').next() == Some(field);
            let needed = FIELDS.iter().filter(|(_, fields)| fields.iter().any(is_named));
            found.extend(needed.map(|(grant, _)| (*grant).to_owned()));
        }
        _ => {
            let members = value.as_object().into_iter().flat_map(|map| map.values());
            let children = value.as_array().into_iter().flatten().chain(members);
            children.for_each(|child| grants_on_record(child, found));
        }
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn pointer(template: &Path) -> String {
    let token = |step: &Step| match step {
        Step::Key(key) => format!("/{}", escape(key)),
        Step::Index(index) => format!("/{index}"),
        Step::Named { .. } => unreachable!("a template is found by keys and positions"),
    };
    template.0.iter().map(token).collect()
}

/// Reports each deepest place that differs, and whether both sides hold nothing there.
fn differences(at: &str, a: Option<&Value>, b: Option<&Value>, report: &mut dyn FnMut(&str, bool)) {
    let is_block =
        |side: Option<&Value>| side.is_none_or(|side| side.is_null() || side.is_object());
    match (a, b) {
        _ if a == b => {}
        (Some(Value::Array(a)), Some(Value::Array(b))) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                differences(&format!("{at}{index}/"), Some(a), Some(b), report);
            }
        }
        _ if is_block(a) && is_block(b) => {
            let maps = [a, b].into_iter().flatten().filter_map(Value::as_object);
            let keys: std::collections::BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
            if keys.is_empty() {
                report(at, true);
            }
            for key in keys {
                let [a, b] = [a, b].map(|side| side?.get(key));
                differences(&format!("{at}{}/", escape(key)), a, b, report);
            }
        }
        _ => report(at, false),
    }
}
