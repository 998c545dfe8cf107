//! Shares a pod's budget, which an annotation states as JSON, among its containers. A container that has a
//! request keeps it. The others share the rest by weight, and the requests add up to the budget exactly.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use podloom_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The annotation with the budget, such as `{"cpu": 1, "memory": "1Gi"}`.
    annotation: String,
    /// The weight of a container, by its name. Any other has the weight 1.
    #[serde(default)]
    weights: BTreeMap<String, NonZeroU32>,
    /// For a resource, the amount of which each share but the last is a multiple.
    #[serde(default)]
    steps: BTreeMap<String, Quantity>,
}

impl Settings {
    fn weight(&self, container: &str) -> u64 {
        self.weights.get(container).map_or(1, |weight| weight.get().into())
    }

    fn share(&self, pod: &mut Pod, resource: &str, budget: Quantity) -> Verdict {
        let (mut taken, mut open) = (Quantity::default(), Vec::new());
        for container in pod.containers().into_iter().filter(|one| one.role != "init") {
            // A limit alone is the request too.
            let amounts = container.resources;
            match amounts.requests.get(resource).or(amounts.limits.get(resource)) {
                Some(own) => taken = taken + *own,
                None => open.push(container.name),
            }
        }
        if taken > budget {
            let excess =
                format!("its containers ask for {taken} of {resource}, of a budget of {budget}");
            return Err(Refusal::Denied(excess));
        }
        let mut left = budget - taken;
        let mut weight_left: u64 = open.iter().map(|name| self.weight(name)).sum();
        for name in open {
            let exact = left * self.weight(&name) / weight_left;
            let whole = if resource == "cpu" { exact } else { exact.ceil() };
            let step = self.steps.get(resource).copied().unwrap_or_default();
            let share = whole.round_up_to(step).min(left);
            let (amount, why) = (share.to_string(), "its share of the budget");
            pod.set_container_resource(
                &name,
                Bound::Request,
                resource,
                Some(&amount),
                IfSet::Keep,
                why,
            );
            (left, weight_left) = (left - share, weight_left - self.weight(&name));
        }
        Ok(())
    }
}

impl Mutator for Settings {
    const GRANTS: &[&str] = &["container-resources"];

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let Some(text) = pod.annotations().remove(&self.annotation) else { return Ok(()) };
        let budget: BTreeMap<String, Quantity> = serde_json::from_str(&text)
            .map_err(|why| Refusal::Denied(format!("`{}` is no budget: {why}", self.annotation)))?;
        budget.into_iter().try_for_each(|(resource, amount)| self.share(pod, &resource, amount))
    }
}

podloom_sdk::export!(Settings);
