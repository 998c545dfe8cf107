//! cluster-autoscaler's node groups, as its status shows them. It does not say which nodes a group has, so that is
//! told from the names that the clouds give to both.

use serde_json::Value;

use crate::manifest::Source;
use crate::model::types::Labels;
use crate::workload::attachments::items;

#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler(pub Vec<GroupSize>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupSize {
    /// Without the rest of its URL.
    pub name: String,
    pub now: u64,
    pub most: u64,
    /// Whether it is unhealthy, or backs off after failing to grow.
    pub is_failing: bool,
}

impl GroupSize {
    fn new(name: &str, sizes: [Option<u64>; 2], is_failing: bool) -> Self {
        let name = name.rsplit('/').next().unwrap_or(name).to_owned();
        let [now, most] = sizes.map(|size| size.unwrap_or(0));
        Self { name, now, most, is_failing }
    }

    pub fn spare(&self) -> u64 {
        self.most.saturating_sub(self.now)
    }

    /// How much of its name the node's name starts with, as on GKE and AKS, and under Cluster API.
    pub fn in_node_name(&self, node: &str) -> Option<usize> {
        let stem = self.name.trim_end_matches("-grp");
        let rest = node.strip_prefix(stem).filter(|_| !stem.is_empty())?;
        (rest.is_empty() || rest.starts_with('-') || stem.ends_with("-vmss")).then_some(stem.len())
    }

    /// Whether this label names it, as on EKS, and with eksctl or kOps.
    pub fn is_named_by(&self, key: &str, value: &str) -> bool {
        let is_id =
            |id: &str| id.len() >= 8 && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        let after = |start: &str| self.name.strip_prefix(start)?.strip_prefix(value);
        is_group_label(key)
            && !value.is_empty()
            && (after("").is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || after("eks-").is_some_and(|rest| rest.starts_with('-') && is_id(rest))
                || self.name.contains(&format!("-nodegroup-{value}-NodeGroup")))
    }
}

pub fn is_group_label(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.contains("pool") || name.contains("group")
}

impl Autoscaler {
    /// The status is YAML since version 1.30, and prose before.
    pub fn of(status: &str) -> Self {
        let mut groups = Vec::new();
        let of_yaml = |group: &Value| {
            let health = &group["health"];
            let is_failing =
                health["status"] == "Unhealthy" || group["scaleUp"]["status"] == "Backoff";
            let sizes = ["cloudProviderTarget", "maxSize"].map(|key| health[key].as_u64());
            GroupSize::new(group["name"].as_str().unwrap_or(""), sizes, is_failing)
        };
        let _ = Source::from_bytes(String::new(), None, status.into()).and_then(|source| {
            source.each_document(|document| {
                groups.extend(items(&document.value()["nodeGroups"]).map(of_yaml));
                Ok(())
            })
        });
        let of_prose = |part: &str| {
            let number = |key: &str| {
                part.split_once(key)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
            };
            let sizes = [number("cloudProviderTarget="), Some(number("maxSize=")?)];
            let is_failing = part.contains("Unhealthy") || part.contains("Backoff");
            Some(GroupSize::new(part.split_whitespace().next()?, sizes, is_failing))
        };
        groups.extend(status.split("Name:").filter_map(of_prose));
        Self(groups)
    }

    /// One that can grow from zero, and that a pod's selector seems to name. Its labels are not known.
    pub fn empty_group_for(&self, selector: &Labels) -> Option<&GroupSize> {
        let is_meant = |group: &GroupSize, key: &str, value: &str| {
            group.is_named_by(key, value)
                || (is_group_label(key) && group.name.contains(&format!("-{value}-")))
        };
        self.empty_groups()
            .find(|group| selector.iter().any(|(key, value)| is_meant(group, key, value)))
    }

    pub fn empty_groups(&self) -> impl Iterator<Item = &GroupSize> {
        self.0.iter().filter(|group| group.now == 0 && group.most > 0)
    }
}
