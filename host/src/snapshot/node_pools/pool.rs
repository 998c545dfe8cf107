//! Something that makes nodes to order: a Karpenter NodePool, or one priority of a ComputeClass.

use std::borrow::Cow;
use std::fmt;

use super::machines::{Machine, machines};
use super::providers::{ARCH, HOSTNAME, INSTANCE_TYPE, Provider, ZONE, ZONE_ID};
use super::rules::LabelRules;
use crate::model::quantity::Quantity;
use crate::model::types::{Amounts, Requirement, Taint};
use crate::workload::attachments::HostPort;

#[derive(Clone, Debug, PartialEq)]
pub struct NodePool {
    pub name: String,
    pub provider: Provider,
    /// Its own labels and requirements, with standard keys.
    pub stated: Vec<Requirement>,
    /// Those, and the provider's.
    pub(super) rules: Vec<Requirement>,
    optional_keys: Vec<String>,
    pub(super) machines: Vec<Machine>,
    /// How many values of a label it wants a choice of.
    pub min_values: Vec<(String, usize)>,
    /// Without the start-up taints, which are gone before a pod needs the node.
    pub taints: Vec<Taint>,
    /// Those that are `PreferNoSchedule`.
    pub soft_taints: Vec<Taint>,
    /// The name and the ID of each zone, where its NodeClass gives both.
    pub(super) zones: Vec<[String; 2]>,
    pub limits: Amounts,
    pub used: Amounts,
    pub(super) weight: i64,
    /// Why it makes no node at all, such as "is being deleted".
    pub closed: Option<String>,
    /// The kind and name of its NodeClass, where that would say more and is not known.
    pub unread_class: Option<String>,
    pub disk: Option<Quantity>,
    /// What the DaemonSets take of each new node.
    pub daemon_requests: Amounts,
    pub daemon_ports: Vec<HostPort>,
}

impl NodePool {
    pub(super) fn new(name: String, provider: Provider, taints: Vec<Taint>) -> Self {
        let (soft_taints, taints) =
            taints.into_iter().partition(|one| one.effect == "PreferNoSchedule");
        Self {
            name,
            provider,
            stated: Vec::new(),
            rules: provider.rules(),
            optional_keys: provider.optional_keys(),
            machines: Vec::new(),
            min_values: Vec::new(),
            taints,
            soft_taints,
            zones: Vec::new(),
            limits: Amounts::new(),
            used: Amounts::new(),
            weight: 0,
            closed: None,
            unread_class: None,
            disk: None,
            daemon_requests: Amounts::new(),
            daemon_ports: Vec::new(),
        }
    }

    pub(super) fn require(&mut self, rules: impl IntoIterator<Item = Requirement>) {
        let rules: Vec<_> = rules.into_iter().map(|rule| self.standard(&rule)).collect();
        self.stated.extend(rules.iter().cloned());
        self.rules.extend(rules);
        self.machines = machines(self.provider, self.with(&[]));
        let clash = self.unmet(&self.rules).map(|rule| format!("allows no value of {}", rule.key));
        self.closed = self.closed.take().or(clash);
    }

    /// Keeps it from making a node that meets all these rules. Where it could break any of several, it has to break
    /// the first, so it may be left with less than it could make.
    pub fn avoid(&mut self, rules: &[Requirement]) {
        let rules: Vec<_> = rules.iter().map(|rule| self.standard(rule)).collect();
        if self.unmet(&rules).is_some() {
            return;
        }
        let opposite = |rule: &Requirement| {
            let operator = match rule.operator.as_str() {
                "In" => "NotIn",
                "NotIn" => "In",
                "Exists" => "DoesNotExist",
                _ => "Exists",
            };
            [Requirement { operator: operator.to_owned(), ..rule.clone() }]
        };
        match rules.iter().map(opposite).find(|broken| self.unmet(broken).is_none()) {
            Some(broken) => self.require(broken),
            None => self.closed = Some("makes only nodes like those that are gone".to_owned()),
        }
    }

    pub fn is_karpenters(&self) -> bool {
        self.provider != Provider::Gke
    }

    pub fn kind(&self) -> &'static str {
        if self.is_karpenters() { "NodePool" } else { "ComputeClass" }
    }

    pub fn is_of_known_cloud(&self) -> bool {
        self.provider != Provider::Other
    }

    pub fn standard(&self, rule: &Requirement) -> Requirement {
        Requirement { key: self.provider.standard(&rule.key).to_owned(), ..rule.clone() }
    }

    /// Its rules, and these with standard keys.
    pub fn with<'a>(&'a self, wanted: &'a [Requirement]) -> LabelRules<'a> {
        LabelRules(&self.rules, wanted)
    }

    pub fn has_label(&self, key: &str) -> bool {
        self.keys().any(|own| own == key)
    }

    /// Whether Karpenter passes over any pod that has a rule on this key.
    pub fn restricts(&self, key: &str) -> bool {
        self.provider.restricts(key) && !self.optional_keys.iter().any(|known| known == key)
    }

    /// The values that the label can have on a new node that meets the `wanted` rules. `None` stands for
    /// its absence. Where no rule lists values, the `known` ones are tried, or else a new one.
    pub fn choices(
        &self,
        key: &str,
        wanted: &[Requirement],
        known: &[&str],
    ) -> Vec<Option<String>> {
        let (key, rules) = (self.provider.standard(key), self.with(wanted));
        let may_lack = rules.allow(key, None);
        if !self.has_label(key) {
            return Vec::from_iter(may_lack.then_some(None));
        } else if let Some(listed) = rules.listed(key) {
            let listed = listed.into_iter().filter(|_| key != HOSTNAME);
            return listed.map(|value| Some(value.to_owned())).collect();
        }
        let allowed = |values: Vec<String>| -> Vec<_> {
            values.into_iter().filter(|value| rules.allow(key, Some(value))).map(Some).collect()
        };
        let seen = allowed(known.iter().map(|value| (*value).to_owned()).collect());
        let bounds = rules.on(key).filter_map(|rule| rule.values.first()?.parse::<i64>().ok());
        let near = bounds.flat_map(|bound| [bound.saturating_sub(1), bound.saturating_add(1)]);
        let new = near.map(|number| number.to_string()).chain(["(new)".to_owned()]);
        let mut all = if seen.is_empty() { allowed(new.collect()) } else { seen };
        all.extend((may_lack && rules.on(key).next().is_some()).then_some(None));
        all
    }

    /// The first of these rules that no node of it would meet.
    pub fn unmet<'a>(&self, wanted: &'a [Requirement]) -> Option<&'a Requirement> {
        let rules = self.with(wanted);
        let is_open = |[name, id]: &[String; 2]| {
            rules.allow(ZONE, Some(name)) && rules.allow(ZONE_ID, Some(id))
        };
        wanted.iter().find(|rule| {
            let is_of_zones =
                !self.zones.is_empty() && [ZONE, ZONE_ID].contains(&rule.key.as_str());
            (is_of_zones && !self.zones.iter().any(is_open))
                || self.choices(&rule.key, wanted, &[]).is_empty()
        })
    }

    pub fn machines(&self, wanted: &[Requirement]) -> Cow<'_, [Machine]> {
        let picks_machines = |rule: &Requirement| {
            rule.key == INSTANCE_TYPE
                || (rule.key == ARCH && self.machines.iter().any(|one| one.arch.is_some()))
                || self.optional_keys.contains(&rule.key)
        };
        match wanted.iter().any(picks_machines) {
            true => machines(self.provider, self.with(wanted)).into(),
            false => self.machines[..].into(),
        }
    }

    /// Those that its nodes can have.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        let present = self.rules.iter().filter(|rule| rule.operator != "DoesNotExist");
        present.map(|rule| &rule.key).chain(&self.optional_keys)
    }

    /// The values that it lists for a label, for a spelling check.
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a String> {
        let rules = self.with(&[]).on(self.provider.standard(key));
        rules.filter(|rule| rule.operator == "In").flat_map(|rule| &rule.values)
    }
}

impl fmt::Display for NodePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.kind(), self.name)
    }
}
