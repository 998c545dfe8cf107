//! The review handler, and the record annotation.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::engine::{DEPLOYMENT, REVIEWER};
use super::oracle::{Reach, tells_of_a_trap};
use crate::engine::undo::{Decision, Intent, Write, condensed};
use crate::model::journal::RECORD_ANNOTATION;
use crate::model::pod::view::EDITABLE;
use crate::operator::webhook::answer::{ReviewKind, answer};
use crate::plugin::PolicyKind;
use crate::workload::EvalContext;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// What no grant reaches, without the blocks that are empty apart from what one does.
fn out_of_reach(value: &Value) -> Value {
    let is_granted =
        |key: &str| EDITABLE.contains(&key) || ["labels", "annotations", "taints"].contains(&key);
    match value {
        Value::Array(items) => items.iter().map(out_of_reach).collect(),
        Value::Object(map) => {
            let rest = map.iter().filter(|(key, _)| !is_granted(key));
            let rest = rest.map(|(key, item)| (key.clone(), out_of_reach(item)));
            let rest: serde_json::Map<_, _> = rest.filter(|(_, item)| !item.is_null()).collect();
            if rest.is_empty() { Value::Null } else { rest.into() }
        }
        scalar => scalar.clone(),
    }
}

/// An answer is for its request, and its patch applies and changes only what grants reach.
pub fn review(input: &[u8]) -> Reach {
    let answered = RUNTIME.block_on(answer(&REVIEWER, ReviewKind::Mutate, input.to_vec()));
    let (Ok(answer), Ok(sent)) = (answered, serde_json::from_slice::<Value>(input)) else {
        return Reach::Refused;
    };
    // serde also reads a struct from a list, which has no keys to look the request up by.
    let Some(request) = sent.get("request") else { return Reach::Refused };
    let response = &serde_json::from_slice::<Value>(&answer.body).unwrap()["response"];
    assert_eq!(response["uid"], request["uid"]);
    assert!(!tells_of_a_trap(&response["status"].to_string(), input), "{response}");
    let Some(patch) = response["patch"].as_str() else { return Reach::Refused };
    let patch: json_patch::Patch =
        serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
    let mut patched = request["object"].clone();
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(out_of_reach(&patched), out_of_reach(&request["object"]), "{patch}");
    Reach::Checked
}

/// Whatever a stored or an incoming record says, a write changes only what grants reach, and a changed
/// template does not get past a policy.
pub fn record(input: &[u8]) -> Reach {
    let Ok(text) = std::str::from_utf8(input) else { return Reach::Refused };
    let policies = REVIEWER.policies.get().unwrap().serving.clone();
    let context = EvalContext::default();
    let decide = |new: &Value, old: Option<&Value>, intent| -> Option<Decision> {
        let write =
            Write { old, manager: "user", ..Write::on_stored(&policies, &context, new, intent) };
        let decision = write.decide().ok().filter(|decision| decision.stop().is_none())?;
        assert_eq!(out_of_reach(&decision.object), out_of_reach(new));
        Some(decision)
    };
    let mut forged = decide(&DEPLOYMENT, None, Intent::Admit).unwrap().object;
    forged["metadata"]["annotations"][RECORD_ANNOTATION] = text.into();
    let mut escape = forged.clone();
    escape["spec"]["template"]["spec"]["hostname"] = "changed".into();
    escape["spec"]["template"]["spec"]["runtimeClassName"] = "runc".into();
    for old in [None, Some(&forged)] {
        if let Some(Decision { object, .. }) = decide(&escape, old, Intent::Admit) {
            assert_eq!(object["spec"]["template"]["spec"]["runtimeClassName"], "gvisor");
        }
    }
    let policy = policies.of(PolicyKind::Pod).next().unwrap();
    let cached = condensed(forged.clone());
    decide(&cached, Some(&cached), Intent::Advance(policy));
    match decide(&forged, Some(&forged), Intent::Advance(policy)) {
        Some(decision) if decision.warnings.is_empty() => Reach::Checked,
        _ => Reach::Refused,
    }
}
