//! What `why` says.

use serde::Serialize;

use super::format::printable_lines;
use crate::engine::inquiry::{FieldOrigin, FieldSource, NodeGroup, OriginEdit, PendingAnalysis};
use crate::support::text::{count, table};

const NAMES_SHOWN: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhyReport {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// Of a workload: how far its rollout has come, unless it is settled.
    pub health: Option<String>,
    /// One for each template. A Pod and a Node have one, with an empty path.
    pub templates: Vec<TemplateOrigins>,
    /// Of a Node: what its gates wait for.
    pub waiting_for: Vec<String>,
    /// One for each kind of trouble among the Pods.
    pub pods: Vec<StuckPod>,
    /// Of a CronJob, or a workload with no Pod: one for each template whose next Pod would not run.
    pub next_pods: Vec<NextPod>,
    pub not_seen: Vec<String>,
}

#[derive(Serialize)]
pub struct NextPod {
    /// The path of its template.
    pub template: String,
    /// Such as "Its next Job would fit no node".
    pub message: String,
    #[serde(flatten)]
    pub analysis: PendingAnalysis,
}

#[derive(Serialize)]
pub struct TemplateOrigins {
    pub path: String,
    pub fields: Vec<FieldOrigin>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StuckPod {
    pub name: String,
    /// How many Pods have the same trouble, this one included.
    pub alike: usize,
    /// Absent while it is not scheduled.
    pub node: Option<String>,
    /// The scheduler's or the kubelet's words, or else what the Pod waits for.
    pub message: String,
    #[serde(flatten)]
    pub analysis: PendingAnalysis,
}

fn author(OriginEdit { policy, plugin, .. }: &OriginEdit) -> String {
    format!("policy `{policy}`, plugin `{plugin}`")
}

fn source(FieldOrigin { source, detail, edits, .. }: &FieldOrigin) -> String {
    let edit = |edit: &OriginEdit| {
        let place = if edit.at == "pod" { ", in the Pod" } else { "" };
        let old = edit.old.as_ref().map(|old| format!(" (was {old})"));
        format!("{}{place}{}", author(edit), old.unwrap_or_default())
    };
    let who = match source {
        FieldSource::Policy => edits.iter().map(edit).collect::<Vec<_>>().join(", after "),
        FieldSource::Owner => "the owner".to_owned(),
        FieldSource::Kubernetes => "Kubernetes".to_owned(),
        FieldSource::Other => return detail.clone().unwrap_or_default(),
    };
    detail.as_ref().map_or(who.clone(), |detail| format!("{who}: {detail}"))
}

fn some_of(names: &[String]) -> String {
    let more = names
        .len()
        .checked_sub(NAMES_SHOWN)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"));
    format!("{}{}", names[..names.len().min(NAMES_SHOWN)].join(", "), more.unwrap_or_default())
}

impl StuckPod {
    fn lines(&self) -> Vec<String> {
        let others =
            (self.alike > 1).then(|| format!(", like {},", count(self.alike - 1, "other")));
        let state = self
            .node
            .as_ref()
            .map_or("is Pending".to_owned(), |node| format!("is not running on {node}"));
        let (name, others) = (&self.name, others.unwrap_or_default());
        self.analysis.lines(format!("Pod {name}{others} {state}: {}", self.message))
    }
}

impl PendingAnalysis {
    fn lines(&self, heading: String) -> Vec<String> {
        let Self { node_groups, open_nodes, unexplained_nodes, blame, smallest_change, .. } = self;
        let mut lines = vec![heading];
        lines.extend(
            node_groups
                .iter()
                .map(|NodeGroup { reason, nodes }| format!("  {reason}: {}", some_of(nodes))),
        );
        lines.extend(
            (!open_nodes.is_empty()).then(|| {
                format!("  {} would take it now: {}", open_nodes.len(), some_of(open_nodes))
            }),
        );
        lines.extend((*unexplained_nodes > 0).then(|| {
            format!(
                "  podloom finds no reason for that refusal on {}",
                count(*unexplained_nodes, "node")
            )
        }));
        let is_kept_off =
            open_nodes.is_empty() && *unexplained_nodes == 0 && !node_groups.is_empty();
        match blame {
            Some(edit) => lines.push(format!("  to blame: {}", author(edit))),
            None if is_kept_off => lines.push(
                "  to blame: no edit of podloom's, since it would not run without them either"
                    .to_owned(),
            ),
            None => {}
        }
        match smallest_change {
            Some(change) => lines.push(format!("  smallest change: {change}")),
            None if is_kept_off => lines.push(format!(
                "  smallest change: none to the pod would do; {}",
                self.next_step.as_deref().unwrap_or("add a node that it can use")
            )),
            None => {}
        }
        lines.extend(self.unchecked.iter().map(|gap| format!("  not checked: {gap}")));
        lines
    }
}

impl WhyReport {
    pub fn to_text(&self) -> String {
        let mut parts = Vec::new();
        for TemplateOrigins { path, fields } in &self.templates {
            let row = |origin: &FieldOrigin| {
                [
                    origin.field.clone(),
                    origin.value.clone().unwrap_or_else(|| "(removed)".to_owned()),
                    source(origin),
                ]
            };
            let rows: Vec<_> = [["FIELD", "VALUE", "SET BY"].map(str::to_owned)]
                .into_iter()
                .chain(fields.iter().map(row))
                .collect();
            let heading = printable_lines((self.templates.len() > 1).then(|| format!("{path}:")));
            parts.push(
                heading
                    + &if fields.is_empty() {
                        "No scheduling field is set.\n".to_owned()
                    } else {
                        table(&rows)
                    },
            );
        }
        parts.push(printable_lines(
            self.waiting_for.iter().map(|what| format!("Its gate waits for {what}.")),
        ));
        parts.push(printable_lines(
            self.health.iter().map(|health| format!("It is not healthy: {health}")),
        ));
        parts.extend(self.pods.iter().map(|pod| printable_lines(pod.lines())));
        let next = |pod: &NextPod| pod.analysis.lines(pod.message.clone());
        parts.extend(self.next_pods.iter().map(next).map(printable_lines));
        parts.push(printable_lines(self.not_seen.iter().map(|what| format!("Not seen: {what}."))));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}
