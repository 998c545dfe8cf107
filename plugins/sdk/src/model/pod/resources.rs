//! Edits to the requests and limits of a pod and of its containers.

use super::{PodDraft, node_rules};
use crate::model::edit::{Path, Step};
use crate::model::journal::{self, EditError};
use crate::model::limit_range::{self, LimitRangeDefaults};
use crate::model::names;
use crate::model::quantity::Quantity;
use crate::model::types::{Bound, IfSet};

fn amount_path(block: Path, bound: Bound, name: &str) -> Path {
    let side = if bound == Bound::Request { "requests" } else { "limits" };
    block.key("resources").key(side).key(name.to_owned())
}

impl PodDraft {
    pub(super) fn container_path(&self, container: &str) -> Result<Path, EditError> {
        super::view::CONTAINER_LISTS
            .into_iter()
            .map(|list| Path::of(&["spec", list]).then(Step::Named { name: container.to_owned() }))
            .find(|path| path.get(self.journal.document()).is_some())
            .ok_or_else(|| format!("the pod has no container `{container}`").into())
    }

    fn set_amount(
        &mut self,
        path: Path,
        amount: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<bool, EditError> {
        let amount = amount.map(str::parse::<Quantity>).transpose()?;
        self.journal.set(path, amount.as_ref().map(journal::json), if_set, reason)
    }

    pub fn set_pod_resource(
        &mut self,
        bound: Bound,
        name: &str,
        amount: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("pod-resources", reason)?;
        amount.map_or(Ok(()), |_| names::pod_resource(name))?;
        // With `os: windows` the API server refuses them, which `finish_call` reports. A pod that
        // asks for Windows in another way would be admitted, and then refused by the kubelet.
        if amount.is_some()
            && self.os()?.as_deref() != Some("windows")
            && node_rules(self.journal.document(), &self.context.cluster).requires_windows()
        {
            self.journal.advise("pod-level resources are not set: Windows refuses them".into());
            return Ok(());
        }
        let path = amount_path(Path::of(&["spec"]), bound, name);
        self.set_amount(path, amount, if_set, reason).map(drop)
    }

    pub fn clear_pod_resources(&mut self, reason: &str) -> Result<(), EditError> {
        self.journal.authorize("pod-resources", reason)?;
        self.journal.set(Path::of(&["spec", "resources"]), None, IfSet::Replace, reason).map(drop)
    }

    pub fn set_container_resource(
        &mut self,
        container: &str,
        bound: Bound,
        name: &str,
        amount: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("container-resources", reason)?;
        amount.map_or(Ok(()), |_| names::container_resource(name))?;
        let block = self.container_path(container)?;
        // Knative lets containers go unnamed, and an edit for the second would land in the first.
        if container.is_empty()
            && self.containers()?.iter().filter(|one| one.name.is_empty()).count() > 1
        {
            self.journal.advise(
                "amounts are not set in containers that have no name to tell them apart".into(),
            );
            return Ok(());
        }
        let annotation = Path::of(&["metadata", "annotations", limit_range::ANNOTATION]);
        let text = annotation.get(self.journal.document()).and_then(|text| text.as_str());
        let filled = text.filter(|_| self.context.workload.is_pod).map(LimitRangeDefaults::parse);
        let filled = filled.filter(|filled| filled.contains(container, bound, name));
        let if_set = if filled.is_some() { IfSet::Replace } else { if_set };
        if self.set_amount(amount_path(block, bound, name), amount, if_set, reason)?
            && let Some(filled) = filled
        {
            // Or a later mutator would take this amount for a default too.
            let rest = filled.without(container, bound, name).map(|rest| rest.to_string().into());
            self.journal.set(
                annotation,
                rest,
                IfSet::Replace,
                "no longer a LimitRange's default",
            )?;
        }
        Ok(())
    }
}
