use podloom_sdk::prelude::*;
use podloom_sdk::{Node, NodeMutator};

#[derive(Deserialize, JsonSchema)]
struct Labeller {}

impl NodeMutator for Labeller {
    const GRANTS: &[&str] = &["labels:"];

    fn mutate(&self, node: &mut Node) -> Verdict {
        for key in ["example.com/pool", "node-role.kubernetes.io/pool"] {
            node.set_label(key, Some("a"), IfSet::Keep, "the node's pool");
        }
        let (info, amounts) = (node.system_info(), node.allocatable());
        if let Some((arch, cpus)) = info.get("architecture").zip(amounts.get("cpu")) {
            let machine = format!("{arch}-{cpus}");
            node.set_label("example.com/machine", Some(&machine), IfSet::Keep, "what it reports");
        }
        Ok(())
    }
}

podloom_sdk::export!(node Labeller);
