//! Asks the cluster why the workloads in flight are not healthy. Only their own pods are read, so nothing
//! is watched or kept for the rest.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ApiResource, ListParams};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::workload_index::WorkloadIndex;
use crate::cluster::{self, Cluster, resources};
use crate::policy::rollout_status::InFlight;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::health::Health;
use crate::workload::{ObjectView, WorkloadKey, kinds};

const INTERVAL: Duration = Duration::from_secs(2);
/// For a workload that has failed already, and may stay so for days.
const FAILED_INTERVAL: Duration = Duration::from_secs(30);
/// Added for each of a workload's pods, so that a large one does not load the API server.
const PER_POD: Duration = Duration::from_millis(10);
/// A slow answer must not hold up the rollouts.
const PATIENCE: Duration = Duration::from_secs(5);

struct DatedDiagnosis {
    diagnosis: Option<Diagnosis>,
    /// When the edit was made that it is about.
    since: String,
    next: Instant,
}

#[derive(Default)]
pub struct Diagnoses(HashMap<WorkloadKey, DatedDiagnosis>);

impl Diagnoses {
    /// Notes what is found of each workload that holds one of the slots.
    pub async fn refine(
        &mut self,
        cluster: &Cluster,
        index: &mut WorkloadIndex,
        slots: &[&InFlight],
    ) {
        let is_unwell = |key: &WorkloadKey| {
            let Some(workload) = index.workloads.get(key) else { return false };
            matches!(workload.health, Health::Rolling(_) | Health::Failed(_))
        };
        let mut unwell = HashMap::<&WorkloadKey, &InFlight>::new();
        for slot in slots.iter().filter(|slot| is_unwell(&slot.workload)) {
            let latest = unwell.entry(&slot.workload).or_insert(slot);
            *latest = std::cmp::max_by_key(*latest, slot, |slot| &slot.started);
        }
        self.0.retain(|key, finding| {
            unwell.get(key).is_some_and(|slot| slot.started == finding.since)
        });
        let due = unwell.values().filter(|slot| {
            self.0.get(&slot.workload).is_none_or(|finding| finding.next <= Instant::now())
        });
        let looks = due.map(|slot| async {
            let object = index.object(&slot.workload).unwrap_or_default().0;
            let found =
                tokio::time::timeout(PATIENCE, diagnose(cluster, &object, &slot.started)).await;
            let (diagnosis, pods) = found.unwrap_or_default();
            let interval = if slot.phase.has_failed() { FAILED_INTERVAL } else { INTERVAL };
            let next = Instant::now() + interval + PER_POD * pods;
            (slot.workload.clone(), DatedDiagnosis { diagnosis, since: slot.started.clone(), next })
        });
        let found = futures::future::join_all(looks.collect::<Vec<_>>()).await;
        self.0.extend(found);
        for (key, finding) in &self.0 {
            if let Some(diagnosis) = &finding.diagnosis {
                index.note_diagnosis(key, diagnosis);
            }
        }
    }
}

/// With the number of pods that were read.
async fn diagnose(cluster: &Cluster, workload: &Value, since: &str) -> (Option<Diagnosis>, u32) {
    let namespace = ObjectView::of(workload).namespace();
    let list = async |resource: ApiResource, params: ListParams| -> Vec<Value> {
        let listed = cluster::call(cluster.api(&resource, namespace).list(&params)).await;
        let listed = listed
            .inspect_err(|error| tracing::debug!(%error, "cannot tell why a workload is unwell"));
        listed.into_iter().flatten().map(|object| object.value).collect()
    };
    let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    let pods = match selector.filter(|selector| !selector.selects_all()) {
        Some(selector) => {
            list(resources::pods(), ListParams::default().labels_from(&selector).match_any()).await
        }
        None => Vec::new(),
    };
    let mut found: Vec<_> = pods.iter().filter_map(|pod| Diagnosis::of_pod(pod, since)).collect();
    // A StatefulSet or a DaemonSet tells of a refused Pod, and a kubelet of a sandbox, only in an Event.
    let is_starting =
        |pod: &&Value| pod["status"]["phase"] == "Pending" && !pod["spec"]["nodeName"].is_null();
    let makes_pods_itself = kinds::built_in("v1", ObjectView::of(workload).kind)
        .is_some_and(|kind| kind.pod_controller == Some(kind.kind));
    for subject in
        makes_pods_itself.then_some(workload).into_iter().chain(pods.iter().find(is_starting))
    {
        let about = format!(
            "type=Warning,involvedObject.uid={}",
            subject["metadata"]["uid"].as_str().unwrap_or("")
        );
        let events = list(resources::events(), ListParams::default().fields(&about)).await;
        found.extend(events.iter().rev().filter_map(|event| Diagnosis::of_event(event, since)));
    }
    (Diagnosis::worst(found), pods.len() as u32)
}
