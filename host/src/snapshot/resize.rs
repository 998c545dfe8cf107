//! What a Pod takes of its node while it is resized in place.

use serde_json::{Value, json};

use crate::model::journal::EditError;
use crate::model::pod::view::{self, CONTAINER_LISTS};
use crate::model::read;
use crate::model::types::Amounts;
use crate::workload::attachments::items;

/// For each of the `CONTAINER_LISTS`.
const STATUS_LISTS: [&str; 2] = ["initContainerStatuses", "containerStatuses"];

/// The requests that the scheduler counts for a container or a whole Pod, unless they are those of its spec. Each is
/// the greatest of the wanted, the allocated and the actual amount, but an infeasible wish does not count.
fn counted(spec: &Value, status: &Value, is_infeasible: bool) -> Result<Option<Value>, EditError> {
    let wanted = &spec["resources"]["requests"];
    let reported = [&status["resources"]["requests"], &status["allocatedResources"]];
    if reported.iter().all(|amounts| amounts.is_null() || *amounts == wanted) {
        return Ok(None);
    }
    let mut most = Amounts::new();
    for amounts in reported.into_iter().chain((!is_infeasible).then_some(wanted)) {
        for (name, amount) in read::at::<Amounts>(amounts, &[])? {
            most.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
    }
    Ok(Some(json!(most)))
}

/// The Pod's view with those requests. Absent unless it is being resized.
pub fn as_counted(pod: &Value) -> Result<Option<Value>, EditError> {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let is_infeasible = status["resize"] == "Infeasible"
        || items(&status["conditions"])
            .any(|one| one["type"] == "PodResizePending" && one["reason"] == "Infeasible");
    let mut resized = None;
    for (list, statuses) in CONTAINER_LISTS.into_iter().zip(STATUS_LISTS) {
        for status in items(&status[statuses]) {
            let mut containers = items(&spec[list]).enumerate();
            let found =
                containers.find(|(_, one)| one.is_object() && one["name"] == status["name"]);
            if let Some((place, container)) = found
                && (list == "containers" || read::is_sidecar(container))
                && let Some(requests) = counted(container, status, is_infeasible)?
            {
                let view = resized.get_or_insert_with(|| view::project(pod));
                view["spec"][list][place]["resources"]["requests"] = requests;
            }
        }
    }
    if spec["resources"].is_object()
        && let Some(requests) = counted(spec, status, is_infeasible)?
    {
        resized.get_or_insert_with(|| view::project(pod))["spec"]["resources"]["requests"] =
            requests;
    }
    Ok(resized)
}
