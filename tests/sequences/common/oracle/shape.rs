//! What the oracle reads of a template or a Pod.

use serde_json::Value;

use super::super::events::{Edit, Policy, WorkloadSetup};
use super::super::manifests::{Build, FORBIDDEN, GENERAL, OWN_TOLERATION, own_limit};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub image: String,
    limit: Option<String>,
    pub pool: Option<String>,
    has_site: bool,
    /// Their keys, without those that Kubernetes adds to a Pod.
    tolerations: Vec<String>,
}

impl Shape {
    pub fn of(pod: &Value) -> Self {
        let (spec, text) = (&pod["spec"], |value: &Value| value.as_str().map(str::to_owned));
        let container = &spec["containers"][0];
        let keys = spec["tolerations"].as_array().into_iter().flatten();
        let keys = keys.filter_map(|toleration| text(&toleration["key"]));
        Self {
            image: text(&container["image"]).unwrap_or_default(),
            limit: text(&container["resources"]["limits"]["memory"]),
            pool: text(&spec["nodeSelector"]["pool"]),
            has_site: spec["nodeSelector"]["site"].is_string(),
            tolerations: keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect(),
        }
    }

    fn tolerates(&self, key: &str) -> bool {
        self.tolerations.iter().any(|own| own == key)
    }

    /// No owner uses a value that a policy does, so a value shows whose it is.
    pub fn edit(&self, policy: Policy, build: Build) -> Option<Edit> {
        match policy {
            Policy::Memory => Edit::spelt(self.limit.as_ref()?),
            Policy::Pool => Edit::spelt(self.pool.as_ref()?),
            Policy::Guard => {
                (build.has_forbidden && !self.tolerates(FORBIDDEN)).then_some(Edit::Remove)
            }
        }
    }

    /// The tolerations that the guardrails forbid.
    pub fn forbidden(&self) -> impl Iterator<Item = &'static str> {
        [FORBIDDEN, Edit::Gpu.text()].into_iter().filter(|key| self.tolerates(key))
    }

    /// Whether no node would take it.
    pub fn is_stranded(&self, has_spare_node: bool) -> bool {
        match self.pool.as_deref().and_then(Edit::spelt) {
            Some(Edit::Spare) if !has_spare_node => true,
            pool => pool.is_some_and(|pool| !self.tolerates(pool.text())),
        }
    }

    /// The first field that has neither its owner's value nor a policy's.
    pub fn stray_field(&self, setup: &WorkloadSetup, build: Build) -> Option<&'static str> {
        let pool = self.edit(Policy::Pool, build);
        let is_explained = |key: &String| match key.as_str() {
            OWN_TOLERATION => setup.has_tolerations,
            FORBIDDEN => build.has_forbidden,
            key => pool.is_some_and(|pool| pool.text() == key),
        };
        let has_own_limit = self.limit.as_deref() == own_limit(setup);
        let has_own_pool = self.pool.as_deref() == setup.has_pool.then_some(GENERAL);
        let has_own_toleration = self.tolerates(OWN_TOLERATION) == setup.has_tolerations;
        [
            ("image", self.image == build.image_name()),
            ("memory limit", has_own_limit || self.edit(Policy::Memory, build).is_some()),
            ("node selector", self.has_site && (has_own_pool || pool.is_some())),
            ("tolerations", has_own_toleration && self.tolerations.iter().all(is_explained)),
        ]
        .into_iter()
        .find_map(|(field, is_right)| (!is_right).then_some(field))
    }
}
