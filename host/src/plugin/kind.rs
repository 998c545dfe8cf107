//! What a plugin works on, and so which kind of policy can name it.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyKind {
    Pod,
    Node,
}

impl PolicyKind {
    pub const ALL: [Self; 2] = [Self::Pod, Self::Node];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "SchedulingPolicy",
            Self::Node => "NodePolicy",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Pod => "schedulingpolicies",
            Self::Node => "nodepolicies",
        }
    }
}
