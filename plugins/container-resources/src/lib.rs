//! Fills in the requests and limits that containers lack, and removes unwanted limits.

use std::collections::BTreeMap;

use podloom_sdk::defaults::LimitRangeDefaults;
use podloom_sdk::prelude::*;
use podloom_sdk::{Amounts, Bound, Container, Quantity};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ContainerResources {
    /// Requests for containers that have neither a request nor a limit for the resource.
    requests: Amounts,
    /// Limits for containers that have none for the resource.
    limits: Amounts,
    /// Limits as a percentage of each container's request, at least 100, for those that have no limit.
    limit_percent_of_request: BTreeMap<String, u32>,
    /// Resources whose limits are removed.
    remove_limits: Vec<String>,
    /// Replace the containers' own amounts.
    r#override: bool,
}

/// Resources that cannot be overcommitted, whose request must equal their limit.
fn is_exact(name: &str) -> bool {
    name.starts_with("hugepages-") || names::is_extended_resource(name)
}

fn may_be_overcommitted(name: &str) -> Result<(), String> {
    match is_exact(name) {
        true => Err(format!("the limit for `{name}` must equal the request")),
        false => names::container_resource(name),
    }
}

/// A limit with no request implies one. A Pod has it written in, so a template must keep it too.
fn keep_implied_request(pod: &mut Pod, container: &Container, name: &str) {
    let Container { name: container, resources, .. } = container;
    if let (None, Some(limit)) = (resources.requests.get(name), resources.limits.get(name)) {
        let (amount, reason) = (limit.to_string(), "the request that its limit implied");
        pod.set_container_resource(
            container,
            Bound::Request,
            name,
            Some(&amount),
            IfSet::Keep,
            reason,
        );
    }
}

impl ContainerResources {
    /// A LimitRange's default stays, as it does for the Pods of an edited template.
    fn remove_limits(&self, pod: &mut Pod, limit_range: &LimitRangeDefaults) {
        for name in &self.remove_limits {
            for container in pod.containers() {
                if !limit_range.contains(&container.name, Bound::Limit, name) {
                    keep_implied_request(pod, &container, name);
                    let reason = "a limit to remove";
                    pod.set_container_resource(
                        &container.name,
                        Bound::Limit,
                        name,
                        None,
                        IfSet::Replace,
                        reason,
                    );
                }
            }
        }
    }

    /// The limit that follows from a request, where the settings ask for one.
    fn derived_limit(&self, name: &str, request: Option<&Quantity>) -> Option<Quantity> {
        let percent = self.limit_percent_of_request.get(name)?;
        let limit =
            request.filter(|request| !request.is_zero())?.plus_percent(percent.saturating_sub(100));
        Some(if name == "cpu" { limit } else { limit.ceil() })
    }

    /// Sets one resource of one container. An amount that a LimitRange filled in counts as missing.
    fn fill(
        &self,
        pod: &mut Pod,
        container: &Container,
        name: &str,
        limit_range: &LimitRangeDefaults,
    ) {
        let existing = &container.resources;
        let (own_request, own_limit) = (existing.requests.get(name), existing.limits.get(name));
        let is_gap = |bound, own: Option<_>| {
            self.r#override || own.is_none() || limit_range.contains(&container.name, bound, name)
        };
        let lacks_limit = is_gap(Bound::Limit, own_limit);
        let lacks_both = lacks_limit && is_gap(Bound::Request, own_request);
        let mut request = self.requests.get(name).filter(|_| lacks_both);
        let chosen = own_request
            .or(own_limit)
            .filter(|_| !limit_range.contains(&container.name, Bound::Request, name));
        let derived = self.derived_limit(name, request.or(chosen)).filter(|_| lacks_limit);
        if derived.is_some() && request.is_none() {
            keep_implied_request(pod, container, name);
        }
        let mut limit = derived.as_ref().or(self.limits.get(name)).filter(|_| lacks_limit);
        // The request must equal the limit, so both are replaced or neither is.
        if is_exact(name) && own_request.is_some() {
            request = limit.filter(|_| lacks_both);
            limit = request;
        }
        if let (Some(low), Some(high)) = (request.or(own_request), limit.or(own_limit))
            && low > high
            && request.or(limit).is_some()
        {
            let container = &container.name;
            return pod.warn(&format!(
                "container `{container}` is left as it is for {name}: \
                 its request {low} would be above its limit {high}"
            ));
        }
        if let (None, None, Some(old), Some(new)) =
            (request.or(own_request), derived, own_limit, limit)
            && old != new
        {
            let container = &container.name;
            pod.warn(&format!(
                "container `{container}` has no {name} request, so it will reserve its new limit \
                 {new} instead of {old}"
            ));
        }
        for (bound, amount) in [(Bound::Request, request), (Bound::Limit, limit)] {
            if let Some(amount) = amount.map(Quantity::to_string) {
                let reason = match (bound, derived) {
                    (Bound::Limit, Some(_)) => "derived from the request",
                    _ => "the configured amount",
                };
                let container = &container.name;
                pod.set_container_resource(
                    container,
                    bound,
                    name,
                    Some(&amount),
                    IfSet::Replace,
                    reason,
                );
            }
        }
    }
}

impl Mutator for ContainerResources {
    const GRANTS: &[&str] = &["container-resources"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for name in self.limits.keys() {
            names::container_resource(name).at_key(format_args!("limits.{name}"))?;
        }
        for (name, percent) in &self.limit_percent_of_request {
            let checked = match percent {
                _ if self.limits.contains_key(name) => Err(format!("`limits` has `{name}` too")),
                ..100 => Err(format!("{percent}% would put the limit below the request")),
                _ => may_be_overcommitted(name),
            };
            checked.at_key(format_args!("limitPercentOfRequest.{name}"))?;
        }
        for (index, name) in self.remove_limits.iter().enumerate() {
            let is_set =
                self.limits.contains_key(name) || self.limit_percent_of_request.contains_key(name);
            let checked = match is_set {
                true => Err(format!("the limit for `{name}` is both set and removed")),
                false => may_be_overcommitted(name),
            };
            checked.at_key(format_args!("removeLimits[{index}]"))?;
        }
        for (name, request) in &self.requests {
            let limit = self.limits.get(name);
            let checked = match limit {
                Some(limit) if request > limit => {
                    Err(format!("{request} is above the limit {limit}"))
                }
                _ if is_exact(name) && limit != Some(request) => {
                    Err("it needs an equal limit".into())
                }
                _ => names::container_resource(name),
            };
            checked.at_key(format_args!("requests.{name}"))?;
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let limit_range = pod.limit_range_defaults();
        self.remove_limits(pod, &limit_range);
        let (budget, containers) = (pod.pod_resources(), pod.containers());
        let limited = self.limits.keys().chain(self.limit_percent_of_request.keys());
        let only_limited = limited.filter(|name| !self.requests.contains_key(*name));
        for name in self.requests.keys().chain(only_limited) {
            if budget.mentions(name) {
                pod.note(&format!(
                    "the pod-level budget covers {name}, so there is no gap to fill"
                ));
                continue;
            }
            for container in &containers {
                self.fill(pod, container, name, &limit_range);
            }
        }
        Ok(())
    }
}

podloom_sdk::export!(ContainerResources);
