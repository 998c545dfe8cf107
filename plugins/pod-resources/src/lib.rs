//! Sets, filters and checks the pod-level `spec.resources`, which is called the budget here.

mod settings;
#[cfg(test)]
mod tests;

use podloom_sdk::prelude::*;
use podloom_sdk::{Amounts, Bound, Quantity, Resources};

use settings::PodResources;

impl Mutator for PodResources {
    const GRANTS: &[&str] = &["pod-resources"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        self.check()
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let qos_before = pod.qos_class();
        if !self.enabled {
            pod.clear_pod_resources("pod-level resources are disabled");
        } else if !pod.pod_resources_supported() {
            pod.warn("the cluster drops pod-level resources, so this plugin acts as disabled");
            pod.clear_pod_resources("the cluster drops pod-level resources");
        } else if pod.node_rules().requires_windows() {
            pod.clear_pod_resources("a Windows pod cannot have pod-level resources");
        } else {
            self.shape_budget(pod)?;
        }
        let qos_after = pod.qos_class();
        // Only a rise in QoS class is reported here. The host itself warns of a fall.
        if qos_after != qos_before && (qos_before == "BestEffort" || qos_after == "Guaranteed") {
            pod.warn(&format!("the pod's QoS class changes from {qos_before} to {qos_after}"));
        }
        let mut effective = pod.effective_resources();
        // A pod-level limit caps the containers together, whatever their own limits add up to.
        effective.limits.extend(pod.pod_resources().limits);
        let (requests, limits) = (list(&effective.requests), list(&effective.limits));
        pod.note(&format!("effective requests: {requests}; effective limits: {limits}"));
        self.require_budget(pod)?;
        self.require_minimum(&effective)
    }
}

impl PodResources {
    fn shape_budget(&self, pod: &mut Pod) -> Verdict {
        for (bound, name, _) in pod.pod_resources().iter().filter(|(_, name, _)| !self.allows(name))
        {
            pod.set_pod_resource(bound, name, None, IfSet::Replace, "not in the allow-list");
        }
        for name in &self.remove_requests {
            pod.set_pod_resource(Bound::Request, name, None, IfSet::Replace, "a request to remove");
        }
        let aggregate = pod.aggregate_resources();
        let existing = pod.pod_resources();
        let if_set = IfSet::overriding(self.r#override);

        for (name, (amount, reason)) in self.wanted_requests(&aggregate) {
            // A limit of the workload's own is its budget, and implies the request.
            if !self.r#override && existing.limits.contains_key(&name) {
                continue;
            }
            let replacement = self.default.limits.get(&name).filter(|_| self.r#override);
            let limit = replacement.or(existing.limits.get(&name));
            let amount = limit.map_or(amount, |limit| amount.min(*limit));
            let amount = amount.max(request(&aggregate, &name));
            set(pod, Bound::Request, &name, amount, if_set, &reason);
        }
        for (name, amount) in pod.pod_resources().requests {
            let floor = request(&aggregate, &name);
            if amount < floor {
                set(
                    pod,
                    Bound::Request,
                    &name,
                    floor,
                    IfSet::Replace,
                    "raised to what the containers request",
                );
            }
        }
        self.default_limits(pod, if_set);

        let budget = pod.pod_resources();
        if budget.is_empty() {
            // `resources: {}` would make the pod BestEffort.
            pod.clear_pod_resources("an empty block");
        }
        let needed = pod.effective_resources().requests;
        match budget.limits.iter().find(|(name, limit)| needed.get(*name) > Some(limit)) {
            Some((name, limit)) => Err(Refusal::Denied(format!(
                "the pod-level {name} limit {limit} is below the {} that the pod requests",
                needed[name]
            ))),
            None => Ok(()),
        }
    }

    fn default_limits(&self, pod: &mut Pod, if_set: IfSet) {
        let (requests, containers) = (pod.effective_resources().requests, pod.containers());
        for (name, limit) in &self.default.limits {
            let own_limits = containers.iter().filter_map(|c| c.resources.limits.get(name));
            match own_limits.chain(requests.get(name)).max().filter(|needed| *needed > limit) {
                None => set(pod, Bound::Limit, name, *limit, if_set, "the default budget"),
                Some(_) if pod.pod_resources().limits.contains_key(name) && !self.r#override => {}
                Some(needed) => pod.warn(&format!(
                    "the default {name} limit {limit} is not set: the pod already asks for {needed}"
                )),
            }
        }
    }

    fn require_budget(&self, pod: &Pod) -> Verdict {
        if !self.require_budget || !pod.pod_resources().is_empty() {
            return Ok(());
        }
        let containers = pod.containers();
        let bare = containers.iter().filter(|c| c.role != "init" && c.resources.is_empty());
        let bare: Vec<_> = bare.map(|container| format!("`{}`", container.name)).collect();
        if bare.is_empty() {
            return Ok(());
        }
        Err(Refusal::Denied(format!(
            "no resource budget: set pod-level resources, or requests for container {}",
            bare.join(", ")
        )))
    }

    fn require_minimum(&self, effective: &Resources) -> Verdict {
        match self.minimum.iter().find(|(name, least)| request(effective, name) < **least) {
            Some((name, least)) => Err(Refusal::Denied(format!(
                "the effective {name} request {} is below the minimum of {least}",
                request(effective, name)
            ))),
            None => Ok(()),
        }
    }
}

fn request(resources: &Resources, name: &str) -> Quantity {
    resources.requests.get(name).copied().unwrap_or_default()
}

fn set(pod: &mut Pod, bound: Bound, name: &str, amount: Quantity, if_set: IfSet, reason: &str) {
    pod.set_pod_resource(bound, name, Some(&amount.to_string()), if_set, reason);
}

fn list(amounts: &Amounts) -> String {
    let parts: Vec<_> = amounts.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

podloom_sdk::export!(PodResources);
