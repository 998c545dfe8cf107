//! Edits that an earlier podloom made and this one would not.

use super::*;

fn select(value: &str, overrides: bool) -> (&'static str, &'static str, Value) {
    ("pool", "node-selector", json!({"labels": {"pool": value}, "override": overrides}))
}

fn in_own_pool() -> Value {
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["own"]}]});
    let mut object = manifest("Deployment", json!({}));
    *Path::of(&NODE_TERMS).make(&mut object["spec"]["template"]).unwrap() = json!([term]);
    object
}

/// With a label against its own affinity, on record as a release without `override` put it there.
fn as_released() -> Value {
    let mut object = admit(&policies(&[select("shared", true)]), &in_own_pool(), None);
    let record = annotation(&object).unwrap().replace("overriding ", "");
    object["metadata"]["annotations"][RECORD_ANNOTATION] = record.into();
    object
}

#[test]
fn a_step_leaves_a_corrected_edit_unless_the_policy_has_changed_or_goes() {
    let same = policies(&[select("shared", false)]);
    for (set, expected) in [
        (same.clone(), json!({"pool": "shared"})),
        (policies(&[select("shared", true)]), json!({"pool": "shared"})),
        (policies(&[select("own", false)]), json!({"pool": "own"})),
        (retiring(&same, "pool"), Value::Null),
    ] {
        assert_eq!(spec(&advance(&set, "pool", &as_released()))["nodeSelector"], expected);
    }
}

#[test]
fn a_step_takes_back_an_override_that_the_policy_has_dropped() {
    let overridden = admit(&policies(&[select("shared", true)]), &in_own_pool(), None);
    let advanced = advance(&policies(&[select("shared", false)]), "pool", &overridden);
    assert_eq!(advanced["spec"], in_own_pool()["spec"]);
}

#[test]
fn another_policys_step_leaves_a_corrected_edit() {
    let mut first = tolerate("t");
    first.0 = "first";
    let advanced = advance(&policies(&[first, select("shared", false)]), "first", &as_released());
    assert_eq!(spec(&advanced)["nodeSelector"]["pool"], "shared");
    assert_eq!(spec(&advanced)["tolerations"][0]["key"], "t");
}
