//! One class of machines: what a pod can ask of it, and the edits that send a pod there.

use std::fmt;

use podloom_sdk::prelude::*;
use podloom_sdk::{Labels, Toleration};

const OS: &str = "kubernetes.io/os";
const ARCH: &str = "kubernetes.io/arch";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Class {
    /// Selected by kubernetes.io/os, and claimed as os=.
    os: Option<String>,
    /// Selected by kubernetes.io/arch, and claimed as arch=.
    arch: Option<String>,
    /// Further properties that a pod can claim. They are not node labels.
    labels: Labels,
    /// The node labels that mark these machines in this cluster.
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    runtime_class_name: Option<String>,
}

impl Class {
    /// `os` and `arch` under the given keys, then `rest`.
    fn pairs<'a>(
        &'a self,
        keys: [&'a str; 2],
        rest: &'a Labels,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let platform = keys.into_iter().zip([&self.os, &self.arch]);
        let platform = platform.filter_map(|(key, value)| Some((key, value.as_deref()?)));
        platform.chain(rest.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs(["os", "arch"], &self.labels)
    }

    fn selector(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs([OS, ARCH], &self.node_selector)
    }

    pub fn has(&self, wanted: &[(&str, &str)]) -> bool {
        wanted.iter().all(|pair| self.properties().any(|property| property == *pair))
    }

    pub fn check(&self) -> Result<(), String> {
        for (key, value) in self.properties().chain(self.selector()) {
            names::label(key, value)?;
        }
        for pairs in [self.properties().collect::<Vec<_>>(), self.selector().collect()] {
            let clashes =
                |(key, value): &&(&str, &str)| pairs.iter().any(|(k, v)| k == key && v != value);
            if let Some((key, _)) = pairs.iter().find(clashes) {
                return Err(format!("`{key}` contradicts the class's os or arch"));
            }
        }
        self.tolerations.iter().try_for_each(Toleration::check)?;
        self.runtime_class_name.as_deref().map_or(Ok(()), names::dns_subdomain)
    }

    /// What the class needs that the pod's own settings rule out.
    pub fn conflict(&self, pod: &Pod) -> Option<String> {
        self.node_conflict(pod).or_else(|| {
            let (needed, existing) = (self.runtime_class_name.as_ref()?, pod.runtime_class()?);
            (*needed != existing)
                .then(|| format!("the runtime class {needed}, but the pod has {existing}"))
        })
    }

    /// Which of its node labels the pod rules out, and how.
    pub fn node_conflict(&self, pod: &Pod) -> Option<String> {
        let (rules, labels) = (pod.node_rules(), self.selector().collect::<Vec<_>>());
        let conflict = rules.conflict(&labels)?;
        let alone =
            labels.iter().find(|label| rules.conflict(&[**label]).as_ref() == Some(&conflict));
        let blamed = alone.map_or(&labels[..], std::slice::from_ref).iter();
        let blamed: Vec<_> = blamed.map(|(key, value)| format!("{key}={value}")).collect();
        Some(format!("{}, but {conflict}", blamed.join(",")))
    }

    /// False only where it is known that no node or pool of the class could take the pod.
    pub fn may_take(&self, pod: &Pod) -> bool {
        let mut labels = Labels::new();
        labels.extend(self.selector().map(|(key, value)| (key.to_owned(), value.to_owned())));
        // A runtime class brings tolerations of its own, which no plugin can read.
        let any = [Toleration { operator: "Exists".into(), ..Default::default() }];
        let tolerations =
            if self.runtime_class_name.is_some() { &any[..] } else { &self.tolerations };
        pod.could_run(&labels, tolerations) != Some(false)
    }

    pub fn bind(&self, pod: &mut Pod, reason: &str) {
        if let Some(name) = &self.runtime_class_name {
            pod.set_runtime_class(Some(name), IfSet::Replace, reason);
        }
        for (key, value) in self.selector() {
            pod.set_node_selector(key, Some(value), IfSet::Replace, reason);
        }
        for toleration in &self.tolerations {
            pod.add_toleration(toleration, reason);
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.properties().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&all.join(","))
    }
}
