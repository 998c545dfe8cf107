//! Makes every call that the SDK has for a node, and writes what it read into an annotation.

use podloom_sdk::prelude::*;
use podloom_sdk::{Node, NodeMutator, Taint};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Added to a node that joins, and taken from any other.
    taint: String,
}

impl NodeMutator for Settings {
    const GRANTS: &[&str] = &["taints", "remove-taints", "labels:kept/", "annotations:kept/"];

    fn mutate(&self, node: &mut Node) -> Verdict {
        let taint: Taint = self.taint.parse().map_err(Refusal::Failed)?;
        let taints: Vec<_> = node.taints().into_iter().map(|one| (one.key, one.effect)).collect();
        let conditions: Vec<_> =
            node.conditions().into_iter().map(|one| (one.kind, one.status)).collect();
        let pods: Vec<_> =
            node.pods().into_iter().map(|one| (one.name, one.daemon_set, one.ready)).collect();
        let tolerations = node.daemon_set_tolerations("default", "agent").map(|all| all.len());
        let metadata = (node.name(), node.labels(), node.annotations(), node.boot_id());
        let read = format!("{:?}", (metadata, taints, conditions, pods, tolerations));

        let why = "a kept call";
        node.set_annotation("kept/read", Some(&read), IfSet::Keep, why);
        node.set_label("kept/policy", Some(&node.policy()), IfSet::Keep, why);
        if node.is_new() {
            node.add_taint(&taint, why);
            node.wait_for("its first boot", &[taint]);
        } else {
            node.release_taint(&taint, why);
        }
        node.note("a note");
        node.warn("a warning");
        Ok(())
    }
}

podloom_sdk::export!(node Settings);

#[test]
fn it_runs_natively() {
    use podloom_sdk::Resident;
    use podloom_sdk::testing::{NodeFixture, json};

    let fixture = NodeFixture::new(json!({"metadata": {"name": "a"}}))
        .joining()
        .with_pod(Resident { name: "driver".into(), ..Default::default() })
        .with_daemon_set("default", "agent", json!([]));
    let outcome = fixture.run::<Settings>(json!({"taint": "gate:NoSchedule"})).unwrap();
    assert_eq!(outcome.spec["taints"], json!([{"key": "gate", "effect": "NoSchedule"}]));
    assert_eq!(outcome.waits, ["its first boot"]);
}
