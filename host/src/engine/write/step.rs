//! One step of a rollout, as the controller asks the webhook for it.
//!
//! The controller's write is an empty patch, so its field manager is all that can carry the request.

use serde_json::Value;

use super::decision::Decision;
use super::request::Intent;
use crate::plugin::PolicyKind;
use crate::policy::{Policy, PolicySet};

const PREFIX: &str = "podloom-rollout-";
/// Parts the hash of a revision from the mark of an undo.
const UNDO: char = '-';
/// A field manager has at most 128 characters. With this many policies, six characters of each revision fit.
pub const MAX_STEP_POLICIES: usize = 15;
/// Less the kind's letter, the generation and a dot.
const ROOM: usize = 128 - PREFIX.len() - 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    /// Brings the policies' edits up to date.
    Advance,
    /// The same, where only the record is expected to change, and so no slot has been taken.
    Record,
    /// Gives the workload the edits that it had from them before.
    Revert,
}

const LETTERS: [(StepKind, char); 3] =
    [(StepKind::Advance, 'a'), (StepKind::Record, 'n'), (StepKind::Revert, 'r')];

pub struct StepRequest<'p> {
    /// In their order. Only these revisions will do, since a replica may be behind the controller.
    pub policies: Vec<&'p Policy>,
    pub kind: StepKind,
    /// The workload's, as the controller saw it. Only the lowest bits are sent.
    pub generation: i64,
}

impl<'p> StepRequest<'p> {
    pub const MANAGER_PREFIX: &'static str = PREFIX;

    pub fn manager(&self) -> String {
        let width = ROOM / self.policies.len().max(1) - 1;
        let revisions = self.policies.iter().map(|policy| match policy.revision.get(..width) {
            Some(start) if policy.retiring && !start.contains(UNDO) => {
                format!("{}{UNDO}", &start[..width - 1])
            }
            start => start.unwrap_or(&policy.revision).to_owned(),
        });
        let letter =
            LETTERS.iter().find(|(kind, _)| *kind == self.kind).map_or('a', |(_, letter)| *letter);
        let revisions = revisions.collect::<Vec<_>>().join(".");
        format!("{PREFIX}{letter}{:04x}.{revisions}", self.generation as u16)
    }

    /// `None` unless each revision that it names is that of exactly one of the policies.
    pub fn parse(manager: &str, policies: &'p PolicySet) -> Option<Self> {
        let (head, revisions) = manager.strip_prefix(PREFIX)?.split_once('.')?;
        let (kind, generation) =
            LETTERS.iter().find_map(|(kind, letter)| Some((*kind, head.strip_prefix(*letter)?)))?;
        let find = |named: &str| {
            let (start, is_undo) =
                named.split_once(UNDO).map_or((named, false), |(start, _)| (start, true));
            let mut found = policies
                .of(PolicyKind::Pod)
                .filter(|policy| policy.revision.starts_with(start) && policy.retiring == is_undo);
            found.next().filter(|_| found.next().is_none())
        };
        Some(Self {
            policies: revisions.split('.').map(find).collect::<Option<_>>()?,
            kind,
            generation: i64::from_str_radix(generation, 16).ok()?,
        })
    }

    pub fn intent(&self) -> Intent<'p> {
        match self.kind {
            StepKind::Advance | StepKind::Record => Intent::Advance(self.policies.clone()),
            StepKind::Revert => Intent::Revert(self.policies.clone()),
        }
    }

    /// Fails if the step would do what the controller has not decided on, because something has changed since it
    /// looked.
    pub fn check(&self, stored: &Value, decision: &Decision) -> Result<(), &'static str> {
        if stored["metadata"]["generation"].as_i64().unwrap_or(0) as u16 != self.generation as u16 {
            Err("the workload has changed since the controller looked at it")
        } else if self.kind == StepKind::Record && decision.changes_template(stored) {
            Err("this step would change the template, and the controller expects it to stay")
        } else if self.kind != StepKind::Revert
            && self.policies.iter().any(|policy| decision.awaited_image(policy).is_some())
        {
            Err("an image's registry has answered the controller, and not yet this replica")
        } else {
            Ok(())
        }
    }
}
