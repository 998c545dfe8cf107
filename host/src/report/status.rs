//! What `status` says. All of it comes from what the operator has written on the policies and its Lease.

use serde::Serialize;
use serde_json::Value;

use super::format::printable_lines;
use crate::plugin::PolicyKind;
use crate::policy::rollout_status::{InFlight, Phase};
use crate::policy::status::{ConditionType, GatedNode, OutOfLine, PodCounts, PolicyStatus, Reason};
use crate::support::text::{printable, table};
use crate::workload::{ObjectView, WorkloadKey};

const UNSEEN: &str = "the operator has not reported on this version; check that it is running";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    pub operator: OperatorState,
    pub policies: Vec<PolicyReport>,
    pub not_seen: Vec<String>,
}

/// Whether a replica leads, and so keeps the statuses current.
#[derive(Default, Serialize)]
#[serde(tag = "state", rename_all_fields = "camelCase")]
pub enum OperatorState {
    Running,
    Down {
        last_seen: String,
    },
    #[default]
    Unknown,
}

impl OperatorState {
    pub fn outage(&self) -> Option<String> {
        let Self::Down { last_seen } = self else { return None };
        Some(format!(
            "The operator is down: no replica has renewed its Lease since {last_seen}. \
             The policies' states are from then, and no rollout goes on."
        ))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyReport {
    pub kind: &'static str,
    pub name: String,
    pub mode: String,
    /// These two are absent for a NodePolicy.
    pub target: Option<String>,
    pub existing: Option<String>,
    pub is_being_deleted: bool,
    /// The reason of the condition that says most, or Unknown while the operator has not seen this version.
    pub state: Reason,
    pub message: String,
    pub status: PolicyStatus,
}

impl PolicyReport {
    pub fn new(kind: PolicyKind, document: &Value) -> Self {
        let (view, spec, status) =
            (ObjectView::of(document), &document["spec"], PolicyStatus::of(document));
        let setting = |value: &Value, default: &str| value.as_str().unwrap_or(default).to_owned();
        let with = |kind, value: &str| {
            status.condition(kind).filter(|condition| condition.status == value)
        };
        let telling = (with(ConditionType::Ready, "False").or(with(ConditionType::Halted, "True")))
            .or(status.condition(ConditionType::Progressing))
            .or(status.condition(ConditionType::Ready))
            .filter(|_| document["metadata"]["generation"] == status.observed_generation);
        let (state, message) = telling.map_or((Reason::Unknown, UNSEEN.to_owned()), |condition| {
            (condition.reason, condition.message.clone())
        });
        let has_rollout = kind == PolicyKind::Pod;
        Self {
            kind: kind.name(),
            name: view.name().to_owned(),
            mode: setting(&spec["mode"], "Enforce"),
            target: has_rollout.then(|| setting(&spec["target"], "Templates")),
            existing: has_rollout.then(|| setting(&spec["rollout"]["existing"], "Never")),
            is_being_deleted: view.is_being_deleted(),
            state,
            message,
            status,
        }
    }

    /// Whether the operator serves this very version.
    pub fn is_ready(&self) -> bool {
        self.state != Reason::Unknown
            && self
                .status
                .condition(ConditionType::Ready)
                .is_some_and(|ready| ready.status == "True")
    }

    /// How many are up to date, of how many. Those that are still in flight do not count yet.
    pub fn progress(&self) -> (usize, usize) {
        let PolicyStatus { up_to_date, pending, failed, pods, in_flight, out_of_line, .. } =
            &self.status;
        let is_counted = |slot: &&InFlight| {
            !slot.phase.halts()
                && out_of_line.iter().all(|entry| entry.workload != slot.workload.as_str())
        };
        match pods {
            Some(PodCounts { matched, up_to_date }) if !self.is_being_deleted => {
                (*up_to_date, *matched)
            }
            _ => (
                up_to_date.saturating_sub(in_flight.iter().filter(is_counted).count()),
                up_to_date + pending + failed,
            ),
        }
    }

    fn progress_text(&self) -> String {
        let ((done, all), status) = (self.progress(), &self.status);
        match (&self.target, status.pods) {
            _ if self.is_being_deleted => format!("{} to undo", status.pending + status.failed),
            (None, _) => format!("{done}/{all} nodes"),
            (_, Some(_)) => format!("{done}/{all} pods"),
            (_, None) => format!("{done}/{all} workloads"),
        }
    }

    /// One line, for `--watch`.
    pub fn headline(&self) -> String {
        let of_slots = self
            .status
            .in_flight
            .iter()
            .filter(|slot| !(slot.phase.halts() || slot.phase == Phase::Soaking))
            .map(|slot| slot.workload.as_str());
        let parts: Vec<_> =
            of_slots.chain(Some(self.message.as_str()).filter(|text| !text.is_empty())).collect();
        let more = if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) };
        printable(&format!("{}: {}, {}{more}", self.name, self.progress_text(), self.state))
            .into_owned()
    }

    fn row(&self) -> [String; 7] {
        let mode =
            [Some(&self.mode), self.existing.as_ref().filter(|existing| *existing != "Never")];
        let mode: Vec<_> = mode.into_iter().flatten().map(String::as_str).collect();
        [
            self.name.clone(),
            mode.join(", "),
            self.target.clone().unwrap_or_else(|| "Nodes".to_owned()),
            self.state.to_string(),
            self.progress_text(),
            self.status
                .in_flight
                .iter()
                .filter(|slot| slot.phase != Phase::Reverted)
                .count()
                .to_string(),
            self.status.failed.to_string(),
        ]
    }

    fn details(&self) -> Vec<String> {
        let status = &self.status;
        let in_phase = |phases: &[Phase]| {
            let slots = status.in_flight.iter().filter(|slot| phases.contains(&slot.phase));
            let line = |InFlight { workload, detail, .. }: &InFlight| {
                [workload.as_str(), detail].join(": ").trim_end_matches(": ").to_owned()
            };
            slots.map(line).collect()
        };
        let failures = |is_hold: bool| -> Vec<String> {
            let entries = status.failures.iter().filter(|entry| entry.reason.is_hold() == is_hold);
            entries.map(|it| format!("{}: {}: {}", it.object, it.reason, it.message)).collect()
        };
        let change = |OutOfLine { workload, change }: &OutOfLine| format!("{workload}: {change}");
        let gated = |GatedNode { name, waiting_for, .. }: &GatedNode| {
            format!("{name}: it waits for {}", waiting_for.join(", "))
        };
        let names = |keys: &[WorkloadKey]| keys.iter().map(WorkloadKey::to_string).collect();
        let moving = [Phase::Starting, Phase::RollingOut, Phase::Relapsed, Phase::Recovering];
        let pending = if self.target.is_some() { status.pending } else { 0 };
        let mut lines = Vec::new();
        // With how many there are, where the status lists only the first.
        for (label, total, entries) in [
            ("in flight", 0, in_phase(&moving)),
            ("on trial", 0, in_phase(&[Phase::Soaking])),
            ("put back", 0, in_phase(&[Phase::Reverting, Phase::Reverted])),
            ("held", 0, failures(true)),
            ("failed", status.failed.saturating_sub(failures(true).len()), failures(false)),
            ("out of line", pending, status.out_of_line.iter().map(change).collect()),
            ("gated", status.gated, status.gated_nodes.iter().map(gated).collect()),
            ("not reached", status.unreached, names(&status.unreached_workloads)),
            ("canary", 0, names(&status.canaries)),
            ("warning", 0, status.warnings.clone()),
        ] {
            let more =
                (total > entries.len()).then(|| format!("and {} more", total - entries.len()));
            lines.extend(entries.iter().chain(&more).map(|entry| format!("  {label}: {entry}")));
        }
        if !(lines.is_empty() && self.message.is_empty()) {
            lines.insert(0, format!("{}: {}", self.name, self.message).trim_end().to_owned());
        }
        lines
    }
}

impl StatusReport {
    pub fn to_text(&self) -> String {
        let heading = ["POLICY", "MODE", "TARGET", "STATE", "UP TO DATE", "IN FLIGHT", "FAILED"]
            .map(str::to_owned);
        let rows: Vec<_> =
            [heading].into_iter().chain(self.policies.iter().map(PolicyReport::row)).collect();
        let not_seen: Vec<String> =
            self.not_seen.iter().map(|what| format!("Not seen: {what}.")).collect();
        let paragraphs = self
            .policies
            .iter()
            .map(PolicyReport::details)
            .chain([not_seen])
            .filter(|lines| !lines.is_empty());
        let paragraphs = paragraphs.map(printable_lines);
        let first = if self.policies.is_empty() {
            "No policy is installed.\n".to_owned()
        } else {
            table(&rows)
        };
        let outage = self.operator.outage().map(|line| line + "\n");
        outage.into_iter().chain([first]).chain(paragraphs).collect::<Vec<_>>().join("\n")
    }
}
