//! Which edit is to blame for an outcome. Every verdict's cause comes from here, and so does the blame in `why`.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::engine::fit::limit_range;
use crate::model::edit::{Change, Path};
use crate::snapshot::usage::ClusterUsage;
use crate::workload::Template;

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Plugin {
        policy: String,
        plugin: String,
    },
    /// The loss of an edit, with the policy that had made it if that is known.
    Undo {
        policy: Option<String>,
    },
}

/// What one call of a plugin wrote.
#[derive(Clone)]
pub struct CallEdits {
    pub policy: String,
    pub plugin: String,
    pub edits: Vec<(Path, Change)>,
}

/// The calls that may be to blame for what a change comes to.
pub struct Suspects {
    /// Those whose edits it brings, in the order in which they were made.
    pub added: Vec<CallEdits>,
    /// Those whose edits it takes away.
    pub lost: Vec<CallEdits>,
    /// Its LimitRanges fill in the amounts that are taken out with a call.
    pub usage: Arc<ClusterUsage>,
}

impl Cause {
    /// Whether leaving the workload out of a policy would take it away.
    pub(super) fn is_an_edit(&self) -> bool {
        matches!(self, Self::Plugin { .. })
    }

    pub fn policy(&self) -> Option<&str> {
        match self {
            Self::Plugin { policy, .. } => Some(policy),
            Self::Undo { policy } => policy.as_deref(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plugin { policy, plugin } => write!(f, "policy `{policy}`, plugin `{plugin}`"),
            Self::Undo { policy: None } => f.write_str("taking back an earlier edit"),
            Self::Undo { policy: Some(policy) } => {
                write!(f, "taking back an earlier edit of policy `{policy}`")
            }
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl CallEdits {
    fn as_cause(&self) -> Cause {
        Cause::Plugin { policy: self.policy.clone(), plugin: self.plugin.clone() }
    }

    pub(super) fn is_missing_from(&self, view: &Value) -> bool {
        self.edits.iter().any(|(path, change)| !change.stands(path, view))
    }

    /// False if a later edit has changed some of what it wrote, which then stays.
    pub(super) fn take_out(&self, view: &mut Value) -> bool {
        let mut is_whole = true;
        for (path, change) in self.edits.iter().rev() {
            is_whole &= change.stands(path, view) && change.revert(path, view).is_some();
        }
        is_whole
    }
}

impl Suspects {
    /// The pod without the edits that the change brings.
    pub(super) fn taken_out(&self, pod: &Template) -> Value {
        let mut view = Value::clone(&pod.view);
        self.added.iter().rev().for_each(|call| _ = call.take_out(&mut view));
        view
    }

    /// The call that makes the difference, with the pod as it is once cured. It is the last one without which the pod
    /// is cured: alone if there is one, or else together with all later ones. Failing that, it is a lost one.
    pub fn cure(
        &self,
        pod: &Template,
        mut is_cured: impl FnMut(&Template) -> bool,
    ) -> Option<(Cause, Template)> {
        let mut cured = |change: &dyn Fn(&mut Value)| {
            let mut view = Value::clone(&pod.view);
            change(&mut view);
            Some(limit_range::with_defaults(&pod.with_view(view), &self.usage))
                .filter(&mut is_cured)
        };
        let firsts = (0..self.added.len()).rev();
        let alone = firsts.clone().map(|first| &self.added[first..=first]);
        for calls in alone.chain(firsts.skip(1).map(|first| &self.added[first..])) {
            let take_out =
                |view: &mut Value| calls.iter().rev().for_each(|one| _ = one.take_out(view));
            if let Some(pod) = cured(&take_out) {
                return Some((calls[0].as_cause(), pod));
            }
        }
        self.lost.iter().find_map(|call| {
            let put_back = |view: &mut Value| {
                call.edits.iter().for_each(|(path, change)| _ = change.apply(path, view))
            };
            Some((Cause::Undo { policy: Some(call.policy.clone()) }, cured(&put_back)?))
        })
    }

    /// For an outcome that the change is known to cause. With no [cure](Self::cure), the blame goes to a call that
    /// cannot be taken out, or else to the loss of an earlier edit.
    pub fn blame(&self, pod: &Template, is_cured: impl FnMut(&Template) -> bool) -> Cause {
        if let Some((cause, _)) = self.cure(pod, is_cured) {
            return cause;
        }
        let mut view = Value::clone(&pod.view);
        let overwritten = self.added.iter().rev().filter(|call| !call.take_out(&mut view)).last();
        let policy = self.lost.first().map(|call| call.policy.clone());
        overwritten.map_or(Cause::Undo { policy }, CallEdits::as_cause)
    }
}
