//! The review handler, and the record annotation.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::engine::{DEPLOYMENT, REVIEWER};
use super::granted::Submission;
use super::oracle::{Reach, tells_of_a_trap};
use crate::engine::write::{Decision, Intent, Write, condensed};
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::types::Namespace;
use crate::operator::webhook::answer::{ReviewKind, answer};
use crate::policy::Policy;
use crate::policy::spec::Target;
use crate::workload::ownership::{OwnerChain, is_controller_manager};
use crate::workload::{EvalContext, ObjectView};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fn context_in(namespace: &str) -> EvalContext {
    let namespace = Arc::new(Namespace { name: namespace.to_owned(), ..Default::default() });
    EvalContext { namespace, ..Default::default() }
}

/// Applies a patch, and tells what it changes beyond the grants of the policies that run on the request.
pub(super) fn ungranted_changes(request: &Value, patch: &json_patch::Patch) -> Vec<String> {
    let text = |pointer: &str| request.pointer(pointer).and_then(Value::as_str).unwrap_or("");
    let api_version = match text("/kind/group") {
        "" => text("/kind/version").to_owned(),
        group => format!("{group}/{}", text("/kind/version")),
    };
    let object = &request["object"];
    let new = ObjectView { object, api_version: &api_version, kind: text("/kind/kind") };
    let inherits =
        is_controller_manager(text("/userInfo/username")) && OwnerChain::stated(object).inherits;
    let runs = |policy: &Policy| match policy.spec.target {
        Target::Templates => !(new.is_pod() && inherits),
        Target::Pods => new.is_pod(),
    };
    let mut patched = object.clone();
    json_patch::patch(&mut patched, patch).unwrap();
    let submission = Submission {
        policies: &REVIEWER.policies.get().unwrap().serving,
        runs: &runs,
        context: &context_in(text("/namespace")),
        new,
        old: (text("/operation") == "UPDATE").then_some(&request["oldObject"]),
    };
    submission.ungranted_changes(&patched)
}

/// An answer is for its request, and its patch applies and changes only what grants reach.
pub fn review(input: &[u8]) -> Reach {
    let answered = RUNTIME.block_on(answer(
        &REVIEWER,
        ReviewKind::Mutate,
        input.to_vec(),
        std::time::Instant::now(),
    ));
    let (Ok(answer), Ok(sent)) = (answered, serde_json::from_slice::<Value>(input)) else {
        return Reach::Refused;
    };
    // serde also reads a struct from a list, which has no keys to look the request or its kind up by.
    let Some(request) = sent.get("request").filter(|request| request["kind"].is_object()) else {
        return Reach::Refused;
    };
    let response = &serde_json::from_slice::<Value>(&answer.body).unwrap()["response"];
    assert_eq!(response["uid"], request["uid"]);
    assert!(!tells_of_a_trap(&response["status"].to_string(), input), "{response}");
    let Some(patch) = response["patch"].as_str() else { return Reach::Refused };
    let patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
    assert_eq!(ungranted_changes(request, &patch), [""; 0], "{patch}");
    Reach::Checked
}

/// Whatever a stored or an incoming record says, a write changes only what grants reach, and a changed
/// template does not get past a policy.
pub fn record(input: &[u8]) -> Reach {
    let Ok(text) = std::str::from_utf8(input) else { return Reach::Refused };
    let policies = &REVIEWER.policies.get().unwrap().serving;
    let context = &context_in("default");
    let place = policies.named("place").unwrap();
    let decide = |new: &Value, old: Option<&Value>, advances: bool| -> Option<Decision> {
        let intent = if advances { Intent::Advance(vec![place]) } else { Intent::Admit };
        let write =
            Write { old, manager: "user", ..Write::on_stored(policies, context, new, intent) };
        let decision = write.decide().ok().filter(|decision| decision.stop().is_none())?;
        // In a step, the later policies may follow from the advanced one.
        let runs = &|policy: &Policy| policy.spec.target == Target::Templates;
        let submission = Submission { policies, runs, context, new: ObjectView::of(new), old };
        assert_eq!(submission.ungranted_changes(&decision.object), [""; 0]);
        Some(decision)
    };
    let mut forged = decide(&DEPLOYMENT, None, false).unwrap().object;
    forged["metadata"]["annotations"][RECORD_ANNOTATION] = text.into();
    let mut escape = forged.clone();
    escape["spec"]["template"]["spec"]["hostname"] = "changed".into();
    escape["spec"]["template"]["spec"]["runtimeClassName"] = "runc".into();
    for old in [None, Some(&forged)] {
        if let Some(Decision { object, .. }) = decide(&escape, old, false) {
            assert_eq!(object["spec"]["template"]["spec"]["runtimeClassName"], "gvisor");
        }
    }
    let cached = condensed(forged.clone());
    decide(&cached, Some(&cached), true);
    match decide(&forged, Some(&forged), true) {
        Some(decision) if decision.warnings.is_empty() => Reach::Checked,
        _ => Reach::Refused,
    }
}
