//! Fills in the requests and limits that containers lack, and removes unwanted limits.

mod change;
mod settings;

use podloom_sdk::defaults::LimitRangeDefaults;
use podloom_sdk::prelude::*;
use podloom_sdk::{Container, Resources};

use change::{Change, copy_limit};
use settings::{ContainerResources, Sizing};

/// Each name once, in the order in which they first come.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.fold(Vec::new(), |mut seen, name| {
        seen.extend((!seen.contains(&name)).then_some(name));
        seen
    })
}

/// What the containers will request together, counted as the scheduler does.
fn total(changes: &[Change]) -> Quantity {
    let (mut running, mut peak) = (Quantity::default(), Quantity::default());
    for change in changes {
        match change.container.role.as_str() {
            "init" => peak = peak.max(running + change.reserved()),
            _ => running = running + change.reserved(),
        }
    }
    peak.max(running)
}

/// Whether the API server would accept these beside the pod-level amounts.
fn fits(changes: &[Change], name: &str, budget: &Resources) -> bool {
    let limit = budget.limits.get(name).copied();
    let room = budget.requests.get(name).copied().or(limit);
    room.is_none_or(|room| total(changes) <= room)
        && limit.is_none_or(|limit| changes.iter().all(|one| one.new_limit() <= Some(limit)))
}

/// A LimitRange's default stays, as it does for the Pods of an edited template.
fn remove_limit(
    pod: &mut Pod,
    container: &Container,
    sizing: &Sizing,
    name: &str,
    limit_range: &LimitRangeDefaults,
) {
    if sizing.remove_limits.iter().any(|removed| removed == name)
        && !limit_range.contains(&container.name, Bound::Limit, name)
    {
        let replaces = sizing.overrides() && sizing.copied_limits().contains(&name);
        copy_limit(pod, container, name, IfSet::overriding(replaces));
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

/// Makes the changes to one resource, as far as the pod-level `budget` has room for them.
fn resize(pod: &mut Pod, wanted: &[Change], name: &str, budget: &Resources) {
    let scaled = |percent| Vec::from_iter(wanted.iter().map(|change| change.scaled(percent)));
    let fitting = (1..=100).rev().map(scaled).find(|changes| fits(changes, name, budget));
    let exact = fitting.unwrap_or_else(|| wanted.to_vec());
    let earlier = |change: &Change| match change.sizing.min_change_percent() {
        0 => Vec::new(),
        _ => pod.earlier_resources(&change.container.name),
    };
    let steady: Vec<_> = exact.iter().map(|change| change.steadied(&earlier(change))).collect();
    for changes in [steady, exact] {
        let changes: Vec<_> = changes.into_iter().map(|change| change.checked(pod)).collect();
        if fits(&changes, name, budget) {
            return changes.iter().for_each(|change| change.apply(pod));
        }
    }
    pod.warn(&format!(
        "the containers are left as they are for {name}: the pod-level resources have no room for the new amounts"
    ));
}

impl Mutator for ContainerResources {
    const GRANTS: &[&str] = &["container-resources"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        self.check()
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let (limit_range, budget) = (pod.limit_range_defaults(), pod.pod_resources());
        let containers = pod.containers();
        let sizings: Vec<_> = containers.iter().map(|one| self.for_container(&one.name)).collect();
        for name in self.containers.keys() {
            if containers.iter().all(|container| container.name != *name) {
                pod.note(&format!("the pod has no container `{name}`"));
            }
        }
        let removed = sizings.iter().flat_map(|sizing| &sizing.remove_limits);
        let removed = distinct(removed.map(String::as_str));
        for name in &removed {
            for (container, sizing) in containers.iter().zip(&sizings) {
                remove_limit(pod, container, sizing, name, &limit_range);
            }
        }
        let containers = if removed.is_empty() { containers } else { pod.containers() };
        for name in distinct(sizings.iter().flat_map(Sizing::resources)) {
            // A pod-level amount leaves no gap, but an amount for a container by name is more than a default.
            let is_wanted = |container: &Container| {
                let own = self.containers.get(&container.name);
                !budget.mentions(name)
                    || own.is_some_and(|own| own.resources().any(|other| other == name))
            };
            if !containers.iter().any(is_wanted) {
                pod.note(&format!(
                    "the pod-level budget covers {name}, so there is no gap to fill"
                ));
                continue;
            }
            let change = |(container, sizing)| {
                Change::new(container, sizing, name, &limit_range, is_wanted(container))
            };
            resize(
                pod,
                &Vec::from_iter(containers.iter().zip(&sizings).map(change)),
                name,
                &budget,
            );
        }
        Ok(())
    }
}

podloom_sdk::export!(ContainerResources);
