//! What a user's write does to the template and to the record.

use super::*;

#[test]
fn a_record_of_version_1_is_undone() {
    let stored = r#"{"version":1,"revisions":[{"templates":["96052642e4b17c08"],"edits":[{"policy":"class","plugin":"runtime-class","template":["spec","template"],"path":["spec","runtimeClassName"],"change":{"set":{"old":"own","new":"a"}}},{"policy":"tolerate","plugin":"tolerations","template":["spec","template"],"path":["spec","tolerations"],"change":{"add":{"key":"t","operator":"Exists"}}}]}]}"#;
    let original = manifest("Deployment", json!({"runtimeClassName": "own"}));
    let mut created = admit(&policies(&[class("a"), tolerate("t")]), &original, None);
    assert_eq!(
        annotation(&created),
        Some(
            &*stored
                .replace(r#""version":1"#, r#""version":2"#)
                .replace(r#""96052642e4b17c08""#, r#"{"digest":"96052642e4b17c08"}"#)
        )
    );
    created["metadata"]["annotations"]["podloom.dev/record"] = stored.into();
    assert_eq!(
        decide(&policies(&[]), &created, Some(&created), Intent::Reevaluate).object["spec"],
        original["spec"]
    );
}

#[test]
fn applying_the_same_manifest_keeps_the_old_template_under_a_new_policy() {
    let original = manifest("Deployment", json!({"affinity": {}, "tolerations": [{"key": "own"}]}));
    let affinity =
        ("affinity", "node-affinity", json!({"required": [{"key": "a", "operator": "Exists"}]}));
    let created = admit(&policies(&[affinity, tolerate("old")]), &original, None);
    assert_eq!(admit(&policies(&[tolerate("new")]), &original, Some(&created)), created);
}

#[test]
fn reinvocation_keeps_the_record_of_the_first_call() {
    let (set, original) =
        (policies(&[class("a"), tolerate("t")]), manifest("Deployment", json!({})));
    for old in [None, Some(manifest("Deployment", json!({"hostPID": true})))] {
        let mut first = admit(&set, &original, old.as_ref());
        first["spec"]["template"]["metadata"]["labels"] = json!({"injected": "by another webhook"});
        let second = admit(&set, &first, old.as_ref());
        assert_eq!(
            (&second["spec"], Record::read(&second, &set).unwrap().current().len()),
            (&first["spec"], 2)
        );
    }
}

#[test]
fn a_toleration_that_the_user_adds_to_their_manifest_survives_undo() {
    let applied = |mut object: Value| {
        object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            object.to_string().into();
        object
    };
    let set = policies(&[tolerate("t")]);
    let created = admit(&set, &applied(manifest("Deployment", json!({}))), None);
    let adopted =
        admit(&set, &applied(manifest("Deployment", spec(&created).clone())), Some(&created));
    assert_eq!(
        decide(&policies(&[]), &adopted, Some(&adopted), Intent::Reevaluate).object["spec"],
        created["spec"]
    );
}

#[test]
fn a_suspended_job_gets_no_new_edit_and_cannot_slip_out_of_an_old_one() {
    let pool = ("pool", "node-selector", json!({"labels": {"pool": "a"}, "override": true}));
    let created = admit(&policies(std::slice::from_ref(&pool)), &manifest("Job", json!({})), None);
    let later = policies(&[pool, class("a")]);
    let moved =
        admit(&later, &manifest("Job", json!({"nodeSelector": {"zone": "z"}})), Some(&created));
    assert_eq!(*spec(&moved), json!({"nodeSelector": {"zone": "z", "pool": "a"}}));
    let escape = decide(
        &later,
        &manifest("Job", json!({"nodeSelector": {"pool": "b"}})),
        Some(&created),
        Intent::Admit,
    );
    assert!(escape.stop().unwrap().is_denial());
}

#[test]
fn the_record_goes_once_no_kept_revision_has_an_edit() {
    let (none, mut object) =
        (policies(&[]), admit(&policies(&[class("a")]), &manifest("Deployment", json!({})), None));
    for revision in 1..=MAX_TEMPLATES {
        assert!(annotation(&object).is_some());
        object = admit(
            &none,
            &manifest("Deployment", json!({"hostname": revision.to_string()})),
            Some(&object),
        );
    }
    assert_eq!(annotation(&object), None);
}

#[test]
fn undo_restores_a_replaced_annotation() {
    let mut original = manifest("Deployment", json!({}));
    original["spec"]["template"]["metadata"]["annotations"]["podloom.dev/bound-machine-class"] =
        "own".into();
    let machines = ("machines", "machine-class", json!({"default": "vm", "classes": {"vm": {}}}));
    let created = admit(&policies(&[machines]), &original, None);
    assert_ne!(created["spec"], original["spec"]);
    assert_eq!(
        decide(&policies(&[]), &created, Some(&created), Intent::Reevaluate).object["spec"],
        original["spec"]
    );
}

#[test]
fn a_server_side_apply_claims_a_selector_key_but_its_reinvocation_does_not() {
    let set = policies(&[("pool", "node-selector", json!({"labels": {"pool": "a"}}))]);
    let applied_at = |mut object: Value, time: &str| {
        let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:nodeSelector": {}}}}});
        object["metadata"]["managedFields"] =
            json!([{"manager": "user", "operation": "Apply", "time": time, "fieldsV1": fields}]);
        object
    };
    let created = admit(
        &set,
        &applied_at(manifest("Deployment", json!({"nodeSelector": {"own": "x"}})), "1"),
        None,
    );
    let recorded = |time| {
        Record::read(&admit(&set, &applied_at(created.clone(), time), Some(&created)), &set)
            .unwrap()
            .current()
            .len()
    };
    assert_eq!([recorded("1"), recorded("2")], [0, 1]);
}

#[test]
fn an_audit_keeps_the_policys_old_edits_on_record() {
    let set = policies(&[tolerate("t")]);
    let created = admit(&set, &manifest("Deployment", json!({})), None);
    let mut changed = created.clone();
    changed["spec"]["template"]["spec"]["hostname"] = "new".into();
    let audited = admit(&auditing(&set, "tolerate"), &changed, Some(&created));
    assert_eq!(audited["spec"], changed["spec"]);
    let undone = advance(&retiring(&set, "tolerate"), "tolerate", &audited);
    assert_eq!(*spec(&undone), json!({"hostname": "new"}));
}

#[test]
fn reinvocation_under_an_audit_keeps_every_edit_on_record() {
    let first = ("a", "runtime-class", json!({"name": "x"}));
    let original = manifest("Deployment", json!({}));
    let created = admit(&policies(&[first.clone(), class("y")]), &original, None);
    let set = auditing(&policies(&[first, class("y"), tolerate("t")]), "class");
    let mut changed = created.clone();
    changed["spec"]["template"]["spec"]["hostname"] = "new".into();
    let twice = admit(&set, &admit(&set, &changed, Some(&created)), Some(&created));
    assert_eq!(spec(&twice)["runtimeClassName"], "y");
    let undone = decide(&policies(&[]), &twice, Some(&twice), Intent::Reevaluate).object;
    assert_eq!(*spec(&undone), json!({"hostname": "new"}));
}

#[test]
fn a_workload_that_is_restored_before_its_policies_can_still_be_undone() {
    let original = manifest("Deployment", json!({"runtimeClassName": "own"}));
    let set = policies(&[class("a"), tolerate("t")]);
    let backup = admit(&set, &original, None);
    for present in [&[][..], &[tolerate("t")], &[class("a"), tolerate("t")]] {
        let installed = policies(present);
        let restored = decide(&installed, &backup, None, Intent::Admit);
        assert_eq!(
            (spec(&restored.object), restored.warnings.len()),
            (spec(&backup), 2 - present.len())
        );
        let reinvoked = admit(&installed, &restored.object, None);
        assert_eq!(reinvoked, restored.object);
        assert_eq!(sync_state(&set, "class", &reinvoked), SyncState::UpToDate);
        assert_eq!(
            spec(&advance(&retiring(&set, "class"), "class", &reinvoked))["runtimeClassName"],
            "own"
        );
    }
}
