//! Makes the narrow webhooks from the chart's pattern.

use serde_json::{Value, json};

use super::cel::{FALSE, all, any, not};
use super::conditions::{Reviewed, is_step, touches_record};
use super::coverage::Coverage;
use crate::model::types::Requirement;
use crate::policy::GROUP;

/// On the chart's configuration: what the narrow webhooks do while podloom is down. The pattern itself says
/// Ignore, so that a podloom which has never started blocks nothing.
pub const FAILURE_POLICY: &str = "podloom.dev/failure-policy";
const PATTERN_NAME: &str = "workloads.podloom.dev";
/// No object both has and lacks this label. A selector costs the API server far less than a condition.
const OFF_LABEL: &str = "podloom.dev/switched-off";
/// Seconds for what can do without podloom, everywhere and under a namespace selector. A write may wait for
/// one webhook of each selector in turn, and must still end within the API server's own 30 s.
const OPTIONAL_TIMEOUTS: [u64; 2] = [3, 1];

/// The chart's webhook for workloads.
pub struct WebhookPattern {
    pub webhook: Value,
    failure_policy: Value,
    pub is_off: bool,
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    let all: Vec<_> = items(list).into_iter().chain(more).collect();
    if !all.is_empty() {
        *list = all.into();
    }
}

/// The configuration with its pattern matching nothing, or matching again.
pub fn switched(configuration: &Value, off: bool) -> Value {
    let mut switched = configuration.clone();
    let webhooks = switched["webhooks"].as_array_mut().into_iter().flatten();
    for webhook in webhooks.filter(|webhook| webhook["name"] == PATTERN_NAME) {
        let mut rules = items(&webhook["objectSelector"]["matchExpressions"]);
        rules.retain(|rule| rule["key"] != OFF_LABEL);
        let contradiction = ["Exists", "DoesNotExist"]
            .map(|operator| json!({"key": OFF_LABEL, "operator": operator}));
        rules.extend(contradiction.into_iter().filter(|_| off));
        if !rules.is_empty() {
            webhook["objectSelector"]["matchExpressions"] = rules.into();
        } else if let Some(selector) = webhook["objectSelector"].as_object_mut() {
            selector.shift_remove("matchExpressions");
        }
    }
    switched
}

impl WebhookPattern {
    pub fn of(configuration: &Value) -> Option<Self> {
        let on = switched(configuration, false);
        let webhook = items(&on["webhooks"]).into_iter().find(|one| one["name"] == PATTERN_NAME)?;
        let stated = configuration["metadata"]["annotations"].get(FAILURE_POLICY);
        let failure_policy = stated.unwrap_or(&webhook["failurePolicy"]).clone();
        Some(Self { webhook, failure_policy, is_off: on != *configuration })
    }

    /// For each namespace selector, up to five: for workloads and for Pods, one that must be called and one
    /// that may fail, and one for the updates of Pods. Those that may fail come first, and leave out what the
    /// others take. `controllers` are kube-controller-manager's usernames.
    pub fn narrowed(&self, coverage: &Coverage, controllers: &[String]) -> Vec<Value> {
        let mut selectors = vec![&[][..]];
        for scope in &coverage.scopes {
            if !selectors.contains(&&scope.namespace_labels[..]) {
                selectors.push(&scope.namespace_labels);
            }
        }
        let with = |selector: &[Requirement]| -> Vec<_> {
            coverage.scopes.iter().filter(|scope| scope.namespace_labels == selector).collect()
        };
        let (mut optional, mut required) = (Vec::new(), Vec::new());
        for reviewed in [Reviewed::Workloads, Reviewed::Pods, Reviewed::PodUpdates] {
            let name = reviewed.name();
            let (steps, records) = match reviewed {
                Reviewed::Workloads => (is_step(), touches_record()),
                _ => (FALSE.to_owned(), FALSE.to_owned()),
            };
            let everywhere = any([steps.clone(), reviewed.required(&with(&[]))]);
            for (index, selector) in selectors.iter().enumerate() {
                let (must, may) =
                    (reviewed.required(&with(selector)), reviewed.optional(&with(selector)));
                let (must, may, name) = match index {
                    0 => (everywhere.clone(), any([may, records.clone()]), name.to_owned()),
                    _ => (all([must, not(&steps)]), may, format!("{name}-{index}")),
                };
                let may = all([may, not(&must), not(&everywhere)]);
                let make = |condition: String, name: String| {
                    let expression = (condition != FALSE)
                        .then(|| reviewed.expression(condition, &coverage.foreign, controllers))?;
                    self.webhook_for(reviewed, selector, expression, name)
                };
                required.extend(make(must, name.clone()));
                optional.extend(make(may, format!("optional-{name}")).map(|mut webhook| {
                    let longest = OPTIONAL_TIMEOUTS[index.min(1)];
                    webhook["failurePolicy"] = "Ignore".into();
                    webhook["timeoutSeconds"] =
                        webhook["timeoutSeconds"].as_u64().map(|own| own.min(longest)).into();
                    webhook
                }));
            }
        }
        let nodes = coverage.nodes.then(|| self.webhook_for_nodes());
        optional.into_iter().chain(required).chain(nodes).collect()
    }

    /// A node must be able to register while podloom is down. The controller catches up.
    fn webhook_for_nodes(&self) -> Value {
        json!({
            "name": format!("nodes.{GROUP}"),
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.webhook["clientConfig"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": OPTIONAL_TIMEOUTS[0],
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"],
                "operations": ["CREATE"], "scope": "*",
            }],
        })
    }

    fn webhook_for(
        &self,
        reviewed: Reviewed,
        selector: &[Requirement],
        expression: String,
        name: String,
    ) -> Option<Value> {
        let narrow_rule = |mut rule: Value| {
            let mut resources = items(&rule["resources"]);
            resources.retain(|resource| (resource == "pods") == (reviewed != Reviewed::Workloads));
            rule["resources"] = Some(resources).filter(|kept| !kept.is_empty())?.into();
            if reviewed == Reviewed::PodUpdates {
                rule["resources"] = json!(["pods", "pods/resize"]);
                rule["operations"] = json!(["UPDATE"]);
            }
            Some(rule)
        };
        let rules: Vec<_> =
            items(&self.webhook["rules"]).into_iter().filter_map(narrow_rule).collect();
        let mut webhook = self.webhook.clone();
        webhook["rules"] = Some(rules).filter(|rules| !rules.is_empty())?.into();
        webhook["name"] = format!("{name}.{GROUP}").into();
        webhook["failurePolicy"] = self.failure_policy.clone();
        // Admitting another operator's workload changes the registration.
        webhook["sideEffects"] = "NoneOnDryRun".into();
        append(
            &mut webhook["namespaceSelector"]["matchExpressions"],
            selector.iter().map(|rule| json!(rule)),
        );
        append(
            &mut webhook["matchConditions"],
            [json!({"name": "podloom.dev/policies", "expression": expression})],
        );
        Some(webhook)
    }
}

/// Whether the stored webhooks are the wanted ones. A cloud provider may add to their namespace selectors,
/// and taking that out again would start a fight.
pub fn are_stored(wanted: &[Value], stored: &Value) -> bool {
    let is_same = |(wanted, stored): (&Value, &Value)| {
        let mut fields = wanted.as_object().into_iter().flatten();
        let rules = |webhook: &Value| items(&webhook["namespaceSelector"]["matchExpressions"]);
        let is_rule = |a: &Value, b: &Value| {
            a["key"] == b["key"]
                && a["operator"] == b["operator"]
                && items(&a["values"]) == items(&b["values"])
        };
        fields.all(|(key, value)| key == "namespaceSelector" || stored[key] == *value)
            && rules(wanted)
                .iter()
                .all(|rule| rules(stored).iter().any(|other| is_rule(rule, other)))
    };
    let stored = items(stored);
    wanted.len() == stored.len() && wanted.iter().zip(&stored).all(is_same)
}
