//! What happens to a pod's containers when they are resized, and when they are stopped.

use serde_json::{Value, json};

use super::PodDraft;
use crate::model::edit::{Change, Path};
use crate::model::journal::EditError;
use crate::model::types::IfSet;
use crate::model::{names, read};

const GRACE_PERIOD: [&str; 2] = ["spec", "terminationGracePeriodSeconds"];
/// The API server fills it in, in templates too.
const DEFAULT_GRACE_SECONDS: i64 = 30;
const IN_PLACE: &str = "NotRequired";
const RESTART: &str = "RestartContainer";

impl PodDraft {
    pub fn termination_grace_period(&self) -> Result<i64, EditError> {
        Ok(self.at::<Option<i64>>(&GRACE_PERIOD)?.unwrap_or(DEFAULT_GRACE_SECONDS))
    }

    pub fn set_termination_grace_period(
        &mut self,
        seconds: i64,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("termination-grace-period", reason)?;
        let present = self.termination_grace_period()?;
        if seconds < 0 {
            return Err(format!("a grace period of {seconds} seconds is below zero").into());
        } else if seconds == present {
            return Ok(());
        }
        let if_set = if present == DEFAULT_GRACE_SECONDS { IfSet::Replace } else { if_set };
        self.journal.set(Path::of(&GRACE_PERIOD), Some(seconds.into()), if_set, reason).map(drop)
    }

    fn stated_resize_policy(
        &self,
        container: &str,
        resource: &str,
    ) -> Result<Option<String>, EditError> {
        let found = self.container_path(container)?.get(self.journal.document());
        let mut stated = None;
        read::each_item(found.unwrap_or(&Value::Null), &["resizePolicy"], |entry| {
            if entry["resourceName"] == resource {
                stated = Some(read::at(entry, &["restartPolicy"])?);
            }
            Ok(())
        })?;
        Ok(stated)
    }

    pub fn resize_policy(&self, container: &str, resource: &str) -> Result<String, EditError> {
        Ok(self.stated_resize_policy(container, resource)?.unwrap_or_else(|| IN_PLACE.to_owned()))
    }

    pub fn set_resize_policy(
        &mut self,
        container: &str,
        resource: &str,
        policy: &str,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize("resize-policy", reason)?;
        names::one_of(resource, &["cpu", "memory"], "a resource that can be resized")?;
        names::one_of(policy, &[IN_PLACE, RESTART], "a resize policy")?;
        let stated = self.stated_resize_policy(container, resource)?;
        if stated.as_deref().unwrap_or(IN_PLACE) == policy {
            return Ok(());
        }
        let is_init =
            self.containers()?.iter().any(|one| one.name == container && one.role == "init");
        if policy == RESTART && (is_init || self.context.details.never_restarts) {
            self.journal.advise(format!(
                "{RESTART} is not set for `{container}`: the API server refuses it for a container that is never restarted"
            ));
            return Ok(());
        }
        let path = self.container_path(container)?.key("resizePolicy");
        let entry = |policy: &str| json!({"resourceName": resource, "restartPolicy": policy});
        if let Some(own) = stated.filter(|_| if_set == IfSet::Keep) {
            return self.journal.give_way(path, entry(&own), Some(entry(policy)));
        }
        self.journal.remove_entries(&path, |own| own["resourceName"] == resource, reason)?;
        self.journal.record(path, Change::Add(entry(policy)), reason)
    }
}
