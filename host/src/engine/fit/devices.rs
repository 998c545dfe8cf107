//! Which nodes have the devices that a claim asks for.

use std::sync::Arc;

use super::obstacle::ClaimFault;
use super::units::UnitRequest;
use super::volumes::{ClaimResolver, Mount, device_claim_id};
use crate::snapshot::usage::{UsagePart, named};
use crate::workload::claims::DeviceClaimSource;

impl ClaimResolver<'_> {
    /// Fails with the reason why they cannot be counted.
    pub(super) fn add_devices(&mut self, source: &DeviceClaimSource) -> Result<(), String> {
        let (snapshot, namespace) = (self.snapshot, self.namespace);
        let (index, usage) = (snapshot.node_index(), &*snapshot.usage);
        let find = |all, name: &Option<String>| named(all, namespace, name.as_ref()?);
        let name = source.template.as_ref().or(source.claim.as_ref()).map_or("", String::as_str);
        let (mount, id) = (
            Mount { claim: name, ordinal: None, template: None },
            source.claim.as_ref().map(|name| device_claim_id(namespace, name)),
        );
        let claim = find(&usage.device_claims, &source.claim);
        let allocated = claim.map(|claim| claim.allocated.clone()).filter(|all| !all.is_empty());
        self.uses.allocated.extend(id.zip(allocated));
        // A cluster that has no class may serve these kinds in a version that was not asked for.
        let has_all = |part| usage.has_all(part) && !snapshot.nodes.devices.is_empty();
        let Some(claim) = claim.or(find(&usage.device_templates, &source.template)) else {
            if !(has_all(UsagePart::DeviceClaims) && has_all(UsagePart::DeviceTemplates)) {
                return Err(format!("the claim or template `{name}` is not known"));
            }
            self.refuse(mount, ClaimFault::Missing);
            return Ok(());
        };
        if !claim.is_plain {
            return Err(format!("`{name}` asks for more than counts and selectors"));
        } else if usage.slices.is_empty() && !has_all(UsagePart::Slices) {
            return Err("no ResourceSlice is known".to_owned());
        }
        self.found.for_devices.extend(source.claim.clone());
        for request in &claim.requests {
            let fault = ClaimFault::NoDevices(request.class.clone());
            let units = match snapshot.nodes.devices.get(&request.class) {
                Some(class) => {
                    usage.slices.select([&class.selectors[..], &request.selectors].concat())?
                }
                None if has_all(UsagePart::Slices) => Arc::default(),
                None => return Err(format!("the DeviceClass `{}` is not known", request.class)),
            };
            let enough = units.iter().filter(|(_, all)| all.len() >= request.count.unwrap_or(1));
            let nodes = enough.filter_map(|(node, _)| index.ids.get(node));
            // No slice says what the nodes of a declared pool would have.
            let nodes = index.set(nodes.chain(index.declared.iter().map(|(node, _)| node)));
            self.tie(mount, Vec::new(), nodes, Some(fault.clone()));
            let (claim, count) = (name.to_owned(), request.count);
            self.uses.wanted.push(UnitRequest { claim, id, ordinal: None, count, units, fault });
        }
        Ok(())
    }
}
