//! Steps of a rollout, and how other policies' edits are made again around them.

use super::*;

#[test]
fn a_step_advances_one_policy_and_leaves_the_others_edits() {
    let created =
        admit(&policies(&[class("a"), tolerate("old")]), &manifest("Deployment", json!({})), None);
    let advanced = advance(&policies(&[class("b"), tolerate("new")]), "tolerate", &created);
    assert_eq!(
        *spec(&advanced),
        json!({"runtimeClassName": "a", "tolerations": [{"key": "new", "operator": "Exists"}]})
    );
}

fn require(policy: &'static str) -> (&'static str, &'static str, Value) {
    (policy, "node-affinity", json!({"required": [{"key": policy, "operator": "Exists"}]}))
}

/// The keys of each required node term.
fn terms(object: &Value) -> Vec<Vec<String>> {
    let terms = crate::model::pod::required_node_terms(&object["spec"]["template"]).unwrap();
    terms
        .into_iter()
        .map(|term| term.match_expressions.into_iter().map(|rule| rule.key).collect())
        .collect()
}

#[test]
fn node_rules_stay_anded_as_policies_come_and_go() {
    let created = admit(&policies(&[require("b")]), &manifest("Deployment", json!({})), None);
    let both = policies(&[require("a"), require("b")]);
    let advanced = advance(&both, "a", &created);
    assert_eq!(terms(&advanced), [["a", "b"]]);
    assert_eq!(terms(&advance(&retiring(&both, "a"), "a", &advanced)), [["b"]]);
}

#[test]
fn a_rule_is_taken_back_from_a_term_that_the_user_has_moved() {
    let term = |key: &str| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let (mut original, path) = (
        manifest("Deployment", json!({})),
        Path::of(&["spec", "template"]).join(&Path::of(&NODE_TERMS)),
    );
    *path.make(&mut original).unwrap() = json!([term("own")]);
    let created = admit(&policies(&[require("a")]), &original, None);
    let mut edited = created.clone();
    path.make(&mut edited).unwrap().as_array_mut().unwrap().insert(0, term("first"));
    assert_eq!(terms(&admit(&policies(&[]), &edited, Some(&created))), [["first"], ["own"]]);
}

#[test]
fn undo_leaves_what_another_policy_relies_on_and_brings_in_nothing_else() {
    let created = admit(&policies(&[class("a")]), &manifest("Deployment", json!({})), None);
    let renamed =
        policies(&[class("a"), ("class-2", "runtime-class", json!({"name": "a"})), tolerate("t")]);
    let undone = advance(&retiring(&renamed, "class"), "class", &created);
    assert_eq!(undone["spec"], created["spec"]);
    assert_eq!(Record::read(&undone, &renamed).unwrap().current()[0].policy, "class-2");
}

fn sized(kind: &str, cpu: &str) -> Value {
    manifest(
        kind,
        json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": cpu}}}, {"name": "b"}]}),
    )
}

fn headroom(percent: u8) -> (&'static str, &'static str, Value) {
    ("z-pod", "pod-resources", json!({"fromContainers": {"headroomPercent": percent}}))
}

#[test]
fn a_later_policys_edits_follow_an_earlier_ones_but_its_own_change_waits_its_turn() {
    let stored = admit(&policies(&[headroom(50)]), &sized("Deployment", "1"), None);
    for (percent, expected) in [(50, "3"), (10, "2")] {
        let set = policies(&[
            ("containers", "container-resources", json!({"requests": {"cpu": "1"}})),
            headroom(percent),
        ]);
        let advanced = advance(&set, "containers", &stored);
        assert_eq!(spec(&advanced)["resources"]["requests"]["cpu"], expected);
        let undone = decide(&policies(&[]), &advanced, Some(&advanced), Intent::Reevaluate).object;
        assert_eq!(spec(&undone), spec(&sized("Deployment", "1")));
    }
}

#[test]
fn a_resized_job_gets_a_pod_level_request_that_covers_it() {
    let set = policies(&[headroom(50)]);
    let stored = admit(&set, &sized("Job", "1"), None);
    for (set, expected) in [(&set, "6"), (&policies(&[]), "4")] {
        let mut resized = stored.clone();
        resized["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] =
            "4".into();
        let decision = decide(set, &resized, Some(&stored), Intent::Admit);
        assert!(decision.stop().is_none());
        assert_eq!(spec(&decision.object)["resources"]["requests"]["cpu"], expected);
    }
}

#[test]
fn a_step_names_its_policies_within_a_field_managers_length_and_guards_the_template() {
    let names: Vec<&'static str> =
        (0..MAX_STEP_POLICIES).map(|index| &*format!("p{index}").leak()).collect();
    let set = policies(
        &names
            .iter()
            .map(|name| (*name, "tolerations", json!({"taints": [name]})))
            .collect::<Vec<_>>(),
    );
    let stored = manifest("Deployment", json!({}));
    for count in [1, 5, MAX_STEP_POLICIES] {
        let due: Vec<_> = set.of(PolicyKind::Pod).take(count).collect();
        let manager =
            StepRequest { policies: due, kind: StepKind::Record, generation: 0 }.manager();
        let request = StepRequest::parse(&manager, &set).unwrap();
        let decision =
            decide(&set, &stored, Some(&stored), Intent::Advance(request.policies.clone()));
        assert_eq!(spec(&decision.object)["tolerations"].as_array().unwrap().len(), count);
        assert!(manager.len() <= 128 && request.check(&stored, &decision).is_err(), "{manager}");
        assert!(StepRequest::parse(&manager, &policies(&[class("a")])).is_none());

        // A replica that has not seen the deletion yet must not take an undo for a step forward.
        let undoing = retiring(&set, "p0");
        let due = undoing.of(PolicyKind::Pod).take(count).collect();
        let undo = StepRequest { policies: due, kind: StepKind::Record, generation: 0 }.manager();
        assert!(undo.len() <= 128 && StepRequest::parse(&undo, &undoing).is_some(), "{undo}");
        assert!(StepRequest::parse(&undo, &set).is_none(), "{undo}");
        assert!(StepRequest::parse(&manager, &undoing).is_none(), "{manager}");
    }
}

#[test]
fn no_step_removes_the_edits_of_a_plugin_that_is_skipped_for_a_failure() {
    let set = |matching: &str, condition: &str| {
        let spec = format!(
            "match: {{when: \"{matching}\"}}, mutators: [\
             {{plugin: scheduler, onError: Skip, config: {{name: own}}}}, \
             {{plugin: tolerations, onError: Skip, when: \"{condition}\", config: {{taints: [t]}}}}]"
        );
        crate::fuzz::fixtures::policy_set("SchedulingPolicy", &[spec])
    };
    let (fails, written) = ("1 / 0 == 1", manifest("Deployment", json!({})));
    let stored = admit(&set("true", "true"), &written, None);
    assert_eq!(spec(&stored)["tolerations"][0]["key"], "t");
    for failing in [set("true", fails), set(fails, "true")] {
        assert_eq!(spec(&advance(&failing, "a", &stored)), spec(&stored));
        let state = sync_state(&failing, "a", &stored);
        assert!(
            matches!(&state, SyncState::Failed(_, why) if why.contains("keeps the edits")),
            "{state:?}"
        );
    }
    assert_eq!(spec(&advance(&set("true", "false"), "a", &stored))["tolerations"], Value::Null);
    // With nothing of that plugin's to lose, the other mutators go ahead.
    assert_eq!(spec(&advance(&set("true", fails), "a", &written))["schedulerName"], "own");
}
