//! One step of a rollout, as the controller asks the webhook for it.
//!
//! The controller's write is an empty patch, so its field manager is all that can carry the request.

use serde_json::Value;

use super::decision::Decision;
use crate::plugin::PolicyKind;
use crate::policy::{Policy, PolicySet};

const PREFIX: &str = "podloom-rollout-";
const KEEPS_TEMPLATE: &str = "-record";
/// Parts the hash of a revision from the mark of an undo.
const UNDO: char = '-';
/// A field manager has at most 128 characters. With this many policies, six characters of each revision fit.
pub const MAX_STEP_POLICIES: usize = 15;
const ROOM: usize = 128 - PREFIX.len() - KEEPS_TEMPLATE.len();

pub struct StepRequest<'p> {
    /// In their order. Only these revisions will do, since a replica may be behind the controller.
    pub policies: Vec<&'p Policy>,
    /// The controller has taken no slot, since it expects only the record to change.
    pub keeps_template: bool,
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
        let suffix = if self.keeps_template { KEEPS_TEMPLATE } else { "" };
        format!("{PREFIX}{}{suffix}", revisions.collect::<Vec<_>>().join("."))
    }

    /// `None` unless each revision that it names is that of exactly one of the policies.
    pub fn parse(manager: &str, policies: &'p PolicySet) -> Option<Self> {
        let named = manager.strip_prefix(PREFIX)?;
        let revisions = named.strip_suffix(KEEPS_TEMPLATE);
        let find = |named: &str| {
            let (start, is_undo) =
                named.split_once(UNDO).map_or((named, false), |(start, _)| (start, true));
            let mut found = policies
                .of(PolicyKind::Pod)
                .filter(|policy| policy.revision.starts_with(start) && policy.retiring == is_undo);
            found.next().filter(|_| found.next().is_none())
        };
        let found = revisions.unwrap_or(named).split('.').map(find).collect::<Option<_>>()?;
        Some(Self { policies: found, keeps_template: revisions.is_some() })
    }

    /// Fails if the step would restart pods that the controller does not know of, as when another policy
    /// has changed since it looked.
    pub fn check(&self, stored: &Value, decision: &Decision) -> Result<(), &'static str> {
        match self.keeps_template && decision.changes_template(stored) {
            true => {
                Err("this step would change the template, and the controller expects it to stay")
            }
            false => Ok(()),
        }
    }
}
