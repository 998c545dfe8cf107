//! What the API server adds to a Pod's resources, and when it refuses them.

use std::cell::LazyCell;

use serde_json::Value;

use super::amount::rounded;
use super::requirements::footprint_in_cluster;
use crate::model::edit::Path;
use crate::model::footprint::Footprint;
use crate::model::limit_range::ANNOTATION;
use crate::model::pod::view::CONTAINER_LISTS;
use crate::model::quantity::Quantity;
use crate::model::read;
use crate::model::types::Resources;
use crate::snapshot::limits::Limit;
use crate::snapshot::pods::PodShape;
use crate::snapshot::usage::{ClusterUsage, in_namespace};
use crate::workload::Template;

fn limits<'a>(
    usage: &'a ClusterUsage,
    template: &Template,
) -> impl Iterator<Item = (&'a String, &'a Limit)> + use<'a> {
    let ranges = in_namespace(&usage.limit_ranges, &template.context.namespace.name);
    ranges.flat_map(|(name, limits)| limits.iter().map(move |limit| (name, limit)))
}

/// The smallest request of a resource that the LimitRanges allow this pod, in thousandths.
pub fn least(template: &Template, usage: &ClusterUsage, resource: &str) -> u128 {
    let containers = template.view["spec"]["containers"].as_array().map_or(1, Vec::len);
    let of_limit = |(_, limit): (_, &Limit)| {
        let times = if limit.subject == "Container" { containers } else { 1 };
        Some(limit.min.get(resource)?.millis().saturating_mul(times as u128))
    };
    limits(usage, template).filter_map(of_limit).max().unwrap_or(0)
}

/// The API server derives pod-level requests from pod-level limits before it reads any LimitRange, so the
/// containers' defaults do not count towards them.
fn default_pod_requests(view: &mut Value, footprint: &Footprint) {
    for (name, amount) in footprint.defaulted().requests {
        if view["spec"]["resources"]["requests"][&name].is_null() {
            view["spec"]["resources"]["requests"][name] = amount.to_string().into();
        }
    }
}

/// The template as a webhook sees its Pods, with the defaults of its namespace's LimitRanges.
pub fn with_defaults(template: &Template, usage: &ClusterUsage) -> Template {
    let defaults: Vec<_> =
        limits(usage, template).filter(|(_, limit)| limit.subject == "Container").collect();
    if defaults.is_empty() {
        return template.clone();
    }
    let Ok(footprint) = Footprint::of(&template.view) else { return template.clone() };
    let (mut view, mut filled) = (Value::clone(&template.view), Vec::new());
    default_pod_requests(&mut view, &footprint);
    for list in CONTAINER_LISTS {
        let containers = view["spec"].get_mut(list).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter(|container| container.is_object())
        {
            let own: Resources = read::at(container, &["resources"]).unwrap_or_default();
            let subject = container["name"].as_str().unwrap_or("").to_owned();
            // By then, a limit has become the request where there was none.
            let implied = own.limits.iter().map(|entry| ("requests", None, entry));
            let of_ranges = defaults.iter().flat_map(|(_, limit)| {
                let requests =
                    limit.default_requests.iter().map(|entry| ("requests", Some("request"), entry));
                requests.chain(
                    limit.default_limits.iter().map(|entry| ("limits", Some("limit"), entry)),
                )
            });
            for (side, word, (name, amount)) in implied.chain(of_ranges) {
                let slot = &mut container["resources"][side][name];
                if slot.is_null() {
                    *slot = amount.to_string().into();
                    filled
                        .extend(word.map(|word| format!("{name} {word} for container {subject}")));
                }
            }
        }
    }
    // A plugin tells the defaults from the owner's amounts by this.
    let annotation = Path::of(&["metadata", "annotations", ANNOTATION]);
    if let Some(slot) = (!filled.is_empty()).then(|| annotation.make(&mut view)).flatten() {
        *slot = format!("LimitRanger plugin set: {}", filled.join("; ")).into();
    }
    template.with_view(view)
}

fn breach(limit: &Limit, amounts: &Resources) -> Option<String> {
    let sides = |name: &String| {
        let limit = amounts.limits.get(name).copied();
        (amounts.requests.get(name).copied().or(limit), limit)
    };
    let show = |name: &str, amount: &Quantity| format!("{} {name}", rounded(name, amount.millis()));
    let low = limit.min.iter().find(|(name, min)| {
        let (request, limit) = sides(name);
        request.is_none_or(|request| request < **min) || limit.is_some_and(|limit| limit < **min)
    });
    let high = limit.max.iter().find(|(name, max)| {
        let (request, limit) = sides(name);
        limit.is_none_or(|limit| limit > **max) || request.is_some_and(|request| request > **max)
    });
    let wide = limit.max_ratio.iter().find(|(name, ratio)| {
        let (request, limit) = sides(name);
        let [request, limit] = [request, limit].map(|side| side.unwrap_or_default().millis());
        request == 0 || limit == 0 || limit * 1000 > request.saturating_mul(ratio.millis())
    });
    low.map(|(name, min)| format!("a request of at least {}", show(name, min)))
        .or_else(|| high.map(|(name, max)| format!("a limit of at most {}", show(name, max))))
        .or_else(|| {
            wide.map(|(name, ratio)| {
                format!(
                    "a {name} limit of at most {} times the request",
                    ratio.millis() as f64 / 1000.0
                )
            })
        })
}

/// The LimitRange that a template's Pods go against, once they have had their defaults.
pub fn breach_by(template: &Template, usage: &ClusterUsage) -> Option<String> {
    let containers = LazyCell::new(|| read::containers(&template.view).unwrap_or_default());
    limits(usage, template).find_map(|(range, limit)| {
        let wants = |subject: String, amounts: &Resources| {
            Some(format!(
                "LimitRange `{range}` wants {subject} to have {}",
                breach(limit, amounts)?
            ))
        };
        match limit.subject.as_str() {
            "Container" => containers
                .iter()
                .find_map(|one| wants(format!("container `{}`", one.name), &one.resources)),
            "Pod" => wants("the pod".to_owned(), &footprint_in_cluster(template).ok()?.effective()),
            _ => None,
        }
    })
}

/// Why the API server would refuse the Pods of a template that has had its defaults.
pub fn refusal(template: &Template, shape: &PodShape, usage: &ClusterUsage) -> Option<String> {
    let footprint = footprint_in_cluster(template).ok()?;
    let drops = template.context.cluster.drops_pod_resources;
    if let Some(objection) = footprint.objections().into_iter().next() {
        return Some(objection);
    }
    let containers = LazyCell::new(|| read::containers(&template.view).unwrap_or_default());
    // A quota on cpu or memory wants them stated, unless the pod has amounts of its own.
    let unstated = |quota: &String, key: &String| {
        let (side, name) = key.split_once('.').unwrap_or(("requests", key));
        let lacks = |amounts: &Resources| {
            if side == "limits" {
                !amounts.limits.contains_key(name)
            } else {
                !amounts.mentions(name)
            }
        };
        let container = containers
            .iter()
            .find(|one| matches!(name, "cpu" | "memory") && lacks(&one.resources))?;
        Some(format!(
            "ResourceQuota `{quota}` wants container `{}` to state {side}.{name}",
            container.name
        ))
    };
    let has_own = !drops
        && read::at::<Resources>(&template.view, &["spec", "resources"])
            .is_ok_and(|own| !own.is_empty());
    let mut quotas = in_namespace(&usage.quotas, &shape.namespace)
        .filter(|(_, quota)| !has_own && quota.covers(shape));
    breach_by(template, usage).or_else(|| {
        quotas.find_map(|(name, quota)| quota.hard.keys().find_map(|key| unstated(name, key)))
    })
}
