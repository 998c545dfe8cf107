//! The trace of podloom's edits on a Pod, which the Pod carries in an annotation.
//!
//! It has no time and no revision, so that Pods with the same edits have the same trace.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::edit::RecordedEdit;
use crate::engine::chain::Outcome;
use crate::model::edit::{Change, Path, Step};
use crate::model::journal::MAX_ANNOTATION_BYTES;
use crate::workload::running_pod::TRACE_ANNOTATION;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct TracedCall {
    policy: String,
    plugin: String,
    edits: Vec<(Path, Change)>,
}

#[derive(Serialize, Deserialize)]
pub struct Trace {
    version: u32,
    calls: Vec<TracedCall>,
    /// The requests that the API server fills in from the limits that those calls set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    implied: Vec<Path>,
}

/// The API server works these out from the classes, so an edit of them does not last.
pub fn is_derived(path: &Path) -> bool {
    path.key_at(0) == Some("spec")
        && matches!(path.key_at(1), Some("priority" | "preemptionPolicy" | "overhead"))
}

/// For the path of a limit, that of the request which this pod lacks beside it.
fn missing_request(limit: &Path, pod: &Value) -> Option<Path> {
    let [holder @ .., amounts, resource] = &limit.0[..] else { return None };
    let request = Path(holder.to_vec()).key("requests").then(resource.clone());
    let is_limit = limit.key_at(0) == Some("spec") && *amounts == Step::Key("limits".into());
    (is_limit && limit.get(pod).is_some() && request.get(pod).is_none()).then_some(request)
}

impl Trace {
    /// Empty where there is none, or where it cannot be read.
    pub fn of(pod: &Value) -> Self {
        Self::read(pod["metadata"]["annotations"][TRACE_ANNOTATION].as_str())
    }

    pub fn read(annotation: Option<&str>) -> Self {
        let text = annotation.filter(|text| text.len() <= MAX_BYTES);
        let read = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        read.filter(|trace| trace.version == VERSION).unwrap_or(Self {
            version: VERSION,
            calls: Vec::new(),
            implied: Vec::new(),
        })
    }

    /// Takes out of a Pod what would not be there without the edits, although no policy wrote it.
    pub fn remove_implied(&self, pod: &mut Value) {
        let is_request =
            |path: &&Path| path.0.iter().nth_back(1) == Some(&Step::Key("requests".into()));
        for path in self.implied.iter().filter(is_request) {
            Change::Set { old: None, new: None }.apply(path, pod);
        }
    }

    /// In the order in which they were made.
    pub fn edits(self) -> Vec<RecordedEdit> {
        let of_call = |TracedCall { policy, plugin, edits }| {
            edits.into_iter().map(move |(path, change)| RecordedEdit {
                policy: policy.clone(),
                plugin: plugin.clone(),
                template: Path::default(),
                path,
                change,
                restored: false,
            })
        };
        self.calls.into_iter().flat_map(of_call).collect()
    }

    /// The Pod's new trace, if these edits add to it and it fits. The API server may call the webhook twice.
    pub fn extended(pod: &Value, outcome: &Outcome) -> Option<String> {
        let mut trace = Self::of(pod);
        let earlier = trace.calls.len();
        for step in outcome.enforced().filter(|step| step.policy.spec.trace) {
            let edits = step.entries.edits.iter().filter(|edit| !is_derived(&edit.path));
            let edits: Vec<_> =
                edits.map(|edit| (edit.path.clone(), edit.change.clone())).collect();
            trace
                .implied
                .extend(edits.iter().filter_map(|(path, _)| missing_request(path, &outcome.after)));
            if !edits.is_empty() {
                trace.calls.push(TracedCall {
                    policy: step.policy.name.clone(),
                    plugin: step.plugin.to_owned(),
                    edits,
                });
            }
        }
        let text = (trace.calls.len() > earlier).then(|| serde_json::to_string(&trace).ok())??;
        let annotations =
            [pod, &outcome.after].map(|holder| holder["metadata"]["annotations"].as_object());
        let used: usize = annotations
            .into_iter()
            .flatten()
            .flatten()
            .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
            .sum();
        (text.len() <= MAX_BYTES
            && used + TRACE_ANNOTATION.len() + text.len() <= MAX_ANNOTATION_BYTES)
            .then_some(text)
    }
}
