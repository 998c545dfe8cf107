//! A pod's amounts, summed for each resource as the API server and the scheduler sum them.
//!
//! They borrow their names and need no map, because an expression may ask for them at every admission.

use std::ops::Add;

use serde_json::Value;

use super::journal::EditError;
use super::quantity::Quantity;
use super::read::{self, Read};
use super::types::{Bound, Container, Resources};

pub const COMPUTE: [&str; 2] = ["cpu", "memory"];

/// Whose amount it is. A container has its place in the order of starting.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Init(usize),
    /// A sidecar or an app container.
    Running(usize),
    Pod,
}

/// A request or a limit as it is written.
struct Stated<'a> {
    resource: &'a str,
    holder: Holder,
    bound: Bound,
    amount: Quantity,
}

#[derive(Clone, Copy, Default)]
pub struct RequestAndLimit {
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

/// One resource of a pod.
pub struct Total<'a> {
    pub resource: &'a str,
    pub containers: RequestAndLimit,
    /// After the API server has defaulted its request.
    pub pod_level: RequestAndLimit,
}

/// In the order of the resources' names.
pub struct Totals<'a>(Vec<Total<'a>>);

impl RequestAndLimit {
    pub fn get(self, bound: Bound) -> Option<Quantity> {
        if bound == Bound::Request { self.request } else { self.limit }
    }

    fn of(stated: &[Stated]) -> Self {
        let find = |bound| stated.iter().find(|one| one.bound == bound).map(|one| one.amount);
        Self { request: find(Bound::Request), limit: find(Bound::Limit) }
    }

    fn combine(self, other: Self, merge: fn(Quantity, Quantity) -> Quantity) -> Self {
        let either = |a: Option<_>, b: Option<_>| a.into_iter().chain(b).reduce(merge);
        Self {
            request: either(self.request, other.request),
            limit: either(self.limit, other.limit),
        }
    }
}

impl<'a> Total<'a> {
    /// `stated` is not empty, and in the order of its holders.
    fn of(stated: &[Stated<'a>], has_pod_limits: bool) -> Self {
        let (mut running, mut peak, mut pod_level) =
            <(RequestAndLimit, RequestAndLimit, RequestAndLimit)>::default();
        for of_holder in stated.chunk_by(|a, b| a.holder == b.holder) {
            let own = RequestAndLimit::of(of_holder);
            // A limit with no request is its own request.
            let implied = RequestAndLimit { request: own.request.or(own.limit), ..own };
            let beside = running.combine(implied, Quantity::add);
            match of_holder[0].holder {
                // Only the sidecars started before it run beside an init container.
                Holder::Init(_) => peak = peak.combine(beside, Quantity::max),
                Holder::Running(_) => running = beside,
                Holder::Pod => pod_level = own,
            }
        }
        let (resource, containers) = (stated[0].resource, running.combine(peak, Quantity::max));
        if has_pod_limits {
            let summed = containers.request.filter(|_| COMPUTE.contains(&resource));
            pod_level.request = pod_level.request.or(summed).or(pod_level.limit);
        }
        Self { resource, containers, pod_level }
    }

    /// What the pod reserves, and what it may use. A pod-level limit caps its containers together.
    pub fn effective(&self) -> RequestAndLimit {
        RequestAndLimit { limit: self.pod_level.limit.or(self.containers.limit), ..self.greatest() }
    }

    pub fn greatest(&self) -> RequestAndLimit {
        self.containers.combine(self.pod_level, Quantity::max)
    }
}

fn read_block<'a>(
    (owner, holder): (&'a Value, Holder),
    stated: &mut Vec<Stated<'a>>,
) -> Result<(), EditError> {
    for (key, bound) in [("requests", Bound::Request), ("limits", Bound::Limit)] {
        read::each_entry(owner, &["resources", key], |resource, amount| {
            stated.push(Stated { resource, holder, bound, amount: Quantity::read(amount)? });
            Ok(())
        })?;
    }
    Ok(())
}

impl<'a> Totals<'a> {
    fn sum(mut stated: Vec<Stated<'a>>) -> Self {
        let has_pod_limits =
            stated.iter().any(|one| (one.holder, one.bound) == (Holder::Pod, Bound::Limit));
        stated.sort_by_key(|one| one.resource);
        let resources = stated.chunk_by(|a, b| a.resource == b.resource);
        Self(resources.map(|stated| Total::of(stated, has_pod_limits)).collect())
    }

    pub fn of(containers: &'a [Container], pod_level: Option<&'a Resources>) -> Self {
        let of_containers = containers.iter().enumerate().map(|(place, container)| {
            let holder = if container.role == "init" { Holder::Init } else { Holder::Running };
            (holder(place), &container.resources)
        });
        let blocks = of_containers.chain(pod_level.map(|block| (Holder::Pod, block)));
        let stated = blocks.flat_map(|(holder, block)| {
            let stated =
                move |(bound, resource, amount)| Stated { resource, holder, bound, amount };
            block.iter().map(stated)
        });
        Self::sum(stated.collect())
    }

    /// Reads nothing of a template but its amounts.
    pub fn read(template: &'a Value, with_pod_level: bool) -> Result<Self, EditError> {
        let (mut stated, mut place) = (Vec::with_capacity(16), 0);
        read::with_field(template, &["spec"], |spec| {
            for (list, is_init) in [("initContainers", true), ("containers", false)] {
                read::each_item(spec, &[list], |container| {
                    let ends = is_init && !read::is_sidecar(container);
                    place += 1;
                    let holder = if ends { Holder::Init(place) } else { Holder::Running(place) };
                    read_block((container, holder), &mut stated)
                })?;
            }
            if with_pod_level { read_block((spec, Holder::Pod), &mut stated) } else { Ok(()) }
        })?;
        Ok(Self::sum(stated))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Total<'a>> {
        self.0.iter()
    }

    pub fn get(&self, resource: &str) -> Option<&Total<'a>> {
        self.0.get(self.0.binary_search_by_key(&resource, |total| total.resource).ok()?)
    }

    /// One figure for each resource, such as [`Total::effective`].
    pub fn resources(&self, figure: impl Fn(&Total<'a>) -> RequestAndLimit) -> Resources {
        let mut resources = Resources::default();
        for total in &self.0 {
            let RequestAndLimit { request, limit } = figure(total);
            resources.requests.extend(request.map(|amount| (total.resource.to_owned(), amount)));
            resources.limits.extend(limit.map(|amount| (total.resource.to_owned(), amount)));
        }
        resources
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The effective amounts, which both ways of reading must agree on.
    fn effective(spec: Value) -> Value {
        let template = json!({"spec": spec});
        let containers = read::containers(&template).unwrap();
        let pod_level: Option<Resources> = read::at(&template, &["spec", "resources"]).unwrap();
        let [one, other] =
            [Totals::of(&containers, pod_level.as_ref()), Totals::read(&template, true).unwrap()]
                .map(|totals| json!(totals.resources(Total::effective)));
        assert_eq!(one, other);
        one
    }

    fn asking(cpu: u32) -> Value {
        json!({"resources": {"requests": {"cpu": cpu}}})
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": 2}}});
        for (inits, request) in [
            (json!([sidecar, asking(5)]), "7"),
            (json!([asking(5), sidecar]), "5"),
            (json!([asking(1), asking(1), sidecar]), "4"),
        ] {
            assert_eq!(
                effective(json!({"initContainers": inits, "containers": [asking(1), asking(1)]})),
                json!({"requests": {"cpu": request}, "limits": {"cpu": "2"}})
            );
        }
    }

    #[test]
    fn a_pod_level_limit_caps_the_containers_and_is_a_request_only_where_they_have_none() {
        let capped = json!({"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 3}}});
        let limits = json!({"cpu": "4", "memory": "1Gi"});
        assert_eq!(
            effective(json!({"containers": [capped, capped], "resources": {"limits": limits}})),
            json!({"requests": {"cpu": "2", "memory": "1Gi"}, "limits": limits})
        );
    }

    #[test]
    fn a_malformed_amount_is_named_by_its_path() {
        let malformed = json!({"resources": {"limits": {"memory": "1GB"}}});
        let template = json!({"spec": {"containers": [asking(1), malformed]}});
        let error = Totals::read(&template, true).err().unwrap().to_string();
        assert!(error.contains("spec.containers[1].resources.limits.memory"), "{error}");
    }
}
