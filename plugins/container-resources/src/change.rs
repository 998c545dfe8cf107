//! What one container gets of one resource.

use podloom_sdk::defaults::LimitRangeDefaults;
use podloom_sdk::prelude::*;
use podloom_sdk::{Container, Resources};

use crate::settings::{Sizing, is_exact};

/// An amount that is absent stays as the container has it.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub container: &'a Container,
    pub sizing: &'a Sizing,
    name: &'a str,
    limit_range: &'a LimitRangeDefaults,
    request: Option<Quantity>,
    /// A configured one, as opposed to one that follows from the request.
    limit: Option<Quantity>,
    /// False where the container is left alone.
    is_wanted: bool,
}

impl<'a> Change<'a> {
    pub fn new(
        container: &'a Container,
        sizing: &'a Sizing,
        name: &'a str,
        limit_range: &'a LimitRangeDefaults,
        is_wanted: bool,
    ) -> Self {
        let none =
            Self { container, sizing, name, limit_range, request: None, limit: None, is_wanted };
        if !is_wanted {
            return none;
        }
        let lacks_limit = none.is_gap(Bound::Limit);
        let lacks_both = lacks_limit && none.is_gap(Bound::Request);
        let request = sizing.requests.get(name).copied().filter(|_| lacks_both);
        let limit = sizing.limits.get(name).copied().filter(|_| lacks_limit);
        // The request must equal the limit, so both are replaced or neither is.
        if is_exact(name) && none.own(Bound::Request).is_some() {
            let both = limit.filter(|_| lacks_both);
            return Self { request: both, limit: both, ..none };
        }
        let change = Self { request, limit, ..none };
        match change.copied_limit() {
            Some(copied) => Self { request: Some(copied), ..change },
            None if sizing.caps() && !change.derives_limit() => {
                let cap = limit.or(change.own(Bound::Limit));
                Self { request: request.map(|one| cap.map_or(one, |cap| one.min(cap))), ..change }
            }
            None => change,
        }
    }

    fn own(&self, bound: Bound) -> Option<Quantity> {
        amount(&self.container.resources, bound, self.name)
    }

    /// Its own, unless a LimitRange filled that in.
    fn chosen(&self, bound: Bound) -> Option<Quantity> {
        self.own(bound)
            .filter(|_| !self.limit_range.contains(&self.container.name, bound, self.name))
    }

    fn is_gap(&self, bound: Bound) -> bool {
        self.sizing.overrides() || self.chosen(bound).is_none()
    }

    fn copied_limit(&self) -> Option<Quantity> {
        let is_copied = self.sizing.copied_limits().contains(&self.name);
        self.limit
            .or(self.chosen(Bound::Limit))
            .filter(|_| is_copied && self.is_gap(Bound::Request))
    }

    fn derives_limit(&self) -> bool {
        self.is_wanted
            && self.is_gap(Bound::Limit)
            && self.sizing.limit_percent_of_request.contains_key(self.name)
    }

    /// The limit that follows from the request, where the settings ask for one.
    fn derived_limit(&self) -> Option<Quantity> {
        let percent = self.sizing.limit_percent_of_request.get(self.name)?;
        let is_filled = self.limit_range.contains(&self.container.name, Bound::Request, self.name);
        let own = self.own(Bound::Request).or(self.own(Bound::Limit)).filter(|_| !is_filled);
        let request = self.request.or(own).filter(|one| !one.is_zero() && self.derives_limit())?;
        Some(self.in_whole_units(request.plus_percent(percent.saturating_sub(100))))
    }

    fn in_whole_units(&self, amount: Quantity) -> Quantity {
        if self.name == "cpu" { amount } else { amount.ceil() }
    }

    pub fn new_limit(&self) -> Option<Quantity> {
        self.derived_limit().or(self.limit)
    }

    /// What the scheduler will count. A limit with no request implies one.
    pub fn reserved(&self) -> Quantity {
        let request = self.request.or(self.own(Bound::Request));
        request.or(self.limit).or(self.own(Bound::Limit)).unwrap_or_default()
    }

    /// With only so much of its request, if that may be lowered.
    pub fn scaled(self, percent: u32) -> Self {
        let lower = |request: Quantity| match self.sizing.caps() && !is_exact(self.name) {
            true => self.in_whole_units(request.percent(percent)),
            false => request,
        };
        Self { request: self.request.map(lower), ..self }
    }

    /// The amount to give in place of `wanted`, which is one that the container has had if that is near enough.
    /// `earlier` are those that the policy gave it: the present ones, then those before them.
    fn steady(&self, bound: Bound, wanted: Quantity, earlier: &[Resources]) -> Quantity {
        let own = self.chosen(bound).or(self.chosen(Bound::Limit));
        let given = |at: usize| amount(earlier.get(at)?, bound, self.name);
        let is_near = |known: &Quantity| {
            let percent = u128::from(self.sizing.min_change_percent());
            known.millis().abs_diff(wanted.millis()) * 100 < known.millis() * percent
        };
        // The ones before may have failed and been taken back. Wanting just those again keeps the rollout halted.
        [given(0).or(own), given(1), own].into_iter().flatten().find(is_near).unwrap_or(wanted)
    }

    /// Without the changes that are too small to restart a pod for.
    pub fn steadied(self, earlier: &[Resources]) -> Self {
        if self.sizing.min_change_percent() == 0 || is_exact(self.name) {
            return self;
        }
        let limit = self.limit.map(|wanted| self.steady(Bound::Limit, wanted, earlier));
        let mut steadied = Self { limit, ..self };
        let request = self.request.map(|wanted| self.steady(Bound::Request, wanted, earlier));
        steadied.request = steadied.copied_limit().or(request);
        let keeps_limit = limit.is_none_or(|limit| Some(limit) == self.own(Bound::Limit));
        // To write down the request that its limit implies would change the template too.
        if self.own(Bound::Request).is_none() && keeps_limit {
            steadied.request.take_if(|request| Some(*request) == self.own(Bound::Limit));
        }
        if steadied.excess().is_some() { self } else { steadied }
    }

    /// The request and the limit, if this change would put the one above the other.
    fn excess(&self) -> Option<(Quantity, Quantity)> {
        let low = self.request.or(self.own(Bound::Request))?;
        let high = self.new_limit().or(self.own(Bound::Limit))?;
        (low > high && self.request.or(self.new_limit()).is_some()).then_some((low, high))
    }

    /// Leaves the container as it is, with a warning, if the API server would refuse the change.
    pub fn checked(self, pod: &mut Pod) -> Self {
        let Some((low, high)) = self.excess() else { return self };
        let (container, name) = (&self.container.name, self.name);
        pod.warn(&format!(
            "container `{container}` is left as it is for {name}: \
             its request {low} would be above its limit {high}"
        ));
        Self { request: None, limit: None, is_wanted: false, ..self }
    }

    pub fn apply(&self, pod: &mut Pod) {
        let (container, name, derived) = (&self.container.name, self.name, self.derived_limit());
        if derived.is_some() && self.request.is_none() {
            copy_limit(pod, self.container, name, IfSet::Keep);
        }
        if let (None, None, Some(old), Some(new)) =
            (self.request.or(self.own(Bound::Request)), derived, self.own(Bound::Limit), self.limit)
            && old != new
        {
            pod.warn(&format!(
                "container `{container}` has no {name} request, so it will reserve its new limit \
                 {new} instead of {old}"
            ));
        }
        for (bound, amount) in [(Bound::Request, self.request), (Bound::Limit, self.new_limit())] {
            let Some(amount) = amount else { continue };
            let configured =
                if bound == Bound::Request { &self.sizing.requests } else { &self.sizing.limits };
            let reason = match configured.get(name) {
                _ if bound == Bound::Limit && derived.is_some() => {
                    "derived from the request".into()
                }
                _ if bound == Bound::Request && self.copied_limit().is_some() => "its limit".into(),
                Some(wanted) if *wanted != amount => format!("in place of the configured {wanted}"),
                _ => "the configured amount".to_owned(),
            };
            let amount = amount.to_string();
            pod.set_container_resource(
                container,
                bound,
                name,
                Some(&amount),
                IfSet::Replace,
                &reason,
            );
        }
    }
}

fn amount(resources: &Resources, bound: Bound, name: &str) -> Option<Quantity> {
    let side = if bound == Bound::Request { &resources.requests } else { &resources.limits };
    side.get(name).copied()
}

/// A limit with no request implies one. A Pod has it written in, so a template must keep it too.
pub fn copy_limit(pod: &mut Pod, container: &Container, name: &str, if_set: IfSet) {
    let Container { name: container, resources, .. } = container;
    let reason = match resources.requests.get(name) {
        None => "the request that its limit implied",
        Some(_) if if_set == IfSet::Replace => "its limit",
        Some(_) => return,
    };
    if let Some(amount) = resources.limits.get(name).map(Quantity::to_string) {
        pod.set_container_resource(container, Bound::Request, name, Some(&amount), if_set, reason);
    }
}
