//! The settings, what they come to for one container, and their checks.

use std::collections::BTreeMap;

use podloom_sdk::Amounts;
use podloom_sdk::prelude::*;

/// What `requestsFromLimits: true` stands for.
const COMPUTE: [&str; 2] = ["cpu", "memory"];

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContainerResources {
    #[serde(flatten)]
    pub all: Sizing,
    /// The same settings for single containers, by name. They go before those for all.
    #[serde(default)]
    pub containers: BTreeMap<String, Sizing>,
}

/// With serde's `flatten`, an error would not name its key.
impl<'de> Deserialize<'de> for ContainerResources {
    fn deserialize<D: serde::Deserializer<'de>>(settings: D) -> Result<Self, D::Error> {
        let mut all = Sizing::deserialize(settings)?;
        Ok(Self { containers: std::mem::take(&mut all.containers), all })
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Sizing {
    /// Requests for containers that have neither a request nor a limit for the resource.
    pub requests: Amounts,
    /// Limits for containers that have none for the resource.
    pub limits: Amounts,
    /// Limits as a percentage of each container's request, at least 100, for those that have no limit.
    pub limit_percent_of_request: BTreeMap<String, u32>,
    /// Resources whose limits are removed.
    pub remove_limits: Vec<String>,
    /// Resources whose request becomes the container's limit. True stands for cpu and memory.
    requests_from_limits: Option<ResourceNames>,
    /// Keep an amount that the container has, or was given before, if the new one differs by less.
    min_change_percent: Option<u32>,
    /// Lower a request that a limit has no room for, instead of leaving the container as it is.
    cap_at_limits: Option<bool>,
    /// Replace the containers' own amounts.
    #[schemars(extend("default" = false))]
    r#override: Option<bool>,
    /// Only for reading [`ContainerResources`]. The schema keeps it out of a container's own settings.
    #[schemars(skip)]
    containers: BTreeMap<String, Sizing>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of resources such as [memory]")]
enum ResourceNames {
    Compute(bool),
    Listed(Vec<String>),
}

/// Resources that cannot be overcommitted, whose request must equal their limit.
pub fn is_exact(name: &str) -> bool {
    name.starts_with("hugepages-") || names::is_extended_resource(name)
}

fn may_be_overcommitted(name: &str) -> Result<(), String> {
    match is_exact(name) {
        true => Err(format!("the limit for `{name}` must equal the request")),
        false => names::container_resource(name),
    }
}

impl Sizing {
    pub fn overrides(&self) -> bool {
        self.r#override == Some(true)
    }

    pub fn caps(&self) -> bool {
        self.cap_at_limits == Some(true)
    }

    pub fn min_change_percent(&self) -> u32 {
        self.min_change_percent.unwrap_or(0)
    }

    pub fn copied_limits(&self) -> Vec<&str> {
        match &self.requests_from_limits {
            Some(ResourceNames::Compute(true)) => COMPUTE.into(),
            Some(ResourceNames::Listed(names)) => names.iter().map(String::as_str).collect(),
            Some(ResourceNames::Compute(false)) | None => Vec::new(),
        }
    }

    /// The resources that it sets an amount for.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        let limited = self.limits.keys().chain(self.limit_percent_of_request.keys());
        self.requests.keys().chain(limited).map(String::as_str).chain(self.copied_limits())
    }

    fn decides_limit(&self, name: &String) -> bool {
        self.limits.contains_key(name)
            || self.limit_percent_of_request.contains_key(name)
            || self.remove_limits.contains(name)
    }

    /// These settings, and those of `all` wherever these say nothing.
    fn over(&self, all: &Self) -> Self {
        let mut merged = all.clone();
        merged.limits.retain(|name, _| !self.decides_limit(name));
        merged.limit_percent_of_request.retain(|name, _| !self.decides_limit(name));
        merged.remove_limits.retain(|name| !self.decides_limit(name));
        merged.requests.extend(self.requests.clone());
        merged.limits.extend(self.limits.clone());
        merged.limit_percent_of_request.extend(self.limit_percent_of_request.clone());
        merged.remove_limits.extend(self.remove_limits.clone());
        let inherited = all.copied_limits().into_iter().map(str::to_owned);
        let inherited = inherited.filter(|name| !self.requests.contains_key(name)).collect();
        Self {
            requests_from_limits: (self.requests_from_limits.clone())
                .or(Some(ResourceNames::Listed(inherited))),
            min_change_percent: self.min_change_percent.or(all.min_change_percent),
            cap_at_limits: self.cap_at_limits.or(all.cap_at_limits),
            r#override: self.r#override.or(all.r#override),
            ..merged
        }
    }

    /// `at` goes before the key in an error.
    fn check(&self, at: &str) -> Result<(), InvalidSetting> {
        for name in self.limits.keys() {
            names::container_resource(name).at_key(format_args!("{at}limits.{name}"))?;
        }
        for (name, percent) in &self.limit_percent_of_request {
            let checked = match percent {
                _ if self.limits.contains_key(name) => Err(format!("`limits` has `{name}` too")),
                ..100 => Err(format!("{percent}% would put the limit below the request")),
                _ => may_be_overcommitted(name),
            };
            checked.at_key(format_args!("{at}limitPercentOfRequest.{name}"))?;
        }
        for (index, name) in self.remove_limits.iter().enumerate() {
            let is_set =
                self.limits.contains_key(name) || self.limit_percent_of_request.contains_key(name);
            let checked = match is_set {
                true => Err(format!("the limit for `{name}` is both set and removed")),
                false => may_be_overcommitted(name),
            };
            checked.at_key(format_args!("{at}removeLimits[{index}]"))?;
        }
        for (name, request) in &self.requests {
            let limit = self.limits.get(name);
            let checked = match limit {
                _ if is_exact(name) && limit.is_none_or(|limit| request < limit) => {
                    Err("it needs an equal limit".into())
                }
                Some(limit) if request > limit && (is_exact(name) || !self.caps()) => {
                    Err(format!("{request} is above the limit {limit}"))
                }
                _ => names::container_resource(name),
            };
            checked.at_key(format_args!("{at}requests.{name}"))?;
        }
        for name in self.copied_limits() {
            let is_removed = self.remove_limits.iter().any(|removed| removed == name);
            let checked = match name {
                _ if self.limit_percent_of_request.contains_key(name) => {
                    Err(format!("the limit for `{name}` follows from the request already"))
                }
                _ if is_removed && self.requests.contains_key(name) => {
                    Err(format!("once the limit for `{name}` is removed, `requests` would apply"))
                }
                _ => may_be_overcommitted(name),
            };
            checked.at_key(format_args!("{at}requestsFromLimits"))?;
        }
        match self.min_change_percent() {
            ..=100 => Ok(()),
            _ => Err(InvalidSetting::new(format!("{at}minChangePercent"), "it can be at most 100")),
        }
    }
}

impl ContainerResources {
    pub fn for_container(&self, name: &str) -> Sizing {
        self.containers.get(name).map_or_else(|| self.all.clone(), |own| own.over(&self.all))
    }

    pub fn check(&self) -> Result<(), InvalidSetting> {
        self.all.check("")?;
        for (name, own) in &self.containers {
            let is_name =
                name.len() <= 63 && !name.contains('.') && names::dns_subdomain(name).is_ok();
            if !is_name {
                let message = format!("`{name}` is not a container's name; it has no wildcard");
                return Err(InvalidSetting::new(format!("containers.{name}"), message));
            }
            own.over(&self.all).check(&format!("containers.{name}."))?;
        }
        Ok(())
    }
}
