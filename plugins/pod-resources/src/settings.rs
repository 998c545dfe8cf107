//! The settings, their checks, and the requests that follow from them.

use std::collections::BTreeMap;

use podloom_sdk::prelude::*;
use podloom_sdk::{Amounts, Bound, Quantity, Resources};

/// The resources that `fromContainers` covers.
const DERIVED: [&str; 2] = ["cpu", "memory"];

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PodResources {
    /// When false, the pod-level block is dropped and counts nowhere.
    pub enabled: bool,
    /// The budget for each resource that the pod-level block does not mention.
    pub default: Resources,
    /// Derive cpu and memory requests from the containers. `default` covers what they leave out.
    from_containers: Option<FromContainers>,
    /// The only resources that the pod-level block may hold. Absent allows all.
    allow: Option<Vec<String>>,
    /// Resources whose pod-level requests are removed, so that the containers' requests count.
    pub remove_requests: Vec<String>,
    /// Deny a pod whose effective request is below this.
    pub minimum: Amounts,
    /// Deny a pod that has neither a pod-level budget nor one for every container.
    pub require_budget: bool,
    /// Replace the workload's own pod-level amounts.
    pub r#override: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FromContainers {
    /// How much to add to the containers' aggregate.
    #[serde(default)]
    headroom_percent: u16,
    /// Round up to a multiple of this, such as {cpu: 10m, memory: 1Mi}. Absent does not round.
    #[serde(default)]
    round_to: Amounts,
}

impl Default for PodResources {
    fn default() -> Self {
        Self {
            enabled: true,
            default: Resources::default(),
            from_containers: None,
            allow: None,
            remove_requests: Vec::new(),
            minimum: Amounts::new(),
            require_budget: false,
            r#override: false,
        }
    }
}

impl PodResources {
    pub fn allows(&self, name: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(|allowed| allowed == name))
    }

    /// The pod-level requests that the settings call for, with the reason for each.
    pub fn wanted_requests(&self, aggregate: &Resources) -> BTreeMap<String, (Quantity, String)> {
        let mut wanted = BTreeMap::new();
        for (name, amount) in &self.default.requests {
            wanted.insert(name.clone(), (*amount, "the default budget".to_owned()));
        }
        let Some(FromContainers { headroom_percent, round_to }) = &self.from_containers else {
            return wanted;
        };
        for name in DERIVED.into_iter().filter(|name| self.allows(name)) {
            if let Some(sum) = aggregate.requests.get(name).filter(|sum| !sum.is_zero()) {
                let amount = sum.plus_percent((*headroom_percent).into());
                let amount = round_to.get(name).map_or(amount, |step| amount.round_up_to(*step));
                let amount = if name == "memory" { amount.ceil() } else { amount };
                let reason = format!("the containers' {sum} plus {headroom_percent}%");
                wanted.insert(name.to_owned(), (amount, reason));
            }
        }
        wanted
    }

    pub fn check(&self) -> Result<(), InvalidSetting> {
        for (index, name) in self.allow.iter().flatten().enumerate() {
            names::pod_resource(name).at_key(format_args!("allow[{index}]"))?;
        }
        for (index, name) in self.remove_requests.iter().enumerate() {
            let checked =
                match self.from_containers.is_some() || self.default.requests.contains_key(name) {
                    _ if !DERIVED.contains(&name.as_str()) => {
                        Err("only cpu and memory may lack a request".into())
                    }
                    true => Err(format!("the request for `{name}` is both set and removed")),
                    false => Ok(()),
                };
            checked.at_key(format_args!("removeRequests[{index}]"))?;
        }
        for (name, step) in self.from_containers.iter().flat_map(|from| &from.round_to) {
            let key = format!("fromContainers.roundTo.{name}");
            if !DERIVED.contains(&name.as_str()) {
                return Err(InvalidSetting::new(key, "only cpu and memory are derived"));
            } else if step.is_zero() {
                return Err(InvalidSetting::new(key, "it must be above zero"));
            }
        }
        for name in self.minimum.keys() {
            names::container_resource(name).at_key(format_args!("minimum.{name}"))?;
        }
        for (bound, name, amount) in self.default.iter() {
            let side = if bound == Bound::Request { "requests" } else { "limits" };
            let key = format!("default.{side}.{name}");
            names::pod_resource(name).at_key(&key)?;
            let limit = self.default.limits.get(name);
            let contradiction = if !self.allows(name) {
                format!("`allow` does not list {name}")
            } else if let Some(limit) = limit.filter(|limit| amount > **limit) {
                format!("the request {amount} is above the limit {limit}")
            } else if name.starts_with("hugepages-") && limit != Some(&amount) {
                "huge pages need a limit equal to their request".to_owned()
            } else {
                continue;
            };
            return Err(InvalidSetting::new(key, contradiction));
        }
        Ok(())
    }
}
