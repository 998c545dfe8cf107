//! What the scheduling types mean, and which values the API server accepts.

use std::fmt;
use std::str::FromStr;

use super::names::{self, one_of};
use super::types::*;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

fn ensure(holds: bool, message: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.to_owned()) }
}

fn check_weight(weight: i32) -> Result<(), String> {
    match weight {
        1..=100 => Ok(()),
        _ => Err(format!("weight {weight} is not between 1 and 100")),
    }
}

impl Toleration {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        if !self.operator.is_empty() {
            one_of(&self.operator, &["Equal", "Exists"], "a toleration operator")?;
        }
        if !self.effect.is_empty() {
            one_of(&self.effect, &EFFECTS, "a taint effect")?;
        }
        match self.key.as_str() {
            "" => ensure(self.exists(), "a toleration with no key needs the operator Exists")?,
            key => names::label(key, &self.value)?,
        }
        ensure(!self.exists() || self.value.is_empty(), "a toleration with Exists takes no value")?;
        ensure(
            self.toleration_seconds.is_none() || self.effect == "NoExecute",
            "tolerationSeconds needs the effect NoExecute",
        )
    }

    /// Whether it lets a pod onto a node with this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (self.exists() || (self.equals() && self.value == taint.value))
    }

    /// Whether it tolerates all that `other` does, for at least as long.
    pub fn covers(&self, other: &Self) -> bool {
        let lasts = |seconds: i64| other.toleration_seconds.is_some_and(|wanted| seconds >= wanted);
        (self.key == other.key || (self.key.is_empty() && self.exists()))
            && (self.effect.is_empty() || self.effect == other.effect)
            && (self.exists() || (self.equals() && other.equals() && self.value == other.value))
            && self.toleration_seconds.is_none_or(lasts)
    }

    fn exists(&self) -> bool {
        self.operator == "Exists"
    }

    fn equals(&self) -> bool {
        matches!(self.operator.as_str(), "" | "Equal")
    }
}

impl Taint {
    /// Whether the API server would accept it on a node, which needs an effect.
    pub fn check(&self) -> Result<(), String> {
        names::label(&self.key, &self.value)?;
        if self.effect.is_empty() {
            return Err(format!("`{self}` has no effect: write `{self}:NoSchedule`"));
        }
        one_of(&self.effect, &EFFECTS, "a taint effect")
    }

    /// The toleration for it. No value gives `Exists`.
    ///
    /// ```
    /// let taint: podloom_sdk::Taint = "gpu:NoSchedule".parse()?;
    /// assert_eq!(taint.toleration().operator, "Exists");
    /// # Ok::<(), String>(())
    /// ```
    pub fn toleration(&self) -> Toleration {
        Toleration {
            key: self.key.clone(),
            operator: if self.value.is_empty() { "Exists" } else { "Equal" }.to_owned(),
            value: self.value.clone(),
            effect: self.effect.clone(),
            toleration_seconds: None,
        }
    }

    /// Whether both have the same key and effect, of which a node holds only one taint.
    pub fn same_slot(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) = text.split_once(':').map_or((text, None), |(p, e)| (p, Some(e)));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        names::label(key, value)
            .and_then(|()| effect.map_or(Ok(()), |e| one_of(e, &EFFECTS, "a taint effect")))
            .map_err(|cause| format!("in the taint `{text}`, {cause}"))?;
        Ok(Self { key: key.into(), value: value.into(), effect: effect.unwrap_or("").into() })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        for (separator, part) in [('=', &self.value), (':', &self.effect)] {
            if !part.is_empty() {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

impl Requirement {
    /// Whether the API server would accept it in a node affinity.
    pub fn check(&self) -> Result<(), String> {
        names::qualified_name(&self.key)?;
        one_of(&self.operator, &OPERATORS, "an operator")?;
        let (holds, needs) = match self.operator.as_str() {
            "In" | "NotIn" => (!self.values.is_empty(), "at least one value"),
            "Gt" | "Lt" => (self.number().is_some(), "exactly one whole number"),
            _ => (self.values.is_empty(), "no values"),
        };
        if !holds {
            return Err(format!("`{}` with {} takes {needs}", self.key, self.operator));
        }
        self.values.iter().try_for_each(|value| names::label_value(value))
    }

    /// Whether a label with this value, or with none, meets it.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.number()?));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }

    fn number(&self) -> Option<i64> {
        let [only] = self.values.as_slice() else { return None };
        only.parse().ok()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, self.operator)?;
        if self.values.is_empty() { Ok(()) } else { write!(f, " ({})", self.values.join(", ")) }
    }
}

impl LabelSelector {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        self.match_labels.iter().try_for_each(|(key, value)| names::label(key, value))?;
        self.match_expressions.iter().try_for_each(|requirement| {
            one_of(&requirement.operator, &OPERATORS[..4], "a label selector operator")?;
            requirement.check()
        })
    }

    /// Whether it selects an object with these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        let value = |key: &str| labels.get(key).map(String::as_str);
        self.match_labels.iter().all(|(key, wanted)| value(key) == Some(wanted))
            && self.match_expressions.iter().all(|rule| rule.accepts(value(&rule.key)))
    }

    pub(crate) fn mentions(&self, key: &str) -> bool {
        self.match_labels.contains_key(key) || self.match_expressions.iter().any(|r| r.key == key)
    }
}

impl NodeTerm {
    pub(crate) fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }
}

impl NodePreference {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        check_weight(self.weight)?;
        ensure(!self.preference.is_empty(), "an empty preference matches no node")?;
        self.preference.match_expressions.iter().try_for_each(Requirement::check)?;
        self.preference.match_fields.iter().try_for_each(|field| {
            one_of(&field.key, &["metadata.name"], "a node field")?;
            one_of(&field.operator, &OPERATORS[..2], "a field operator")?;
            ensure(field.values.len() == 1, "matchFields takes exactly one value")?;
            field.values.iter().try_for_each(|name| names::dns_subdomain(name))
        })
    }
}

fn check_label_keys(keys: &[String], selector: Option<&LabelSelector>) -> Result<(), String> {
    keys.iter().try_for_each(|key| {
        names::qualified_name(key)?;
        match selector {
            None => Err(format!("the label key `{key}` needs a labelSelector beside it")),
            Some(selector) if selector.mentions(key) => {
                Err(format!("`{key}` is in the labelSelector too"))
            }
            Some(_) => Ok(()),
        }
    })
}

impl PodTerm {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        names::qualified_name(&self.topology_key)?;
        let mut selectors = self.label_selector.iter().chain(&self.namespace_selector);
        selectors.try_for_each(LabelSelector::check)?;
        for namespace in &self.namespaces {
            names::dns_subdomain(namespace)?;
            ensure(
                namespace.len() <= 63 && !namespace.contains('.'),
                "a namespace has at most 63 characters and no dot",
            )?;
        }
        check_label_keys(&self.match_label_keys, self.label_selector.as_ref())?;
        check_label_keys(&self.mismatch_label_keys, self.label_selector.as_ref())?;
        ensure(
            !self.match_label_keys.iter().any(|key| self.mismatch_label_keys.contains(key)),
            "a key cannot be in both matchLabelKeys and mismatchLabelKeys",
        )
    }
}

impl PodPreference {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        check_weight(self.weight).and_then(|()| self.pod_affinity_term.check())
    }
}

impl SpreadConstraint {
    /// Whether the API server would accept it.
    pub fn check(&self) -> Result<(), String> {
        names::qualified_name(&self.topology_key)?;
        ensure(self.max_skew > 0, "maxSkew must be at least 1")?;
        let modes = ["DoNotSchedule", "ScheduleAnyway"];
        one_of(&self.when_unsatisfiable, &modes, "a value of whenUnsatisfiable")?;
        ensure(
            self.min_domains.is_none_or(|count| count > 0 && self.when_unsatisfiable == modes[0]),
            "minDomains must be at least 1, and needs DoNotSchedule",
        )?;
        for policy in [&self.node_affinity_policy, &self.node_taints_policy] {
            if !policy.is_empty() {
                one_of(policy, &["Honor", "Ignore"], "a node inclusion policy")?;
            }
        }
        self.label_selector.iter().try_for_each(LabelSelector::check)?;
        check_label_keys(&self.match_label_keys, self.label_selector.as_ref())
    }
}
