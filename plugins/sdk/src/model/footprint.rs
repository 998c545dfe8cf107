//! What a pod asks of a node, counted as the API server and the scheduler count it.

use serde_json::Value;

use super::journal::EditError;
use super::quantity::Quantity;
use super::totals::{COMPUTE, Total, Totals};
use super::types::{Amounts, Container, Resources};
use super::{names, read};

pub struct Footprint {
    containers: Vec<Container>,
    pod_level: Option<Resources>,
    windows: bool,
}

pub fn add(sum: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let slot = sum.entry(name.clone()).or_default();
        *slot = *slot + *amount;
    }
}

/// A limit with no request is its own request.
fn implied_requests(resources: &Resources) -> impl Iterator<Item = (&String, &Quantity)> {
    let unrequested = |(name, _): &(&String, _)| !resources.requests.contains_key(*name);
    resources.limits.iter().filter(unrequested).chain(&resources.requests)
}

impl Footprint {
    pub fn of(template: &Value) -> Result<Self, EditError> {
        Ok(Self {
            containers: read::containers(template)?,
            pod_level: read::at(template, &["spec", "resources"])?,
            windows: template["spec"]["os"]["name"] == "windows",
        })
    }

    pub fn without_pod_level(self) -> Self {
        Self { pod_level: None, ..self }
    }

    fn totals(&self) -> Totals<'_> {
        Totals::of(&self.containers, self.pod_level.as_ref())
    }

    pub fn aggregate(&self) -> Resources {
        self.totals().resources(|total| total.containers)
    }

    /// The pod-level block after the API server has defaulted its requests.
    pub(crate) fn defaulted(&self) -> Resources {
        self.totals().resources(|total| total.pod_level)
    }

    pub fn effective(&self) -> Resources {
        self.totals().resources(Total::effective)
    }

    /// For each amount, the greater of the containers' and the pod-level one.
    pub fn greatest(&self) -> Resources {
        self.totals().resources(Total::greatest)
    }

    pub fn qos_class(&self) -> &'static str {
        let blocks: Vec<Resources> = match self.pod_level {
            Some(_) => vec![self.defaulted()],
            None => self.containers.iter().map(|c| c.resources.clone()).collect(),
        };
        let (mut any, mut all_pinned) = (false, true);
        for block in &blocks {
            for name in COMPUTE {
                let request = implied_requests(block).find(|(of, _)| *of == name).map(|(_, q)| q);
                let [request, limit] =
                    [request, block.limits.get(name)].map(|side| side.filter(|q| !q.is_zero()));
                any |= request.or(limit).is_some();
                all_pinned &= limit.is_some() && request == limit;
            }
        }
        match (any, all_pinned) {
            (false, _) => "BestEffort",
            (true, true) => "Guaranteed",
            (true, false) => "Burstable",
        }
    }

    /// Why the API server would refuse a Pod with these resources. It accepts some of these in a
    /// template, whose Pods then never appear.
    pub fn objections(&self) -> Vec<String> {
        let mut found = Vec::new();
        for container in &self.containers {
            let owner = format!("container `{}`", container.name);
            block_objections(&owner, &container.resources, &mut found);
        }
        if self.pod_level.is_none() {
            return found;
        }
        if self.windows {
            found.push("a Windows pod cannot have pod-level resources".to_owned());
        }
        let totals = self.totals();
        let (aggregate, block) =
            (totals.resources(|total| total.containers), totals.resources(|total| total.pod_level));
        block_objections("the pod", &block, &mut found);
        for (name, request) in &block.requests {
            if let Some(sum) = aggregate.requests.get(name).filter(|sum| *sum > request) {
                found.push(format!(
                    "the pod's {name} request {request} is below its containers' {sum}"
                ));
            }
        }
        for app in self.containers.iter().filter(|container| container.role == "app") {
            for (name, limit) in &app.resources.limits {
                if let Some(cap) = block.limits.get(name).filter(|cap| limit > *cap) {
                    let app = &app.name;
                    found.push(format!(
                        "the {name} limit {limit} of container `{app}` is above the pod's {cap}"
                    ));
                }
            }
        }
        found
    }
}

fn block_objections(owner: &str, block: &Resources, found: &mut Vec<String>) {
    let requests: Amounts =
        implied_requests(block).map(|(name, amount)| (name.clone(), *amount)).collect();
    for (name, request) in requests {
        let limit = block.limits.get(&name);
        if let Some(limit) = limit.filter(|limit| request > **limit) {
            found.push(format!(
                "the {name} request {request} of {owner} is above its limit {limit}"
            ));
        }
        let page = names::page_size(&name);
        let extended = names::is_extended_resource(&name);
        if (extended || page.is_some()) && limit != Some(&request) {
            found.push(format!("{owner} needs a {name} limit equal to its request {request}"));
        }
        let unit = page.map(Quantity::millis).or(extended.then_some(1000));
        if unit.is_some_and(|unit| !request.millis().is_multiple_of(unit)) {
            found.push(format!("{request} in {owner} is not a whole number of {name}"));
        }
        if page.is_some() && !COMPUTE.iter().any(|name| block.mentions(name)) {
            found.push(format!("{owner} needs cpu or memory beside {name}"));
        }
    }
}
