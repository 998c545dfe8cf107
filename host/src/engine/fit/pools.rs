//! Whether a pool can make a node for a pod, and if not, why.

use std::fmt;

use super::amount::rounded;
use super::obstacle::PLATFORM_ADVICE;
use super::requirements::PodRequirements;
use super::volumes::VolumeReach;
use crate::model::types::{NodeTerm, Requirement, Taint};
use crate::snapshot::NodeIndex;
use crate::snapshot::node_pools::{
    CAPACITY_TYPE, CAPACITY_TYPES, INSTANCE_TYPE, Machine, NodePool, OS, REGION, ZONE, ZONE_ID,
    is_accelerator, rule,
};
use crate::support::text::{clip, near_match};

const MIB: u128 = 1000 << 20;

/// A node that a pool could make for a pod.
#[derive(Clone)]
pub struct PoolOffer {
    /// The pool's place in the index.
    pub place: usize,
    /// What the node must meet for the pod's sake.
    pub rules: Vec<Requirement>,
    /// Those that have room for it, each with how many replicas it holds at most.
    pub machines: Vec<(Machine, u128)>,
    pub doubt: Option<GrowthDoubt>,
}

/// Something that podloom cannot tell, and that decides whether a node is made.
#[derive(Clone, Debug, PartialEq)]
pub struct GrowthDoubt {
    pub why: String,
    pub next_step: String,
}

/// From the pool that is furthest from serving a pod to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PoolCheck {
    Labels,
    Taints,
    Rules,
    Volumes,
    Size,
    Readiness,
}

#[derive(Clone, Debug)]
pub struct PoolRefusal {
    pub check: PoolCheck,
    pub kind: &'static str,
    pool: String,
    why: String,
    pub next_step: String,
}

impl fmt::Display for PoolRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}` {}", self.kind, self.pool, clip(&self.why, 300))
    }
}

/// One pod and one pool.
#[derive(Clone, Copy)]
pub struct PoolQuery<'a> {
    pub index: &'a NodeIndex,
    pub place: usize,
    pub pod: &'a PodRequirements,
}

impl<'a> PoolQuery<'a> {
    fn pool(self) -> &'a NodePool {
        &self.index.pools[self.place]
    }

    fn refuse(self, check: PoolCheck, why: String, next_step: &str) -> PoolRefusal {
        let (kind, pool) = (self.pool().kind(), self.pool().name.clone());
        PoolRefusal { check, kind, pool, why, next_step: next_step.to_owned() }
    }

    /// Like Karpenter, it takes the first term of the node affinity that works.
    pub fn offer(self, volumes: &[&VolumeReach]) -> Result<PoolOffer, PoolRefusal> {
        let no_term = [NodeTerm::default()];
        // It gives up all terms but the last before it overlooks a taint that is only a preference.
        let is_last_only =
            self.pool().is_karpenters() && self.untolerated(&self.pool().soft_taints).is_some();
        let skipped = if is_last_only { self.pod.terms.len().saturating_sub(1) } else { 0 };
        let terms = self.pod.terms[skipped..].iter().filter(|term| **term != no_term[0]);
        let mut best = Err(self.refuse(PoolCheck::Labels, "meets no term".to_owned(), ""));
        for term in terms.chain(no_term.iter().filter(|_| self.pod.terms.is_empty())) {
            best = match (self.offer_by(term, volumes), best) {
                (Ok(offer), _) if offer.doubt.is_none() => return Ok(offer),
                (_, Ok(earlier)) => Ok(earlier),
                (Err(new), Err(earlier)) if earlier.check > new.check => Err(earlier),
                (new, _) => new,
            };
        }
        best
    }

    fn untolerated(self, taints: &[Taint]) -> Option<&Taint> {
        taints.iter().find(|taint| !self.pod.tolerations.iter().any(|one| one.tolerates(taint)))
    }

    fn offer_by(self, term: &NodeTerm, volumes: &[&VolumeReach]) -> Result<PoolOffer, PoolRefusal> {
        let (pool, pod) = (self.pool(), self.pod);
        let selected = pod.selector.iter().filter(|(key, _)| !self.is_made_to_order(key));
        let rules = (selected.map(|(key, value)| rule(key, "In", [value])))
            .chain(pod.topology_keys().map(|key| rule::<&str>(key, "Exists", [])))
            .chain(term.match_expressions.iter().cloned());
        let mut rules: Vec<_> = rules.map(|rule| pool.standard(&rule)).collect();
        if let Some(unmet) = pool.unmet(&rules) {
            return Err(self.refuse(
                PoolCheck::Labels,
                format!("cannot meet {unmet}"),
                "correct that rule",
            ));
        }
        if let Some(taint) = self.untolerated(&pool.taints) {
            let next_step = format!("tolerate {taint}, as the plugin `tolerations` can");
            let why = format!("has the untolerated taint {taint}");
            return Err(self.refuse(PoolCheck::Taints, why, &next_step));
        }
        if let Some(what) = self.unsupported() {
            let next_step = "add a node yourself";
            let why = format!("makes no node for a pod with {what}");
            return Err(self.refuse(PoolCheck::Rules, why, next_step));
        }
        for volume in volumes.iter().filter(|volume| !volume.terms.is_empty()) {
            let open = volume.terms.iter().filter(|term| names_no_node(term));
            let mut joined = open.map(|term| {
                let more = term.match_expressions.iter().map(|rule| pool.standard(rule));
                rules.iter().cloned().chain(more).collect::<Vec<_>>()
            });
            rules = joined.find(|joined| pool.unmet(joined).is_none()).ok_or_else(|| {
                let needs = volume.terms.iter().flat_map(|term| &term.match_expressions).next();
                let needs = needs.map(|rule| format!(", which needs {rule}")).unwrap_or_default();
                let why = format!("cannot reach the volume of claim `{}`{needs}", volume.claim);
                let next_step = "let the pool make nodes there";
                self.refuse(PoolCheck::Volumes, why, next_step)
            })?;
        }
        for image in &pod.built {
            rules.extend(image.rules());
            if pool.unmet(&rules).is_some() {
                let why = format!("makes no such node that can run {image}");
                return Err(self.refuse(PoolCheck::Rules, why, PLATFORM_ADVICE));
            }
        }
        let machines = self.machines(&rules)?;
        if let Some(why) = &pool.closed {
            let next_step = "mend that pool, or use another";
            return Err(self.refuse(PoolCheck::Readiness, why.clone(), next_step));
        }
        Ok(PoolOffer { place: self.place, doubt: self.doubt(&rules, &machines), rules, machines })
    }

    /// GKE gives a new pool any label that the pod both selects and tolerates.
    fn is_made_to_order(self, key: &str) -> bool {
        !self.pool().is_karpenters()
            && !self.pool().has_label(key)
            && self.pod.tolerations.iter().any(|toleration| toleration.key == key)
    }

    /// Karpenter passes over a pod for such a rule in any of its terms.
    fn unsupported(self) -> Option<String> {
        let (pool, pod) = (self.pool(), self.pod);
        if pod.node_name.is_some() {
            return Some("a nodeName".to_owned());
        }
        let is_refused = |term: &NodeTerm| {
            !term.match_fields.is_empty() && (pool.is_karpenters() || !names_no_node(term))
        };
        if pod.terms.iter().any(is_refused) {
            return Some("matchFields".to_owned());
        }
        let in_terms = pod.terms.iter().flat_map(|term| &term.match_expressions);
        let is_invalid = |rule: &&Requirement| {
            (rule.key.as_str(), rule.operator.as_str()) == (CAPACITY_TYPE, "In")
                && !CAPACITY_TYPES.iter().any(|valid| rule.accepts(Some(valid)))
        };
        if let Some(rule) = in_terms.clone().find(is_invalid).filter(|_| pool.is_karpenters()) {
            return Some(format!("the rule {rule}"));
        }
        let mut keys = pod.selector.keys().chain(in_terms.map(|rule| &rule.key));
        keys.find(|key| pool.is_karpenters() && pool.restricts(key))
            .map(|key| format!("a rule on {key}"))
    }

    /// What the DaemonSets and the kubelet leave of a resource, in thousandths. Absent for one that is no matter of
    /// the machine's size.
    fn room(self, machine: &Machine, resource: &str) -> Option<u128> {
        let (pool, most) =
            (self.pool(), |range: &std::ops::RangeInclusive<u64>| u128::from(*range.end()));
        // The least that any of the clouds holds back.
        let whole = match resource {
            "cpu" => (most(&machine.cpus) * 1000).saturating_sub(60),
            "memory" => (most(&machine.memory_mib) * 97 / 100).saturating_sub(355) * MIB,
            "ephemeral-storage" => pool.disk?.millis() / 10 * 9,
            _ if machine.accelerator.contains(&resource) => most(&machine.accelerators) * 1000,
            _ if pool.provider.adds_resource(resource) || self.is_added_later(resource) => {
                return None;
            }
            _ => 0,
        };
        let daemons = pool.daemon_requests.get(resource).filter(|_| !self.pod.is_daemon);
        Some(whole.saturating_sub(daemons.map_or(0, |amount| amount.millis())))
    }

    /// Karpenter knows of such a resource only through a NodeOverlay, which podloom does not read.
    fn is_added_later(self, resource: &str) -> bool {
        !matches!(resource, "cpu" | "memory" | "ephemeral-storage")
            && !is_accelerator(resource)
            && !self.pool().provider.adds_resource(resource)
            && (self.index.offers.contains_key(resource) || !self.pool().is_of_known_cloud())
    }

    fn requests(self) -> impl Iterator<Item = (&'a str, u128)> {
        let requests = self.pod.amounts.requests.iter().filter(|(_, amount)| !amount.is_zero());
        requests.map(|(name, amount)| (name.as_str(), amount.millis()))
    }

    fn machines(self, rules: &[Requirement]) -> Result<Vec<(Machine, u128)>, PoolRefusal> {
        let allowed = self.pool().machines(rules);
        let holds = |machine: &Machine| {
            let times =
                self.requests().filter_map(|(name, need)| Some(self.room(machine, name)? / need));
            let times = times.min().unwrap_or(u128::MAX);
            (times > 0).then(|| (machine.clone(), times))
        };
        let fitting: Vec<_> = allowed.iter().filter_map(holds).collect();
        if !fitting.is_empty() {
            return Ok(fitting);
        } else if allowed.is_empty() {
            let why = "allows no machine that has all those labels".to_owned();
            return Err(self.refuse(
                PoolCheck::Rules,
                why,
                "correct the labels, or widen the pool",
            ));
        }
        let is_short = |(name, need): &(&str, u128)| {
            allowed.iter().all(|machine| self.room(machine, name).is_some_and(|room| room < *need))
        };
        let short: Vec<_> = match self.requests().find(is_short) {
            Some(one) => vec![one],
            None => self.requests().collect(),
        };
        let has_daemons =
            short.iter().any(|(name, _)| self.pool().daemon_requests.contains_key(*name));
        let amounts: Vec<_> =
            short.iter().map(|(name, need)| format!("{} {name}", rounded(name, *need))).collect();
        let beside = if has_daemons { " beside the DaemonSets" } else { "" };
        let why = format!("allows no machine with room for {}{beside}", amounts.join(" and "));
        Err(self.refuse(PoolCheck::Size, why, "let the pool make such machines"))
    }

    fn doubt(self, rules: &[Requirement], machines: &[(Machine, u128)]) -> Option<GrowthDoubt> {
        let (pool, index) = (self.pool(), self.index);
        let doubt = |why: String, next_step: &str| {
            Some(GrowthDoubt { why, next_step: next_step.to_owned() })
        };
        for key in [ZONE, ZONE_ID, REGION, OS] {
            let Some(wanted) = pool.with(rules).listed(key) else { continue };
            // Azure's disk driver has an empty zone for a region with none.
            if wanted.iter().any(|value| matches!(*value, "linux" | "")) {
                continue;
            }
            let stated = index.pools.iter().flat_map(|pool| &pool.stated);
            let stated = stated.filter(|rule| rule.key == key && rule.operator == "In");
            let on_nodes =
                (index.labels.iter().filter(|(other, _)| pool.provider.standard(other) == key))
                    .flat_map(|(_, values)| values.keys());
            let seen: Vec<_> =
                stated.flat_map(|rule| &rule.values).chain(on_nodes).map(String::as_str).collect();
            if let Some(value) = wanted.first()
                && !wanted.iter().any(|value| seen.contains(value))
            {
                let near = near_match(value, seen).map(|near| format!(" (did you mean {near}?)"));
                let why = format!(
                    "it needs {key}={value}{}, which no node, pool or NodeClass has, so {pool} may not be able to make its node",
                    near.unwrap_or_default()
                );
                return doubt(why, "correct that value, or list it in the pool's requirements");
            }
        }
        if machines.iter().all(|(machine, _)| machine.is_unheard_of) {
            let why = format!(
                "it needs {pool} to make a machine of a category that podloom has not heard of"
            );
            return doubt(why, "check the spelling of the instance type, family or category");
        }
        if let Some((name, _)) = self.requests().find(|(name, _)| self.is_added_later(name)) {
            let why = format!(
                "{pool} makes a node with {name} only if it has been told which machines have that"
            );
            return doubt(why, "add the node yourself, or declare its pool in --context");
        }
        let (key, least) = pool.min_values.iter().find(|(key, least)| {
            let of_type = pool.with(rules).listed(INSTANCE_TYPE);
            let is_of_machines = key == INSTANCE_TYPE || key.starts_with(pool.provider.domain());
            let counts =
                pool.with(rules).listed(key).into_iter().chain(of_type).map(|values| values.len());
            is_of_machines && counts.min().is_some_and(|count| count < *least)
        })?;
        let why = format!(
            "it leaves {pool} fewer than the {least} values of {key} that its minValues asks for"
        );
        doubt(why, "allow more machines, or lower minValues")
    }
}

fn names_no_node(term: &NodeTerm) -> bool {
    *term != NodeTerm::default() && term.match_fields.iter().all(|rule| rule.operator == "NotIn")
}
