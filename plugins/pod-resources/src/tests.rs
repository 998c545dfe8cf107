use podloom_sdk::testing::{Error, Fixture, Outcome, Value, json};

use super::PodResources;

fn run(container: Value, pod_level: Value, config: Value) -> Result<Outcome, Error> {
    let spec =
        json!({"containers": [{"name": "app", "resources": container}], "resources": pod_level});
    Fixture::deployment(spec).run::<PodResources>(config)
}

#[test]
fn a_cpu_only_budget_on_a_guaranteed_pod_warns_of_the_qos_change() {
    let container = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    let outcome =
        run(container, Value::Null, json!({"default": {"requests": {"cpu": "2"}}})).unwrap();
    assert_eq!(outcome.warnings, ["the pod's QoS class changes from Guaranteed to Burstable"]);
}

#[test]
fn a_default_below_the_containers_is_raised_and_its_limit_left_out() {
    let config = json!({"default": {"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}}});
    let outcome = run(json!({"requests": {"cpu": 2}}), Value::Null, config).unwrap();
    assert_eq!(outcome.spec["resources"], json!({"requests": {"cpu": "2"}}));
    assert!(outcome.warnings[0].contains("limit 1 is not set"));
}

#[test]
fn the_workloads_own_limit_implies_its_request() {
    let config = json!({"default": {"requests": {"cpu": "2"}}});
    assert!(!run(json!({}), json!({"limits": {"cpu": "1"}}), config).unwrap().changed);
}

#[test]
fn memory_headroom_is_whole_bytes() {
    let config = json!({"fromContainers": {"headroomPercent": 10}});
    let outcome = run(json!({"requests": {"memory": "256Mi"}}), Value::Null, config).unwrap();
    assert_eq!(outcome.spec["resources"]["requests"]["memory"], "295279002");
}

#[test]
fn a_limit_below_the_containers_is_denied() {
    let outcome = run(json!({"requests": {"cpu": 2}}), json!({"limits": {"cpu": 1}}), json!({}));
    let message = "the pod-level cpu limit 1 is below the 2 that the pod requests";
    assert_eq!(outcome.unwrap_err(), Error::Denied(message.into()));
}

#[test]
fn a_dropped_block_counts_nowhere() {
    let fixture = Fixture::deployment(json!({"resources": {"requests": {"cpu": 4}}}));
    let outcome =
        fixture.without_pod_resources_support().run::<PodResources>(json!({"minimum": {"cpu": 1}}));
    assert!(
        matches!(outcome, Err(Error::Denied(message)) if message.contains("request 0 is below"))
    );
}
