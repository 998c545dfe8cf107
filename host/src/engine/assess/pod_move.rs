//! What becomes of one pod on a node that a what-if changes.

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodMove {
    /// Absent for one that a policy's rollout makes, or that is only taken to be running.
    pub pod: Option<Box<str>>,
    pub from: Box<str>,
    /// The node of the pod in its place. The scheduler may well pick another.
    pub to: Option<Box<str>>,
    pub fate: PodFate,
    /// Whether it goes on running, so that this is only about when it is next replaced.
    pub is_later: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PodFate {
    Moves,
    /// The pod in its place finds no node.
    Pending,
    /// Its eviction is refused.
    Stays,
    /// Nothing that is known makes a pod in its place.
    Lost,
}
