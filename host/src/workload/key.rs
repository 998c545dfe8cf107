//! What a status, a plan and the controller call a workload.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kinds;
use super::object::ObjectView;

/// Written as KIND/NAMESPACE/NAME.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct WorkloadKey(Arc<str>);

impl WorkloadKey {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self([kind, "/", namespace, "/", name].concat().into())
    }

    /// `namespace` is given apart, since an object in a review or a file may name none.
    pub fn of(view: ObjectView, namespace: &str) -> Self {
        Self::new(&kinds::key_name(view.api_version, view.kind), namespace, view.name())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or("")
    }

    pub fn kind(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    pub fn name(&self) -> &str {
        self.part(2)
    }
}

impl From<&str> for WorkloadKey {
    fn from(written: &str) -> Self {
        Self(written.into())
    }
}

impl fmt::Display for WorkloadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
