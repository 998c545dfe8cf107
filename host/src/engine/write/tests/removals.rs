//! Rules that a policy took away, and how they come back.

use super::*;
use crate::engine::write::{RecordedEdit, revert};
use crate::model::journal::{Caps, EditError};
use crate::model::pod::PodDraft;
use crate::model::types::Attraction;

fn rule(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

fn requiring(terms: &[&[Value]]) -> Value {
    let terms: Vec<_> = terms.iter().map(|rules| json!({"matchExpressions": rules})).collect();
    let mut object = manifest("Deployment", json!({}));
    *Path::of(&NODE_TERMS).make(&mut object["spec"]["template"]).unwrap() = terms.into();
    object
}

fn guard() -> (&'static str, &'static str, Value) {
    ("guard", "guardrails", json!({"action": "Remove", "nodeLabels": {"pool": ["shared"]}}))
}

#[test]
fn a_removed_node_rule_comes_back_with_the_terms_that_went_with_it() {
    let (set, gpu, zone) = (policies(&[guard()]), rule("pool", "gpu"), rule("zone", "a"));
    let shared = rule("pool", "shared");
    for (own, guarded) in [
        (requiring(&[&[gpu.clone(), zone.clone()]]), requiring(&[&[zone.clone(), shared.clone()]])),
        (requiring(&[&[zone], &[gpu]]), requiring(&[&[shared]])),
    ] {
        let created = admit(&set, &own, None);
        assert_eq!(spec(&created), spec(&guarded));
        assert_eq!(admit(&set, &own, Some(&created)), created);
        assert_eq!(advance(&set, "guard", &created), created);
        assert_eq!(spec(&advance(&retiring(&set, "guard"), "guard", &created)), spec(&own));
    }
}

#[test]
fn a_removal_is_replayed_around_another_policys_rule() {
    let (gpu, zone, arch) = (rule("pool", "gpu"), rule("zone", "a"), rule("arch", "arm"));
    let own = requiring(&[&[gpu, zone.clone()]]);
    let created = admit(&policies(&[guard()]), &own, None);
    // These guardrails are out of date, so their old edits are replayed.
    let idle = ("guard", "guardrails", json!({}));
    let both = policies(&[("arch", "node-affinity", json!({"required": [arch]})), idle]);
    let advanced = advance(&both, "arch", &created);
    assert_eq!(spec(&advanced), spec(&requiring(&[&[zone, arch, rule("pool", "shared")]])));
    let undone = advance(&retiring(&both, "arch"), "arch", &advanced);
    assert_eq!(spec(&undone), spec(&created));
    assert_eq!(spec(&advance(&both, "guard", &undone)), spec(&own));
}

#[test]
fn a_rule_that_the_owner_has_replaced_does_not_come_back() {
    let set = policies(&[guard()]);
    let created = admit(&set, &requiring(&[&[rule("pool", "gpu")]]), None);
    let corrected = requiring(&[&[rule("zone", "b")]]);
    let updated = admit(&set, &corrected, Some(&created));
    assert_eq!(spec(&advance(&retiring(&set, "guard"), "guard", &updated)), spec(&corrected));
}

#[test]
fn removed_labels_limits_and_tolerations_come_back() {
    let set = policies(&[
        ("a", "metadata", json!({"removeLabels": ["old"]})),
        ("b", "container-resources", json!({"removeLimits": ["cpu"]})),
        ("c", "tolerations", json!({"removeKeyless": true})),
    ]);
    let container = |side: &str| json!([{"name": "app", "resources": {side: {"cpu": "1"}}}]);
    let mut own = manifest(
        "Deployment",
        json!({"containers": container("limits"), "tolerations": [{"operator": "Exists"}]}),
    );
    own["spec"]["template"]["metadata"] = json!({"labels": {"old": "1"}});
    let created = admit(&set, &own, None);
    assert_eq!(created["spec"]["template"], json!({"spec": {"containers": container("requests")}}));
    let undo = |object, name| advance(&retiring(&set, name), name, &object);
    assert_eq!(["a", "b", "c"].into_iter().fold(created, undo)["spec"], own["spec"]);
}

#[test]
fn removed_pod_rules_and_spread_come_back_unless_another_took_the_place() -> Result<(), EditError> {
    let term = json!({"topologyKey": "zone"});
    let spread = |skew: i32| json!([{"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "maxSkew": skew}]);
    let apart = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": [term],
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}],
    });
    let own = manifest(
        "Deployment",
        json!({"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": spread(1)}),
    );
    let mut draft = PodDraft::new(own["spec"]["template"].clone().into(), Default::default());
    let grants = ["remove-pod-affinity", "remove-topology-spread"].map(str::to_owned);
    draft.journal.begin(grants.into(), Caps::default());
    let term = draft.required_pod_terms(Attraction::AntiAffinity)?.remove(0);
    draft.remove_pod_term(Attraction::AntiAffinity, &term, "")?;
    draft.remove_pod_preference(Attraction::AntiAffinity, &term, "")?;
    draft.remove_spread_constraint("zone", "DoNotSchedule", "")?;
    assert_eq!(draft.journal.document()["spec"], json!({}));

    let recorded = draft.journal.commit().edits.into_iter().map(|edit| RecordedEdit {
        policy: "a".into(),
        plugin: "a".into(),
        template: Path::of(&["spec", "template"]),
        path: edit.path,
        change: edit.change,
        restored: false,
    });
    let recorded: Vec<_> = recorded.collect();
    assert_eq!(revert(&manifest("Deployment", json!({})), recorded.iter()).0, own);
    let rewritten = manifest("Deployment", json!({"topologySpreadConstraints": spread(2)}));
    assert_eq!(
        spec(&revert(&rewritten, recorded.iter()).0)["topologySpreadConstraints"],
        spread(2)
    );
    Ok(())
}
