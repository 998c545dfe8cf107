//! What the tests of each subject share.

mod forged;
mod held;
mod removals;
mod replay;
mod writes;

use std::sync::Arc;

use serde_json::{Value, json};

use super::decision::Decision;
use super::record::{MAX_TEMPLATES, Record, annotation};
use super::request::{Intent, Write};
use super::step::{MAX_STEP_POLICIES, StepKind, StepRequest};
use crate::engine::chain::Stop;
use crate::engine::rollout::sync_state::{PolicySync, SyncState};
use crate::fuzz::engine::REVIEWER;
use crate::model::edit::Path;
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::NODE_TERMS;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, wipe_spent};
use crate::policy::{self, PolicySet};
use crate::workload::EvalContext;

/// One policy for each name, with one mutator.
fn policies(all: &[(&str, &str, Value)]) -> PolicySet {
    PolicySet::new(all.iter().map(|(name, plugin, config)| {
        let spec = json!({"mutators": [{"plugin": plugin, "config": config}]});
        let document = json!({"apiVersion": policy::API_VERSION, "kind": "SchedulingPolicy", "metadata": {"name": name}, "spec": spec});
        let outline = policy::outline(&document, &mut Vec::new()).unwrap();
        Arc::new(policy::build(outline, &mut |mutator| Some(REVIEWER.catalog.load(&mutator.plugin)), &mut Vec::new()))
    }))
}

fn class(name: &str) -> (&'static str, &'static str, Value) {
    ("class", "runtime-class", json!({"name": name, "override": true}))
}

fn tolerate(taint: &str) -> (&'static str, &'static str, Value) {
    ("tolerate", "tolerations", json!({"taints": [taint]}))
}

fn manifest(kind: &str, spec: Value) -> Value {
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": {"template": {"spec": spec}}})
}

fn spec(object: &Value) -> &Value {
    &object["spec"]["template"]["spec"]
}

fn decide<'p>(
    policies: &'p PolicySet,
    new: &Value,
    old: Option<&Value>,
    intent: Intent<'p>,
) -> Decision<'p> {
    let context = EvalContext::default();
    Write { old, manager: "user", ..Write::on_stored(policies, &context, new, intent) }
        .decide()
        .unwrap()
}

fn admit(policies: &PolicySet, new: &Value, old: Option<&Value>) -> Value {
    decide(policies, new, old, Intent::Admit).object
}

fn advance(policies: &PolicySet, name: &str, object: &Value) -> Value {
    let policy = policies.of(PolicyKind::Pod).find(|policy| policy.name == name).unwrap();
    decide(policies, object, Some(object), Intent::Advance(vec![policy])).object
}

fn sync_state(set: &PolicySet, name: &str, object: &Value) -> SyncState {
    PolicySync::of(
        set,
        set.named(name).unwrap(),
        object,
        &EvalContext::default(),
        &mut Default::default(),
    )
    .state
}

fn retiring(set: &PolicySet, name: &str) -> PolicySet {
    let retire = |policy: &Arc<policy::Policy>| Arc::new(policy::Policy::clone(policy).retired());
    PolicySet::new(
        set.all()
            .iter()
            .map(|policy| if policy.name == name { retire(policy) } else { policy.clone() }),
    )
}

fn auditing(set: &PolicySet, name: &str) -> PolicySet {
    let mut all: Vec<_> = set.of(PolicyKind::Pod).cloned().collect();
    all.iter_mut().find(|policy| policy.name == name).unwrap().spec.mode =
        policy::spec::Mode::Audit;
    PolicySet::new(all.into_iter().map(Arc::new))
}

fn with_image(mut object: Value, image: &str) -> Value {
    object["spec"]["template"]["spec"]["containers"] = json!([{"name": "app", "image": image}]);
    object
}
