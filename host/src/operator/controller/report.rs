//! Writes a policy's status, and Events.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use serde_json::{Value, json};

use crate::cluster::{self, Cluster, resources};
use crate::operator::policies::{PolicyDocument, PolicyDocuments, PolicyLoad};
use crate::plugin::PolicyKind;
use crate::policy::status::{ConditionType, PolicyCondition, PolicyStatus, Reason};
use crate::support::crypto::sha256;
use crate::support::text::{count, one_line};
use crate::support::time;
use crate::workload::ObjectView;

pub struct Reporter<'a> {
    cluster: &'a Cluster,
    policy_kind: PolicyKind,
    recorder: Recorder,
    /// For each policy, what we last stored and the versions that it replaced, while the cache shows one.
    written: HashMap<String, (Arc<PolicyDocument>, Vec<Value>)>,
}

/// The part of a status that both kinds of policy have.
pub fn base_status(document: &Value, old: &PolicyStatus, load: &PolicyLoad) -> PolicyStatus {
    let load = load.clone().with_lookup_trouble();
    let active_since = match old.active_since.as_str() {
        "" if load.generation == 1 => {
            document["metadata"]["creationTimestamp"].as_str().unwrap_or("").to_owned()
        }
        since if old.observed_generation == load.generation => since.to_owned(),
        _ => time::written(Timestamp::now()),
    };
    let mut status = PolicyStatus {
        observed_generation: load.generation,
        mode: load
            .policy
            .as_ref()
            .map_or("", |policy| if policy.audits() { "Audit" } else { "Enforce" })
            .to_owned(),
        revision: load.policy.as_ref().map(|policy| policy.revision.clone()).unwrap_or_default(),
        serves_last_good: load.serves_last_good,
        plugins: load.plugins.clone(),
        warnings: load
            .policy
            .iter()
            .flat_map(|policy| &policy.warnings)
            .map(|w| one_line(w))
            .collect(),
        active_since,
        ..Default::default()
    };
    let (reason, message) = load
        .not_ready
        .as_ref()
        .map_or((Reason::Loaded, ""), |(reason, message)| (*reason, message));
    status.set_condition(
        old,
        ConditionType::Ready,
        load.not_ready.is_none(),
        reason,
        message,
        Timestamp::now(),
    );
    status
}

impl<'a> Reporter<'a> {
    pub fn new(cluster: &'a Cluster, policy_kind: PolicyKind) -> Self {
        Self {
            cluster,
            policy_kind,
            recorder: Recorder::new(cluster.client.clone(), "podloom".into()),
            written: HashMap::new(),
        }
    }

    /// The policies as they are stored now, by name.
    pub fn documents(
        &mut self,
        documents: &PolicyDocuments,
    ) -> BTreeMap<String, Arc<PolicyDocument>> {
        let mut all = documents.of(self.policy_kind).read().clone();
        self.written.retain(|name, (latest, replaced)| {
            let stale = all
                .get_mut(name)
                .filter(|cached| replaced.contains(&cached.object["metadata"]["resourceVersion"]));
            stale.map(|cached| *cached = latest.clone()).is_some()
        });
        all
    }

    /// Patches a policy unless it has changed meanwhile, and says whether that worked.
    pub async fn amend(&mut self, document: &Value, patch: Value) -> bool {
        let name = ObjectView::of(document).name();
        let version = &document["metadata"]["resourceVersion"];
        match self.cluster.amend(&resources::policies(self.policy_kind), document, patch).await {
            Ok(written) if written["metadata"]["resourceVersion"] == *version => {}
            Ok(written) => {
                let (latest, replaced) = self.written.entry(name.to_owned()).or_default();
                *latest = PolicyDocument::new(written);
                replaced.push(version.clone());
            }
            Err(error) => {
                if !matches!(error.code, 404 | 409) {
                    tracing::warn!(policy = name, %error, "cannot write to a policy");
                }
                return false;
            }
        }
        true
    }

    /// Stores a status that differs from the old one, with an Event for each new trouble. True when the
    /// stored status is now this one.
    pub async fn publish(
        &mut self,
        document: &Value,
        old: &PolicyStatus,
        new: &PolicyStatus,
    ) -> bool {
        if old == new {
            return true;
        } else if !self.amend(document, json!({"status": new})).await {
            return false;
        }
        for condition in &new.conditions {
            let is_trouble = (condition.r#type == ConditionType::Ready)
                != (condition.status == "True")
                && condition.r#type != ConditionType::Progressing
                && condition.reason != Reason::Loading;
            let is_same = |earlier: &PolicyCondition| {
                earlier.r#type == condition.r#type && earlier.reason == condition.reason
            };
            if is_trouble && !old.conditions.iter().any(is_same) {
                self.event(document, EventType::Warning, condition.reason, &condition.message)
                    .await;
            }
        }
        for warning in new.warnings.iter().filter(|warning| !old.warnings.contains(warning)) {
            self.event(document, EventType::Warning, Reason::PluginWarning, warning).await;
        }
        self.progress_events(document, old, new).await;
        true
    }

    /// For a rollout that starts, comes to wait for someone, or ends.
    pub async fn progress_events(&self, document: &Value, old: &PolicyStatus, new: &PolicyStatus) {
        let Some(PolicyCondition { reason, message, .. }) =
            new.condition(ConditionType::Progressing)
        else {
            return;
        };
        let revision = &new.revision;
        let tell =
            async |reason, note: &str| self.event(document, EventType::Normal, reason, note).await;
        if new.is_under_way()
            && !old.is_under_way()
            && new.pending + new.failed + new.in_flight.len() > 0
        {
            let note = format!(
                "revision {revision} has {} to reach",
                count(new.pending + new.failed, "workload")
            );
            tell(Reason::RolloutStarted, &note).await;
        }
        match reason {
            _ if old
                .condition(ConditionType::Progressing)
                .is_some_and(|earlier| earlier.reason == *reason) => {}
            Reason::Complete if old.is_under_way() => {
                tell(Reason::RolloutComplete, &format!("revision {revision} has rolled out")).await
            }
            Reason::Paused | Reason::AwaitingApproval | Reason::OutsideWindow => {
                tell(*reason, message).await
            }
            _ => {}
        }
    }

    pub async fn event(&self, about: &Value, type_: EventType, reason: Reason, note: &str) {
        let subject = ObjectView::of(about);
        let reference = ObjectReference {
            api_version: Some(subject.api_version.to_owned()),
            kind: Some(subject.kind.to_owned()),
            name: Some(subject.name().to_owned()),
            namespace: subject.namespace().map(str::to_owned),
            uid: about["metadata"]["uid"].as_str().map(str::to_owned),
            ..Default::default()
        };
        tracing::info!(object = subject.to_string(), %reason, note, "event");
        // The recorder folds events with the same action into a series and keeps the first note.
        let action = format!("{reason}-{}", &sha256(note.as_bytes())[..8]);
        let event = Event {
            type_,
            reason: reason.to_string(),
            note: Some(one_line(note)),
            action,
            secondary: None,
        };
        if let Err(error) = cluster::call(self.recorder.publish(&event, &reference)).await {
            tracing::warn!(%error, "cannot write an Event");
        }
    }
}
