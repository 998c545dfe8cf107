//! The checks of a survey, and what they find.

use std::fmt;

use serde::{Serialize, Serializer};

use super::mend::Mend;
use crate::engine::fit::Obstacle;
use crate::engine::simulation::Stall;
use crate::workload::WorkloadKey;

/// On a workload, the checks that it is spared, with commas between them.
pub const SKIP_ANNOTATION: &str = "podloom.dev/skip-checks";

/// The errors come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    Pending,
    CannotReschedule,
    CannotRollOut,
    BlocksDrain,
    OneNode,
    OneZone,
    ZoneLoss,
    AllOnSpot,
    ToleratesEverything,
    HoldsAccelerator,
    NoRequests,
    OutOfPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
}

pub struct SurveyFinding {
    pub check: Check,
    pub workload: WorkloadKey,
    /// It is the same for all workloads that have this fault for the same reason.
    pub cause: Box<str>,
    pub message: Box<str>,
    pub next_step: Box<str>,
    pub mend: Option<Mend>,
}

impl Check {
    pub const ALL: [Self; 12] = [
        Self::Pending,
        Self::CannotReschedule,
        Self::CannotRollOut,
        Self::BlocksDrain,
        Self::OneNode,
        Self::OneZone,
        Self::ZoneLoss,
        Self::AllOnSpot,
        Self::ToleratesEverything,
        Self::HoldsAccelerator,
        Self::NoRequests,
        Self::OutOfPolicy,
    ];

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Pending => ("pending", "Pods wait for a node"),
            Self::CannotReschedule => ("cannotReschedule", "A new Pod would not run"),
            Self::CannotRollOut => ("cannotRollOut", "The next rollout would stall"),
            Self::BlocksDrain => ("blocksDrain", "Pods can never be evicted"),
            Self::OneNode => ("oneNode", "All replicas run on one node"),
            Self::OneZone => ("oneZone", "All replicas run in one zone"),
            Self::ZoneLoss => ("zoneLoss", "Replicas would not come back after the loss of a zone"),
            Self::AllOnSpot => ("allOnSpot", "All replicas run on spot nodes"),
            Self::ToleratesEverything => ("toleratesEverything", "Pods tolerate every taint"),
            Self::HoldsAccelerator => {
                ("holdsAccelerator", "Pods take room on GPU nodes and use no GPU")
            }
            Self::NoRequests => ("noRequests", "Pods lack a request"),
            Self::OutOfPolicy => ("outOfPolicy", "Workloads are out of line with a policy"),
        }
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn title(self) -> &'static str {
        self.words().1
    }

    pub fn severity(self) -> Severity {
        if self <= Self::BlocksDrain { Severity::Error } else { Severity::Warning }
    }

    pub(super) fn needs_pods(self) -> bool {
        use Check::{
            AllOnSpot, CannotReschedule, HoldsAccelerator, OneNode, OneZone, Pending, ZoneLoss,
        };
        matches!(
            self,
            Pending
                | CannotReschedule
                | OneNode
                | OneZone
                | ZoneLoss
                | AllOnSpot
                | HoldsAccelerator
        )
    }

    pub(super) fn needs_nodes(self) -> bool {
        self == Self::CannotRollOut || (self.needs_pods() && self != Self::Pending)
    }
}

impl Serialize for Check {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

impl SurveyFinding {
    pub(super) fn new(
        check: Check,
        workload: &WorkloadKey,
        cause: &str,
        message: &str,
        next_step: &str,
    ) -> Self {
        let (cause, message, next_step) = (cause.into(), message.into(), next_step.into());
        Self { check, workload: workload.clone(), cause, message, next_step, mend: None }
    }

    pub(super) fn mended_by(self, mend: Option<Mend>) -> Self {
        Self { mend, ..self }
    }
}

/// The cause in words that leave out what differs between workloads, such as amounts and the names of claims.
pub(super) fn cause_of_obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Gone => "no other node suits them".to_owned(),
        Obstacle::Volume { .. } => {
            "the nodes that they could use cannot reach their volumes".to_owned()
        }
        Obstacle::ClaimInUse(_) | Obstacle::ClaimElsewhere(_) => {
            "a new pod cannot have a claim while an old one has it".to_owned()
        }
        Obstacle::NoRoom { resource, .. } if resource != "pods" => {
            format!("the nodes that they could use have too little {resource} free")
        }
        Obstacle::TooSmall { resource, .. } => {
            format!("they ask for more {resource} than a node has")
        }
        other => format!("the nodes {}", other.predicate(true)),
    }
}

pub(super) fn cause_of_stall(stall: &Stall) -> String {
    match stall {
        Stall::Quota { .. } => "their namespace's quota is used up".to_owned(),
        Stall::NoNode { pool_limits, .. } if !pool_limits.is_empty() => pool_limits.join(", and "),
        other => other.last_obstacle().map_or_else(|| other.to_string(), cause_of_obstacle),
    }
}
