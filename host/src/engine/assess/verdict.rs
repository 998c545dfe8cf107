//! What a change comes to for one workload.

use serde::Serialize;

use super::blame::Cause;
use super::unchecked::{Unchecked, UntriedPlatforms};
use crate::engine::fit::GrowthDoubt;
use crate::engine::simulation::Caution;
use crate::policy::status::Reason;

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlanVerdict {
    Stranded,
    Blocked,
    Denied,
    /// The outcome hangs on something that was not checked.
    Unknown,
    NeedsNodes,
    LosesNodes,
    /// No Pod of it is known to run, it fitted no node before either, and the edit adds no obstacle.
    AlreadyStranded,
    Fits,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    pub verdict: PlanVerdict,
    pub reason: Option<String>,
    pub cause: Option<Cause>,
    pub next_step: Option<String>,
    pub eligible_before: usize,
    pub eligible_after: usize,
    /// Each has its sentence among the warnings.
    pub cautions: Vec<Caution>,
    pub warnings: Vec<String>,
    pub unchecked: Vec<Unchecked>,
    /// Whether some node that could take its pods no longer can.
    #[serde(skip)]
    pub loses_some_node: bool,
    #[serde(skip)]
    pub untried: Option<Box<UntriedPlatforms>>,
}

/// Something that stands against a step of the controller's.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: Reason,
    pub why: String,
}

fn extend_new<T: PartialEq>(all: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

impl PlanVerdict {
    /// Whether it fails a plan.
    pub fn is_bad(self) -> bool {
        self <= Self::Unknown
    }
}

impl Assessment {
    pub(super) fn fitting(eligible_before: usize, eligible_after: usize) -> Self {
        Self {
            verdict: PlanVerdict::Fits,
            reason: None,
            cause: None,
            next_step: None,
            eligible_before,
            eligible_after,
            cautions: Vec::new(),
            warnings: Vec::new(),
            unchecked: Vec::new(),
            loses_some_node: false,
            untried: None,
        }
    }

    /// For two things that happen to one workload, `later` after this one. The worse gives the verdict.
    pub(super) fn add(&mut self, mut later: Self) {
        let eligible = (self.eligible_before, later.eligible_after);
        if later.verdict < self.verdict {
            std::mem::swap(self, &mut later);
        }
        (self.eligible_before, self.eligible_after) = eligible;
        let other = later.finding().filter(|other| Some(other) != self.finding().as_ref());
        extend_new(&mut self.warnings, other.into_iter().chain(later.warnings));
        extend_new(&mut self.cautions, later.cautions);
        extend_new(&mut self.unchecked, later.unchecked);
    }

    /// The reason with its cause.
    pub fn finding(&self) -> Option<String> {
        let cause = self.cause.as_ref().map(|cause| format!("; caused by {cause}"));
        Some(format!("{}{}", self.reason.as_ref()?, cause.unwrap_or_default()))
    }

    /// What a bad verdict means for a step.
    pub(super) fn hold(&self) -> Option<Hold> {
        let (finding, advice) = (self.finding()?, self.next_step.as_deref().unwrap_or(""));
        let (reason, why) = match self.verdict {
            PlanVerdict::Stranded => (Reason::WouldStrand, finding),
            PlanVerdict::Blocked => (Reason::WouldBlock, format!("{finding}; {advice}")),
            PlanVerdict::Denied => (Reason::Denied, finding),
            PlanVerdict::Unknown => (Reason::Unchecked, format!("{finding}; {advice}")),
            _ => return None,
        };
        Some(Hold { reason, why })
    }

    /// For one that hangs on a pool which may or may not grow.
    pub(super) fn in_doubt(self, GrowthDoubt { why, next_step }: &GrowthDoubt) -> Self {
        let (reason, next_step) = (Some(why.clone()), Some(next_step.clone()));
        Self { verdict: PlanVerdict::Unknown, reason, next_step, ..self }
    }

    pub(super) fn caution(&mut self, kind: Caution, text: String) {
        extend_new(&mut self.cautions, [kind]);
        self.warnings.push(text);
    }
}
