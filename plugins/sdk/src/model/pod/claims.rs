//! The pod's claims for devices, and which containers use them.

use serde_json::{Value, json};

use super::PodDraft;
use super::view::CONTAINER_LISTS;
use crate::model::edit::{Change, Path, Step};
use crate::model::journal::{self, EditError};
use crate::model::names;
use crate::model::read;
use crate::model::types::{IfSet, ResourceClaim};

const GRANT: &str = "resource-claims";
const CLAIMS: [&str; 2] = ["spec", "resourceClaims"];

impl ResourceClaim {
    fn check(&self) -> Result<(), String> {
        names::dns_subdomain(&self.name)?;
        if self.name.len() > 63 || self.name.contains('.') {
            return Err(format!("the claim's name `{}` has a dot, or is too long", self.name));
        }
        match (&*self.resource_claim_name, &*self.resource_claim_template_name) {
            ("", source) | (source, "") if !source.is_empty() => names::dns_subdomain(source),
            _ => Err(format!(
                "the claim `{}` must name either a ResourceClaim or a ResourceClaimTemplate",
                self.name
            )),
        }
    }
}

impl PodDraft {
    pub fn resource_claims(&self) -> Result<Vec<ResourceClaim>, EditError> {
        let mut all = Vec::new();
        read::each_item(self.journal.document(), &CLAIMS, |entry| {
            all.push(ResourceClaim {
                name: read::at(entry, &["name"])?,
                resource_claim_name: read::at(entry, &["resourceClaimName"])?,
                resource_claim_template_name: read::at(entry, &["resourceClaimTemplateName"])?,
            });
            Ok(())
        })?;
        Ok(all)
    }

    pub fn container_claims(&self, container: &str) -> Result<Vec<String>, EditError> {
        let found = self.container_path(container)?.get(self.journal.document());
        let mut all = Vec::new();
        read::each_item(found.unwrap_or(&Value::Null), &["resources", "claims"], |entry| {
            read::at(entry, &["name"]).map(|name| all.push(name))
        })?;
        Ok(all)
    }

    pub fn add_resource_claim(
        &mut self,
        claim: &ResourceClaim,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize(GRANT, reason)?;
        claim.check()?;
        let (path, wanted) = (Path::of(&CLAIMS), journal::json(claim));
        match self.resource_claims()?.iter().find(|own| own.name == claim.name) {
            Some(own) if own == claim => return Ok(()),
            Some(own) if if_set == IfSet::Keep => {
                return self.journal.give_way(path, journal::json(own), Some(wanted));
            }
            _ => self.journal.remove_entries(&path, |own| own["name"] == claim.name, reason)?,
        }
        self.journal.record(path, Change::Add(wanted), reason)
    }

    pub fn use_resource_claim(
        &mut self,
        container: &str,
        name: &str,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.authorize(GRANT, reason)?;
        if !self.resource_claims()?.iter().any(|claim| claim.name == name) {
            return Err(format!("the pod has no resource claim `{name}`").into());
        } else if self.container_claims(container)?.iter().any(|used| used == name) {
            return Ok(());
        }
        let path = self.container_path(container)?.key("resources").key("claims");
        self.journal.record(path, Change::Add(json!({"name": name})), reason)
    }

    pub fn remove_resource_claim(&mut self, name: &str, reason: &str) -> Result<(), EditError> {
        self.journal.authorize("remove-resource-claims", reason)?;
        let is_it = |entry: &Value| entry["name"] == name;
        for container in self.containers()? {
            for list in CONTAINER_LISTS {
                let path =
                    Path::of(&["spec", list]).then(Step::Named { name: container.name.clone() });
                self.journal.remove_entries(&path.key("resources").key("claims"), is_it, reason)?;
            }
        }
        self.journal.remove_entries(&Path::of(&CLAIMS), is_it, reason)
    }
}
