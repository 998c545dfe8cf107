//! Where one workload stands with one policy.

use serde_json::Value;

use crate::engine::undo::{Decision, Intent, Write, same_scheduling};
use crate::plugin::sandbox::Failure;
use crate::policy::spec::Target;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicySet};
use crate::workload::EvalContext;
use crate::workload::health::restarting_pods;

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    /// Not matched, and with no edit of this policy's.
    Unrelated,
    UpToDate,
    Pending {
        matched: bool,
        restarts: bool,
    },
    Failed(Reason, Box<str>),
}

impl SyncState {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending { .. })
    }

    pub fn is_matched(&self) -> bool {
        !matches!(self, Self::Unrelated | Self::Pending { matched: false, .. })
    }
}

/// What advancing one policy would make of an object.
pub fn advance<'p>(
    policies: &'p PolicySet,
    policy: &'p Policy,
    object: &Value,
    context: &EvalContext,
    witnessed: bool,
) -> Result<Decision<'p>, String> {
    let write =
        Write { witnessed, ..Write::on_stored(policies, context, object, Intent::Advance(policy)) };
    write.decide().map_err(|error| error.to_string())
}

pub fn sync_state(
    policies: &PolicySet,
    policy: &Policy,
    object: &Value,
    context: &EvalContext,
) -> SyncState {
    let decision = match advance(policies, policy, object, context, true) {
        Ok(decision) => decision,
        Err(cause) => return SyncState::Failed(Reason::Malformed, cause.into()),
    };
    let Some(edited) = decision.edited.first() else { return SyncState::Unrelated };
    let base = &edited.base;
    let outcome = &edited.outcome;
    let failure = outcome
        .steps
        .iter()
        .filter(|_| policy.audits())
        .find_map(|step| Some((step.plugin, step.failure.as_ref()?)));
    if let Some(stop) = decision.stop() {
        return SyncState::Failed(
            if stop.is_denial() { Reason::Denied } else { Reason::PluginFailed },
            stop.problem().message.into(),
        );
    } else if let Some((plugin, failure)) = failure {
        let reason = if matches!(failure, Failure::Denied(_)) {
            Reason::WouldDeny
        } else {
            Reason::PluginFailed
        };
        return SyncState::Failed(reason, format!("plugin `{plugin}` {failure}").into());
    }
    let matched = match policy.spec.target {
        Target::Templates => !outcome.matched.is_empty(),
        Target::Pods => policy
            .matches(
                &base.context.workload.kind,
                &context.namespace,
                &base.view["metadata"]["labels"],
            )
            .is_ok(),
    };
    let template = |holder| base.path.get(holder).unwrap_or(&Value::Null);
    let differs = match policy.audits() {
        // Where the policy was enforced before, its edits may be there already.
        true => outcome
            .steps
            .iter()
            .flat_map(|step| &step.entries.edits)
            .any(|edit| !edit.change.stands(&edit.path, template(object))),
        false => !same_scheduling(template(object), template(&decision.object)),
    };
    match (differs || (decision.own_edits_changed && !policy.audits()), matched) {
        (true, _) => {
            SyncState::Pending { matched, restarts: differs && restarting_pods(object) != Some(0) }
        }
        (false, true) => SyncState::UpToDate,
        (false, false) => SyncState::Unrelated,
    }
}
