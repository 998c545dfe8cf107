//! The Pods that are not running, for `why`.

use kube::api::ListParams;
use serde_json::Value;

use super::source::{ObjectReader, ObjectSource};
use crate::cli::images::with_images;
use crate::cluster::{SnapshotPart, resources};
use crate::engine::fit::BuiltImage;
use crate::engine::inquiry::{self, Lineage, OriginEdit, PendingAnalysis};
use crate::engine::simulation::Simulator;
use crate::model::edit::Path;
use crate::model::names;
use crate::model::pod::PodContext;
use crate::model::read;
use crate::plugin::Catalog;
use crate::plugin::PolicyKind;
use crate::report::why::{NextPod, StuckPod};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::platforms::{USUAL_PLATFORM, platform_of};
use crate::support::error::Result;
use crate::workload::attachments::items;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::ownership::{MAX_OWNERS, controller_of};
use crate::workload::{ObjectView, Template, kinds, running_pod};

const MAX_POD_GROUPS: usize = 5;

/// Its built-in controllers, nearest first, as far as they can be read.
pub async fn owners(reader: &mut ObjectReader, object: &Value) -> Result<Vec<Value>> {
    let (namespace, mut found) =
        (ObjectView::of(object).namespace().unwrap_or("default"), Vec::new());
    while let Some((owner, _)) =
        controller_of(found.last().unwrap_or(object)).filter(|_| found.len() < MAX_OWNERS)
    {
        let resource = match kinds::known(&owner.api_version, &owner.kind)
            .filter(|_| names::dns_subdomain(&owner.name).is_ok())
        {
            Some(kind) => resources::of(&owner.api_version, kind.kind, kind.plural),
            None => break,
        };
        let Some(above) = reader.get(&resource, Some(namespace), &owner.name).await? else {
            if found.is_empty() {
                reader.note(format!(
                    "{} `{}`, so what its template has from a policy counts as the owner's here",
                    owner.kind, owner.name
                ));
            }
            break;
        };
        found.push(above);
    }
    Ok(found)
}

/// Why a Pod that has its node does not run, if it shows a reason.
async fn failing(reader: &mut ObjectReader, pod: &Value) -> Result<Option<Diagnosis>> {
    let (view, uid) = (ObjectView::of(pod), pod["metadata"]["uid"].as_str().unwrap_or(""));
    let mut found = Vec::from_iter(Diagnosis::of_pod(pod, ""));
    if found.is_empty() && pod["status"]["phase"] == "Pending" {
        let about = ListParams::default().fields(&format!("type=Warning,involvedObject.uid={uid}"));
        let events = reader.list(&resources::events(), view.namespace(), about).await?;
        let own = events.iter().rev().filter(|event| event["involvedObject"]["uid"] == uid);
        found.extend(own.filter_map(|event| Diagnosis::of_event(event, "")));
    }
    Ok(Diagnosis::worst(found))
}

/// Says so if one of a Pod's images is not built for its node. No registry is asked about a Pod on a usual node.
async fn unfit_image(
    reader: &mut ObjectReader,
    pod: &Value,
    snapshot: &ClusterSnapshot,
    catalog: &Catalog,
) -> Result<Option<String>> {
    let name = pod["spec"]["nodeName"].as_str().unwrap_or("");
    let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
    let nodes = reader.list(&resources::nodes(), None, by_name).await?;
    let node = nodes.iter().find(|node| node["metadata"]["name"] == name);
    let labels = node.and_then(|node| read::at(node, &["metadata", "labels"]).ok());
    let platform = platform_of(&labels.unwrap_or_default());
    if platform == USUAL_PLATFORM {
        return Ok(None);
    }
    let facts = snapshot.context(ObjectView::of(pod), "default").facts;
    let context = PodContext { facts, ..PodContext::default() };
    let images = with_images(catalog, snapshot, || context.images(pod)).unwrap_or_default();
    let mut built = images.into_iter().filter_map(|(name, all)| BuiltImage::new(name, all.ok()?));
    let unfit = built.find(|image| !image.runs_on(&platform));
    Ok(unfit.map(|image| format!("its node is {platform}, and cannot run {image}")))
}

/// The field that keeps the scheduler from looking at a Pod with no node, if one does.
fn holding_field(pod: &Value) -> Option<&'static str> {
    match items(&pod["spec"]["schedulingGates"]).next() {
        Some(_) => Some("schedulingGates"),
        None => items(&pod["status"]["conditions"]).next().is_none().then_some("schedulerName"),
    }
}

fn author_of(
    mut lineage: Lineage,
    snapshot: &ClusterSnapshot,
    is_suspect: impl Fn(&Path) -> bool,
) -> Option<OriginEdit> {
    lineage.edits.retain(|(edit, _)| is_suspect(&edit.path));
    let origins = lineage.origins(&snapshot.facts).into_iter();
    origins
        .filter(|origin| origin.value.is_some())
        .find_map(|origin| origin.edits.into_iter().next())
}

async fn simulator(
    reader: &mut ObjectReader,
    about: ObjectView<'_>,
    snapshot: &ClusterSnapshot,
) -> Result<Option<Simulator>> {
    let mut whole = snapshot.clone();
    let mut parts = SnapshotPart::ALL.to_vec();
    parts.retain(|part| {
        !matches!(part, SnapshotPart::RuntimeClasses | SnapshotPart::PriorityClasses)
    });
    reader.add_parts(&parts, &mut whole).await?;
    if whole.node_index().is_empty() {
        reader.note("any node, so what keeps a pod off each is unknown".to_owned());
        return Ok(None);
    }
    reader.add_usage(about.namespace().unwrap_or("default"), &mut whole).await?;
    if matches!(reader.source, ObjectSource::Files(_))
        && whole.usage.pods.iter().all(|pod| pod.node.is_none())
    {
        reader.note("any running Pod, so the nodes are taken to be empty".to_owned());
    }
    Ok(Some(Simulator::new(whole.into(), 0)))
}

/// What would keep the next Pod of each template from running, for a workload that has no Pod to show it.
pub async fn next(
    reader: &mut ObjectReader,
    workload: ObjectView<'_>,
    templates: &[Template],
    snapshot: &ClusterSnapshot,
    catalog: &Catalog,
) -> Result<Vec<NextPod>> {
    let Some(mut simulator) = simulator(reader, workload, snapshot).await? else {
        return Ok(Vec::new());
    };
    let subject = if workload.kind == "CronJob" { "Its next Job" } else { "Its next Pod" };
    let mut next = |template: &Template| {
        let (outcome, analysis) = inquiry::analyse_template(&mut simulator, workload, template)?;
        Some(NextPod {
            template: template.path.to_string(),
            message: format!("{subject} {outcome}"),
            analysis,
        })
    };
    let found: Vec<_> =
        with_images(catalog, snapshot, || templates.iter().filter_map(&mut next).collect());
    if !found.is_empty() {
        let policies =
            reader.list(&resources::policies(PolicyKind::Pod), None, ListParams::default()).await?;
        if policies.iter().any(|policy| policy["spec"]["target"] == "Pods") {
            reader.note("what the policies with `target: Pods` add to a new Pod, which `podloom plan` shows".to_owned());
        }
    }
    Ok(found)
}

/// The Pods that are not ready, and why. Pods with the same spec are reported once if they are all
/// scheduled or all unscheduled, and the unscheduled come first.
pub async fn stuck(
    reader: &mut ObjectReader,
    pods: &[Value],
    snapshot: &ClusterSnapshot,
    catalog: &Catalog,
) -> Result<Vec<StuckPod>> {
    let is_troubled = |pod: &&Value| {
        !running_pod::is_ready(pod)
            && pod["status"]["phase"] != "Succeeded"
            && !ObjectView::of(pod).is_being_deleted()
    };
    let mut alike = Vec::<((bool, Value), Vec<&Value>)>::new();
    for pod in pods.iter().filter(is_troubled) {
        let form =
            (pod["spec"]["nodeName"].is_null(), running_pod::as_admitted(pod)["spec"].take());
        match alike.iter_mut().find(|(other, _)| *other == form) {
            Some((_, group)) => group.push(pod),
            None => alike.push((form, vec![pod])),
        }
    }
    alike.sort_by_key(|((is_pending, _), _)| !is_pending);
    let mut simulator = match alike.first().filter(|((is_pending, _), _)| *is_pending) {
        Some((_, group)) => simulator(reader, ObjectView::of(group[0]), snapshot).await?,
        None => None,
    };
    let mut found = Vec::new();
    for ((is_pending, _), group) in &alike {
        if found.len() == MAX_POD_GROUPS {
            reader.note(format!(
                "the other Pods that are not ready, beyond these {MAX_POD_GROUPS} kinds"
            ));
            break;
        }
        let pod = group[0];
        let diagnosis = if *is_pending { None } else { failing(reader, pod).await? };
        let unfit = match diagnosis {
            Some(_) => unfit_image(reader, pod, snapshot, catalog).await?,
            None => None,
        };
        let message = match &diagnosis {
            Some(Diagnosis { reason, message, .. }) => {
                let unfit = unfit.as_ref().map(|why| format!("; {why}"));
                format!("{reason}: {message}{}", unfit.unwrap_or_default())
            }
            None if *is_pending => inquiry::scheduler_words(pod),
            None => continue,
        };
        let lineage = Lineage::of_pod(pod, &owners(reader, pod).await?);
        let analysed = simulator.as_mut().filter(|_| *is_pending).and_then(|simulator| {
            with_images(catalog, snapshot, || inquiry::analyse(simulator, pod, &lineage))
        });
        let mut analysis: PendingAnalysis = analysed.unwrap_or_default();
        let is_suspect = |path: &Path| match &diagnosis {
            _ if unfit.is_some() => {
                matches!(path.key_at(1), Some("nodeSelector" | "affinity" | "tolerations"))
            }
            Some(diagnosis) => diagnosis.cause.concerns(path),
            None => holding_field(pod).is_some_and(|field| path.key_at(1) == Some(field)),
        };
        analysis.blame = analysis.blame.or_else(|| author_of(lineage, snapshot, is_suspect));
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        found.push(StuckPod {
            name: ObjectView::of(pod).name().to_owned(),
            alike: group.len(),
            node,
            message,
            analysis,
        });
    }
    Ok(found)
}
