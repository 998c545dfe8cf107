//! Writes while a policy's rollout is halted.

use super::*;

fn halted(set: PolicySet, name: &str) -> PolicySet {
    set.with_halts([(name.to_owned(), vec!["Deployment//web".to_owned()])].into())
}

#[test]
fn during_a_halt_a_deploy_keeps_its_earlier_edits_and_is_told() {
    let original = manifest("Deployment", json!({}));
    let stored = admit(&policies(&[class("a"), tolerate("old")]), &original, None);
    let set = halted(policies(&[class("b"), tolerate("suspect")]), "tolerate");
    let decision = decide(&set, &with_image(original.clone(), "2"), Some(&stored), Intent::Admit);
    let after = spec(&decision.object);
    assert_eq!(
        (&after["tolerations"], &after["runtimeClassName"]),
        (&spec(&stored)["tolerations"], &json!("b"))
    );
    assert!(decision.warnings[0].contains("policy `tolerate` is halted"));
    assert_eq!(spec(&admit(&set, &original, None))["tolerations"][0]["key"], "suspect");
}

#[test]
fn during_a_halt_an_override_that_was_made_before_still_holds() {
    let stored = admit(&policies(&[class("a")]), &manifest("Deployment", json!({})), None);
    let escape = manifest("Deployment", json!({"runtimeClassName": "runc"}));
    let set = halted(policies(&[class("a")]), "class");
    assert_eq!(spec(&admit(&set, &escape, Some(&stored)))["runtimeClassName"], "a");
}

#[test]
fn during_a_halt_a_rollback_takes_the_edits_off_and_a_reapply_does_not() {
    let original = manifest("Deployment", json!({}));
    let set = halted(policies(&[tolerate("suspect")]), "tolerate");
    let stored = admit(&set, &original, None);
    let context = EvalContext::default();
    let write = |manager| {
        let write = Write {
            old: Some(&stored),
            manager,
            ..Write::on_stored(&set, &context, &original, Intent::Admit)
        };
        write.decide().unwrap().object
    };
    assert_eq!(spec(&write("")), spec(&original));
    assert_eq!(spec(&write("helm")), spec(&stored));
}

#[test]
fn during_a_halt_a_denial_holds_and_a_brief_call_lets_no_edit_through() {
    let stored = manifest("Deployment", json!({}));
    let deploy = with_image(stored.clone(), "2");
    let strict =
        halted(policies(&[("strict", "pod-resources", json!({"requireBudget": true}))]), "strict");
    let decision = decide(&strict, &deploy, Some(&stored), Intent::Admit);
    assert!(decision.stop().is_some_and(Stop::is_denial));

    let (set, context) =
        (halted(policies(&[tolerate("suspect")]), "tolerate"), EvalContext::default());
    for _ in 0..500 {
        let write = Write::on_stored(&set, &context, &deploy, Intent::Admit);
        let decision =
            Write { old: Some(&stored), budget: CallBudget::Brief, ..write }.decide().unwrap();
        wipe_spent();
        assert_eq!(spec(&decision.object), spec(&deploy));
    }
}

#[test]
fn a_failed_custom_kind_with_a_built_in_name_can_be_rolled_back_too() {
    let set = crate::fuzz::fixtures::policy_set(
        "SchedulingPolicy",
        &[
            "workloads: [{group: apps.kruise.io, kind: StatefulSet, templatePaths: [spec.template]}], \
           mutators: [{plugin: tolerations, config: {taints: [suspect]}}]",
        ],
    );
    let set = set
        .with_halts([("a".to_owned(), vec!["StatefulSet.apps.kruise.io//web".to_owned()])].into());
    let mut original = manifest("StatefulSet", json!({}));
    original["apiVersion"] = "apps.kruise.io/v1beta1".into();
    let (stored, context) = (admit(&set, &original, None), EvalContext::default());
    assert_ne!(spec(&stored), spec(&original));
    let write = Write {
        old: Some(&stored),
        manager: "",
        ..Write::on_stored(&set, &context, &original, Intent::Admit)
    };
    assert_eq!(spec(&write.decide().unwrap().object), spec(&original));
}
