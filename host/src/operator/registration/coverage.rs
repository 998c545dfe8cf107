//! What the registration covers. It is stored beside the webhooks that are made from it, so that any
//! replica can add a workload to it, whichever policies that replica has seen.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::foreign::ForeignPatterns;
use super::scope::{Purpose, Scope};

pub const COVERAGE: &str = "podloom.dev/coverage";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coverage {
    pub scopes: Vec<Scope>,
    pub foreign: ForeignPatterns,
    /// Only while there is a NodePolicy, since some platforms refuse any webhook that names nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nodes: bool,
}

impl Coverage {
    /// If not, it does not matter which Pods inherit.
    pub fn edits_templates(&self) -> bool {
        self.scopes
            .iter()
            .any(|scope| matches!(scope.purpose, Purpose::EditTemplates | Purpose::AuditTemplates))
    }

    pub fn of(configuration: &Value) -> Option<Self> {
        serde_json::from_str(configuration["metadata"]["annotations"][COVERAGE].as_str()?).ok()
    }
}
