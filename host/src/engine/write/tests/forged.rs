//! Records that a user made up.

use super::*;

fn forged(mut object: Value, path: Value, change: Value) -> Value {
    let edit = json!({"policy": "class", "plugin": "x", "template": ["spec", "template"], "path": path, "change": change});
    let record = json!({"version": 1, "revisions": [{"templates": [], "edits": [edit]}]});
    object["metadata"]["annotations"][RECORD_ANNOTATION] = record.to_string().into();
    object
}

#[test]
fn a_forged_incoming_record_does_not_get_a_value_past_a_policy() {
    let set = policies(&[class("a")]);
    let created = admit(&set, &manifest("Deployment", json!({})), None);
    let claim = json!({"set": {"new": "runc"}});
    let update = forged(
        manifest("Deployment", json!({"runtimeClassName": "runc"})),
        json!(["spec", "runtimeClassName"]),
        claim,
    );
    for old in [None, Some(&created)] {
        assert_eq!(spec(&admit(&set, &update, old))["runtimeClassName"], "a");
    }
}

#[test]
fn a_forged_stored_record_writes_nothing_outside_scheduling_fields() {
    let object = manifest("Deployment", json!({"containers": [{"name": "a", "image": "good"}]}));
    for (path, change) in [
        (json!(["spec", "hostPID"]), json!({"set": {"old": true}})),
        (
            json!(["spec", "containers", {"name": "a"}, "image"]),
            json!({"set": {"old": "evil", "new": "good"}}),
        ),
        (json!(["spec", "containers"]), json!({"remove": {"index": 0, "entry": {"name": "evil"}}})),
        (json!(["metadata", "annotations", "inject"]), json!({"set": {"old": "true"}})),
        (json!(["spec", "tolerations"]), json!({"set": {"old": 7}})),
        (json!([]), json!({"set": {"old": {}}})),
    ] {
        let stored = forged(object.clone(), path, change);
        assert_eq!(
            decide(&policies(&[]), &stored, Some(&stored), Intent::Reevaluate).object,
            object
        );
    }
}

#[test]
fn an_edit_forged_in_the_name_of_an_audit_overrides_no_policy() {
    let enforced = ("a", "runtime-class", json!({"name": "a", "override": true}));
    let set = auditing(&policies(&[enforced, class("b")]), "class");
    let object = forged(
        manifest("Deployment", json!({"runtimeClassName": "runc"})),
        json!(["spec", "runtimeClassName"]),
        json!({"set": {"old": "a", "new": "runc"}}),
    );
    let mut stored = object.clone();
    stored["spec"]["template"]["spec"]["hostname"] = "old".into();
    for old in [None, Some(&stored)] {
        assert_eq!(spec(&admit(&set, &object, old))["runtimeClassName"], "a");
    }
}

#[test]
fn a_record_that_is_forged_at_creation_overrides_no_later_policy() {
    let mut object =
        manifest("Deployment", json!({"runtimeClassName": "runc", "schedulerName": "s"}));
    let edit = |policy: &str, field: &str, change: Value| json!({"policy": policy, "plugin": "x", "template": ["spec", "template"], "path": ["spec", field], "change": {"set": change}});
    let edits = [
        edit("class", "schedulerName", json!({"new": "s"})),
        edit("z", "runtimeClassName", json!({"old": "a", "new": "runc"})),
    ];
    let record = json!({"version": 1, "revisions": [{"templates": [], "edits": edits}]});
    object["metadata"]["annotations"][RECORD_ANNOTATION] = record.to_string().into();
    let stored = admit(&policies(&[]), &object, None);
    assert_eq!(
        spec(&advance(&policies(&[class("gvisor")]), "class", &stored))["runtimeClassName"],
        "gvisor"
    );
}
