//! Deploys while a policy's gate is closed, rollbacks, and steps that put a workload back.

use super::*;
use crate::engine::write::HeldEdits;
use crate::fuzz::fixtures::policy_set;

fn held<'p>(
    set: &'p PolicySet,
    name: &str,
    new: &Value,
    old: &Value,
    budget: CallBudget,
) -> Decision<'p> {
    let context = EvalContext::default();
    let held = |policy: &policy::Policy| (policy.name == name).then_some(HeldEdits::PolicysChanges);
    let write = Write::on_stored(set, &context, new, Intent::Admit);
    Write { old: Some(old), manager: "user", held: &held, budget, ..write }.decide().unwrap()
}

/// A Deployment with one pod, which is available or not, and whose rollout has finished or not.
fn with_status(mut object: Value, available: u8, has_rolled_out: bool) -> Value {
    let reason = if has_rolled_out { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
    object["status"] = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": available, "conditions": [{"reason": reason}]});
    object
}

fn written_by(manager: &str, set: &PolicySet, new: &Value, old: &Value) -> Result<Value, String> {
    let context = EvalContext::default();
    let write =
        Write { old: Some(old), manager, ..Write::on_stored(set, &context, new, Intent::Admit) };
    let decision = write.decide().unwrap();
    decision.stop().map_or(Ok(decision.object.clone()), |stop| Err(stop.problem().message))
}

#[test]
fn behind_a_closed_gate_a_deploy_keeps_its_earlier_edits() {
    let original = manifest("Deployment", json!({}));
    let stored = admit(&policies(&[class("a"), tolerate("old")]), &original, None);
    let set = policies(&[class("b"), tolerate("suspect")]);
    let decision = held(&set, "tolerate", &with_image(original, "2"), &stored, CallBudget::Full);
    let after = spec(&decision.object);
    assert_eq!(
        (&after["tolerations"], &after["runtimeClassName"]),
        (&spec(&stored)["tolerations"], &json!("b"))
    );
    assert_eq!(decision.held.iter().map(|policy| &policy.name).collect::<Vec<_>>(), ["tolerate"]);
}

#[test]
fn behind_a_closed_gate_a_workload_that_is_up_to_date_follows_its_owners_change() {
    let set = policy_set(
        "SchedulingPolicy",
        &[
            r#"mutators: [{plugin: node-selector, computed: {labels: {image: "pod.spec.containers[0].image"}}}]"#,
        ],
    );
    let deploy = |image| with_image(manifest("Deployment", json!({})), image);
    let decision =
        held(&set, "a", &deploy("two"), &admit(&set, &deploy("one"), None), CallBudget::Full);
    assert_eq!(
        (&spec(&decision.object)["nodeSelector"]["image"], decision.held.len()),
        (&json!("two"), 0)
    );
}

#[test]
fn behind_a_closed_gate_an_override_that_was_made_before_still_holds() {
    let set = policies(&[class("a")]);
    let stored = admit(&set, &manifest("Deployment", json!({})), None);
    let escape = manifest("Deployment", json!({"runtimeClassName": "runc"}));
    assert_eq!(
        spec(&held(&set, "class", &escape, &stored, CallBudget::Full).object)["runtimeClassName"],
        "a"
    );
}

#[test]
fn behind_a_closed_gate_a_denial_holds_and_a_brief_call_lets_no_edit_through() {
    let stored = manifest("Deployment", json!({}));
    let deploy = with_image(stored.clone(), "2");
    let denying = policies(&[("deny", "pod-resources", json!({"requireBudget": true}))]);
    assert!(
        held(&denying, "deny", &deploy, &stored, CallBudget::Full)
            .stop()
            .is_some_and(Stop::is_denial)
    );

    let set = policies(&[tolerate("suspect")]);
    for _ in 0..500 {
        let decision = held(&set, "tolerate", &deploy, &stored, CallBudget::Brief);
        wipe_spent();
        assert_eq!(spec(&decision.object), spec(&deploy));
    }
}

#[test]
fn a_rollback_takes_a_steps_edits_off_an_unhealthy_workload_and_a_reapply_does_not() {
    let (original, set) = (manifest("Deployment", json!({})), policies(&[tolerate("suspect")]));
    let stepped = advance(&set, "tolerate", &with_status(original.clone(), 1, true));
    let after = |manager, available| {
        let stored = with_status(stepped.clone(), available, available > 0);
        spec(&written_by(manager, &set, &original, &stored).unwrap()).clone()
    };
    assert_eq!(after("kubectl-rollout", 0), *spec(&original));
    assert_eq!(
        [after("helm", 0), after("kubectl-rollout", 1)],
        [spec(&stepped).clone(), spec(&stepped).clone()]
    );
}

#[test]
fn an_earlier_manifest_gets_the_edits_that_it_had_while_the_workload_is_unhealthy() {
    let deploy = |image| with_image(manifest("Deployment", json!({})), image);
    let first = with_status(admit(&policies(&[tolerate("good")]), &deploy("1"), None), 1, true);
    let set = policies(&[tolerate("bad")]);
    let second = admit(&set, &deploy("2"), Some(&first));
    for (available, expected) in [(0, "good"), (1, "bad")] {
        let back = written_by(
            "helm",
            &set,
            &deploy("1"),
            &with_status(second.clone(), available, available > 0),
        );
        assert_eq!(
            spec(&back.unwrap())["tolerations"],
            json!([{"key": expected, "operator": "Exists"}])
        );
    }
}

#[test]
fn a_strict_policy_lets_a_workload_go_back_only_until_it_has_rolled_out_under_that_policy() {
    let set = policies(&[("guard", "guardrails", json!({"taints": []}))]);
    let forbidden =
        manifest("Deployment", json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}));
    let allowed = with_image(manifest("Deployment", json!({})), "2");
    let stored = admit(&set, &allowed, Some(&with_status(forbidden.clone(), 1, true)));
    let back = |has_rolled_out| {
        written_by("helm", &set, &forbidden, &with_status(stored.clone(), 0, has_rolled_out))
    };
    assert_eq!(spec(&back(false).unwrap()), spec(&forbidden));
    assert!(back(true).unwrap_err().contains("not allowed"));
}

#[test]
fn a_revert_goes_back_to_the_last_edits_that_the_workload_was_healthy_with() {
    let good = with_status(
        admit(&policies(&[tolerate("good")]), &manifest("Deployment", json!({})), None),
        1,
        true,
    );
    let bad = with_status(advance(&policies(&[tolerate("bad")]), "tolerate", &good), 0, false);
    let set = policies(&[tolerate("worse")]);
    let worse = advance(&set, "tolerate", &bad);
    let reverted =
        decide(&set, &worse, Some(&worse), Intent::Revert(vec![set.named("tolerate").unwrap()]));
    assert_eq!(spec(&reverted.object), spec(&good));
}

#[test]
fn a_strict_policy_judges_what_a_later_policy_or_a_step_adds() {
    let adding = "order: 200, mutators: [{plugin: tolerations, config: {taints: [gpu]}}]";
    let guarded = |action| {
        let guard =
            format!("mutators: [{{plugin: guardrails, config: {{taints: [], action: {action}}}}}]");
        policy_set("SchedulingPolicy", &[&guard, adding])
    };
    let (denying, removing, written) =
        (guarded("Deny"), guarded("Remove"), manifest("Deployment", json!({})));
    assert!(decide(&denying, &written, None, Intent::Admit).stop().is_some_and(Stop::is_denial));
    assert!(matches!(sync_state(&denying, "b", &written), SyncState::Failed(..)));
    for stored in [admit(&removing, &written, None), advance(&removing, "b", &written)] {
        assert_eq!(spec(&stored)["tolerations"], Value::Null);
        assert_eq!(
            ["a", "b"].map(|name| sync_state(&removing, name, &stored).is_pending()),
            [false; 2]
        );
    }
}

#[test]
fn a_fault_that_a_workload_has_already_hides_no_new_one_from_a_strict_policy() {
    let guard = "mutators: [{plugin: pod-resources, config: {requireBudget: true}}, \
        {plugin: guardrails, config: {taints: [spot]}}]";
    let is_denied = |taint| {
        let adding = format!(
            "order: 200, mutators: [{{plugin: tolerations, config: {{taints: [{taint}]}}}}]"
        );
        let set = policy_set("SchedulingPolicy", &[guard, &adding]);
        matches!(sync_state(&set, "b", &manifest("Deployment", json!({}))), SyncState::Failed(..))
    };
    assert_eq!(["spot", "gpu"].map(is_denied), [false, true]);
}

#[test]
fn a_record_of_version_1_keeps_its_text_until_it_changes_and_then_has_fields_for_its_marks() {
    let edit = |plugin: &str, key: &str| {
        let change = json!({"set": {"new": "x"}});
        json!({"policy": "gone", "plugin": plugin, "template": ["spec", "template"], "path": ["spec", "nodeSelector", key], "change": change})
    };
    let edits =
        [edit("restored overriding node-selector", "a"), edit("overriding node-selector", "b")];
    let text =
        json!({"version": 1, "revisions": [{"templates": ["0123"], "edits": edits}]}).to_string();
    let mut stored = manifest("Deployment", json!({"nodeSelector": {"a": "x", "b": "x"}}));
    stored["metadata"]["annotations"] = json!({RECORD_ANNOTATION: text});
    let set = policies(&[tolerate("t")]);
    assert_eq!(admit(&set, &stored, Some(&stored)), stored);
    let record: Value =
        serde_json::from_str(annotation(&advance(&set, "tolerate", &stored)).unwrap()).unwrap();
    let [first, second] = [0, 1].map(|at| &record["revisions"][0]["edits"][at]);
    assert_eq!(
        json!([
            record["version"],
            first["plugin"],
            first["restored"],
            second["plugin"],
            second["restored"]
        ]),
        json!([2, "node-selector", true, "node-selector", null])
    );
}
