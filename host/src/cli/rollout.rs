//! `podloom rollout`.

use jiff::Timestamp;
use kube::api::Patch;
use serde_json::{Value, json};

use super::args::{RolloutArgs, RolloutCommand};
use super::{console, installed, live};
use crate::cluster::{self, Cluster, resources};
use crate::plugin::PolicyKind;
use crate::policy::status::{APPROVAL_ANNOTATION, RETRY_ANNOTATION};
use crate::report::status::PolicyReport;
use crate::support::error::{Problem, Result};

/// The patch that approves the canary. It names the revision, so it approves no later one.
fn approval(policy: &PolicyReport, document: &Value, wanted: Option<&str>) -> Result<Value> {
    let (name, revision) = (&policy.name, &policy.status.revision);
    let refuse = |why: String| Problem::refusal(format!("policy `{name}` is not approved: {why}"));
    if document["spec"]["rollout"]["canary"].is_null() {
        return Err(refuse("it has no rollout.canary".to_owned())
            .hint(format!("`podloom status {name}` shows what it waits for")));
    } else if !policy.is_ready() || policy.status.is_halted() {
        return Err(refuse(format!("it is {}: {}", policy.state, policy.message)));
    } else if let Some(wanted) = wanted.filter(|wanted| wanted != revision) {
        return Err(refuse(format!("its revision is {revision} now, and not {wanted}"))
            .hint(format!("`podloom status {name}` shows what that would change")));
    }
    Ok(json!({"metadata": {"annotations": {APPROVAL_ANNOTATION: revision}}}))
}

async fn steer(
    command: &RolloutCommand,
    RolloutArgs { policy: name, connection }: &RolloutArgs,
) -> Result<()> {
    let cluster = Cluster::connect(connection).await?;
    let (kind, document) =
        installed::read(&cluster, &[PolicyKind::Pod], Some(name)).await?.documents.swap_remove(0);
    let policy = PolicyReport::new(kind, &document);
    let paused = |value: Value| json!({"spec": {"rollout": {"paused": value}}});
    let (patch, done) = match command {
        RolloutCommand::Pause(_) => (paused(true.into()), "is paused".to_owned()),
        RolloutCommand::Resume(_) => (paused(Value::Null), "is resumed".to_owned()),
        RolloutCommand::Retry(_) if !policy.status.is_halted() => {
            return Err(Problem::refusal(format!("the rollout of policy `{name}` is not halted"))
                .hint(format!("`podloom status {name}` shows how it stands")));
        }
        RolloutCommand::Retry(_) => (
            json!({"metadata": {"annotations": {RETRY_ANNOTATION: Timestamp::now().to_string()}}}),
            "tries again".to_owned(),
        ),
        RolloutCommand::Approve { revision, .. } => (
            approval(&policy, &document, revision.as_deref())?,
            format!("is approved at revision {}", policy.status.revision),
        ),
    };
    let (api, params) =
        (cluster.api(&resources::policies(kind), None), cluster::manager("podloom-cli"));
    let patched = cluster::call(api.patch(name, &params, &Patch::Merge(patch))).await;
    patched.map_err(|error| error.explain(format_args!("patch the SchedulingPolicy `{name}`")))?;
    if policy.existing.as_deref() == Some("Never") || policy.mode == "Audit" {
        console::warnings(&[format!(
            "the controller starts no workload for policy `{name}` anyway"
        )]);
    } else if policy.status.is_halted() && !matches!(command, RolloutCommand::Retry(_)) {
        console::warnings(&[format!("its rollout stays halted: {}", policy.message)]);
    }
    console::data(format!("policy `{name}` {done}\n"))
}

pub fn run(command: &RolloutCommand) -> Result<()> {
    let (RolloutCommand::Pause(args)
    | RolloutCommand::Resume(args)
    | RolloutCommand::Retry(args)
    | RolloutCommand::Approve { args, .. }) = command;
    live::runtime()?.block_on(steer(command, args))
}
