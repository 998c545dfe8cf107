//! Keeps a pod on the architectures that all its images are built for, and moves it to a preferred one where it can.

use podloom_sdk::prelude::*;

const ARCH: &str = "kubernetes.io/arch";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Architecture {
    /// The architecture to move pods to, such as arm64. Without it, no pod is moved.
    prefer: Option<String>,
    /// The taints of that architecture's nodes, each as key[=value][:Effect].
    taints: Vec<String>,
}

fn rule(operator: &str, values: &[&str]) -> Requirement {
    let values = values.iter().map(|value| (*value).to_owned()).collect();
    Requirement { key: ARCH.into(), operator: operator.into(), values }
}

/// Keeps the pod on these architectures, unless its own rules do so already, or rule them all out.
fn confine(pod: &mut Pod, built_for: &[&str]) {
    let (rules, listed) = (pod.node_rules(), built_for.join(", "));
    let reason = format!("its images are built only for {listed}");
    let elsewhere = rule("NotIn", built_for);
    if !rules.allows(&rule("In", built_for)) {
        pod.warn(&format!("{reason}, and its own rules ask for another architecture"));
    } else if rules.allows(&elsewhere) {
        match built_for {
            [only] => pod.set_node_selector(ARCH, Some(only), IfSet::Keep, &reason),
            _ => pod.require_node(&rule("In", built_for), &reason),
        }
    }
}

impl Architecture {
    fn tolerations(&self) -> Result<Vec<Toleration>, InvalidSetting> {
        let parse = |(index, text): (_, &String)| {
            Ok(text.parse::<Taint>().at_key(format_args!("taints[{index}]"))?.toleration())
        };
        self.taints.iter().enumerate().map(parse).collect()
    }

    /// Says whether the pod is now on that architecture alone.
    fn open_up(&self, pod: &mut Pod, preferred: &str) -> Result<bool, InvalidSetting> {
        let (tolerations, reason) =
            (self.tolerations()?, format!("all its images have {preferred}"));
        let labels = Labels::from([(ARCH.to_owned(), preferred.to_owned())]);
        // A DaemonSet must reach the new nodes, and stay on the old ones.
        let moves = pod.workload_kind() != "DaemonSet";
        if let Some(conflict) = pod.node_rules().conflict(&[(ARCH, preferred)]) {
            pod.note(&format!("not moved to {preferred}: {conflict}"));
            return Ok(false);
        } else if moves && pod.could_run(&labels, &tolerations) == Some(false) {
            pod.note(&format!("not moved to {preferred}: no such node or pool could take it"));
            return Ok(false);
        }
        if moves {
            pod.set_node_selector(ARCH, Some(preferred), IfSet::Keep, &reason);
        }
        tolerations.iter().for_each(|toleration| pod.add_toleration(toleration, &reason));
        Ok(moves)
    }
}

impl Mutator for Architecture {
    const GRANTS: &[&str] = &["node-selector", "node-affinity", "tolerations"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        let known = ["amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64", "loong64"];
        match self.prefer.as_deref() {
            None if !self.taints.is_empty() => Err(InvalidSetting::new(
                "taints",
                "they are for the nodes of `prefer`, which is not set",
            )),
            Some(name) if !known.contains(&name) => Err(InvalidSetting::new(
                "prefer",
                format!("`{name}` is not an architecture of nodes: use {}", known.join(", ")),
            )),
            _ => self.tolerations().map(drop),
        }
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        if pod.node_name().is_some() {
            return Ok(());
        }
        let Some(platforms) = pod.platforms() else {
            let mut images = pod.containers().into_iter().map(|container| container.image);
            let unread = images.find(|image| pod.image_platforms(image).is_none());
            if let Some(image) = unread {
                pod.warn(&format!("it is left as it is, since its image `{image}` cannot be read"));
            }
            return Ok(());
        };
        let os = if pod.node_rules().requires_windows() { "windows" } else { "linux" };
        let of_os =
            platforms.iter().filter_map(|one| one.split_once('/')).filter(|(of, _)| *of == os);
        // A 386 image runs on amd64, and no node is labelled 386.
        let mut built_for = Vec::new();
        for arch in of_os.map(|(_, arch)| if arch == "386" { "amd64" } else { arch }) {
            if !built_for.contains(&arch) {
                built_for.push(arch);
            }
        }
        if built_for.is_empty() {
            pod.warn(&format!(
                "it is left as it is, since its images share no architecture on {os}"
            ));
            return Ok(());
        }
        let is_moved = match self.prefer.as_deref().filter(|name| built_for.contains(name)) {
            Some(preferred) => {
                self.open_up(pod, preferred).map_err(|one| Refusal::Failed(one.to_string()))?
            }
            None => false,
        };
        if !is_moved {
            confine(pod, &built_for);
        }
        Ok(())
    }
}

podloom_sdk::export!(Architecture);
