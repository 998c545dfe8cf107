//! Edits that apply wherever the pod runs: classes, tolerations, resources, labels and annotations.

use serde_json::Value;

use super::PodDraft;
use crate::model::edit::{Change, Path, Step};
use crate::model::footprint::Footprint;
use crate::model::journal::{self, EditError};
use crate::model::names;
use crate::model::quantity::Quantity;
use crate::model::read::Read;
use crate::model::types::*;

fn amount_path(block: Path, bound: Bound, name: &str) -> Path {
    let side = if bound == Bound::Request { "requests" } else { "limits" };
    block.key("resources").key(side).key(name.to_owned())
}

impl PodDraft {
    /// Sets a name in the pod spec, and says whether that changed it. `is_unset` is for values that
    /// the API server filled in, which are not the workload's own.
    fn set_name(
        &mut self,
        field: &'static str,
        name: Option<&str>,
        if_set: IfSet,
        is_unset: impl Fn(&str) -> bool,
        reason: &str,
    ) -> Result<bool, EditError> {
        let name = name.filter(|name| !name.is_empty());
        name.map_or(Ok(()), names::dns_subdomain)?;
        let replace = if_set == IfSet::Replace
            || self.spec_name(field)?.is_none_or(|current| is_unset(&current));
        let path = Path::of(&["spec", field]);
        self.journal.set(path, name.map(Value::from), IfSet::overriding(replace), reason)
    }

    fn drop_derived(&mut self, field: &'static str, source: &str) -> Result<(), EditError> {
        let path = Path::of(&["spec", field]);
        if path.get(self.journal.document()).is_some() {
            let reason = format!("derived from the previous {source}");
            self.journal.set(path, None, IfSet::Replace, &reason)?;
        }
        Ok(())
    }

    pub fn set_runtime_class(
        &mut self,
        name: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("runtime-class", reason)?;
        let previous = self.runtime_class()?;
        if !self.set_name("runtimeClassName", name, if_set, |_| false, reason)? {
            return Ok(());
        }
        self.drop_derived("overhead", "runtime class")?;
        let context = self.context.clone();
        let class = previous.and_then(|name| context.cluster.runtime_classes.get(&name));
        let Some(class) = class.filter(|_| context.workload.is_pod) else { return Ok(()) };
        let reason = "merged in by the previous runtime class";
        for (key, value) in self.node_selector()? {
            if class.node_selector.get(&key) == Some(&value) {
                let path = Path::of(&["spec", "nodeSelector"]).key(key);
                self.journal.set(path, None, IfSet::Replace, reason)?;
            }
        }
        self.remove_tolerations(&class.tolerations, reason)
    }

    pub fn set_priority_class(
        &mut self,
        name: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("priority-class", reason)?;
        let context = self.context.clone();
        let is_default = |current: &str| {
            context.workload.is_pod && context.cluster.priority_classes.get(current) == Some(&true)
        };
        if self.set_name("priorityClassName", name, if_set, is_default, reason)? {
            self.drop_derived("priority", "priority class")?;
            self.drop_derived("preemptionPolicy", "priority class")?;
        }
        Ok(())
    }

    pub fn set_scheduler_name(
        &mut self,
        name: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("scheduler-name", reason)?;
        let is_default = |current: &str| current == "default-scheduler";
        // Removing the default would only have the API server put it back.
        if name.is_none() && self.scheduler_name()?.is_some_and(|current| is_default(&current)) {
            return Ok(());
        }
        self.set_name("schedulerName", name, if_set, is_default, reason).map(drop)
    }

    pub fn add_toleration(
        &mut self,
        toleration: &Toleration,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("tolerations", reason)?;
        toleration.check()?;
        if self.tolerations()?.iter().any(|present| present.covers(toleration)) {
            return Ok(());
        }
        let path = Path::of(&["spec", "tolerations"]);
        self.journal.record(path, Change::Add(journal::json(toleration)), reason)
    }

    pub fn remove_toleration(
        &mut self,
        toleration: &Toleration,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("remove-tolerations", reason)?;
        self.remove_tolerations(std::slice::from_ref(toleration), reason)
    }

    fn remove_tolerations(&mut self, doomed: &[Toleration], reason: &str) -> Result<(), EditError> {
        let is_doomed = |entry: &Value| {
            let equal = |present: Toleration| {
                doomed.iter().any(|d| d.covers(&present) && present.covers(d))
            };
            Toleration::read(entry).is_ok_and(equal)
        };
        self.journal.remove_entries(&Path::of(&["spec", "tolerations"]), is_doomed, reason)
    }

    fn set_amount(
        &mut self,
        path: Path,
        amount: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        let amount = amount.map(str::parse::<Quantity>).transpose()?;
        self.journal.set(path, amount.as_ref().map(journal::json), if_set, reason).map(drop)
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
        self.set_amount(amount_path(Path::of(&["spec"]), bound, name), amount, if_set, reason)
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
        let block = super::view::CONTAINER_LISTS
            .into_iter()
            .map(|list| Path::of(&["spec", list]).then(Step::Named { name: container.to_owned() }))
            .find(|path| path.get(self.journal.document()).is_some())
            .ok_or_else(|| format!("the pod has no container `{container}`"))?;
        self.set_amount(amount_path(block, bound, name), amount, if_set, reason)
    }

    pub fn set_label(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        let selects = match &self.context.selector {
            Some(selector) => selector.mentions(key),
            // The selector of a Pod's owner is out of sight, so any label could be part of it.
            None => {
                self.context.owner.is_some()
                    && self.journal.before_pending()["metadata"]["labels"].get(key).is_some()
            }
        };
        if self.journal.set_label(key, value, if_set, reason)? && selects {
            return Err(format!("the workload finds its pods by the label `{key}`").into());
        }
        Ok(())
    }

    pub fn set_annotation(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.set_annotation(key, value, if_set, reason)
    }

    /// Checks the rules that span several amounts, once the plugin has set them all. What was wrong
    /// before it ran is not its fault.
    pub fn check_result(&self) -> Result<(), EditError> {
        let is_amount = |path: &Path| {
            path.key_at(0) == Some("spec")
                && (path.key_at(1) == Some("resources") || path.key_at(3) == Some("resources"))
        };
        if !self.journal.pending().iter().any(|edit| is_amount(&edit.path)) {
            return Ok(());
        }
        let objections = self.footprint()?.objections();
        if objections.is_empty() {
            return Ok(());
        }
        let before = Footprint::of(&self.journal.before_pending());
        let before = before.map(|footprint| footprint.objections()).unwrap_or_default();
        objections.into_iter().find(|o| !before.contains(o)).map_or(Ok(()), |o| Err(o.into()))
    }
}
