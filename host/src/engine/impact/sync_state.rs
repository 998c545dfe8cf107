//! Where one workload stands with one policy.

use serde_json::Value;

use crate::engine::undo::condense::restarting_pods;
use crate::engine::undo::{Decision, Intent, Write, same_scheduling};
use crate::plugin::sandbox::Failure;
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::workload::template::Setting;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// Not matched, and with no edit of this policy's.
    Unrelated,
    UpToDate,
    Pending {
        matched: bool,
        restarts: bool,
    },
    /// A reason and a message.
    Failed(&'static str, Box<str>),
}

impl Standing {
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
    setting: &Setting,
    witnessed: bool,
) -> Result<Decision<'p>, String> {
    let write =
        Write { witnessed, ..Write::on_stored(policies, setting, object, Intent::Advance(policy)) };
    write.decide().map_err(|fault| fault.to_string())
}

pub fn standing(
    policies: &PolicySet,
    policy: &Policy,
    object: &Value,
    setting: &Setting,
) -> Standing {
    let decision = match advance(policies, policy, object, setting, true) {
        Ok(decision) => decision,
        Err(cause) => return Standing::Failed("Malformed", cause.into()),
    };
    let Some(edited) = decision.edited.first() else { return Standing::Unrelated };
    let base = &edited.base;
    let outcome = &edited.outcome;
    let failure = outcome
        .steps
        .iter()
        .filter(|_| policy.audits())
        .find_map(|step| Some((step.plugin, step.failure.as_ref()?)));
    if let Some(stop) = decision.stop() {
        return Standing::Failed(
            if stop.is_denial() { "Denied" } else { "PluginFailed" },
            stop.problem().message.into(),
        );
    } else if let Some((plugin, failure)) = failure {
        let reason =
            if matches!(failure, Failure::Denied(_)) { "WouldDeny" } else { "PluginFailed" };
        return Standing::Failed(reason, format!("plugin `{plugin}` {failure}").into());
    }
    let matched = match policy.spec.target {
        Target::Templates => !outcome.matched.is_empty(),
        Target::Pods => policy
            .matches(
                &base.around.workload.kind,
                &setting.namespace,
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
            Standing::Pending { matched, restarts: differs && restarting_pods(object) != Some(0) }
        }
        (false, true) => Standing::UpToDate,
        (false, false) => Standing::Unrelated,
    }
}
