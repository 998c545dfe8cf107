//! The settings, their checks, and the constraint and anti-affinity that follow from them.

use podloom_sdk::prelude::*;
use podloom_sdk::{LabelSelector, PodPreference, PodTerm, SpreadConstraint};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spread {
    /// The node label whose values are the domains, such as topology.kubernetes.io/zone.
    topology_key: String,
    /// The pods to count, in place of the workload's own.
    pub selector: Option<LabelSelector>,
    /// Select the pods by these of their labels, in place of the workload's selector.
    #[serde(default)]
    pub label_keys: Vec<String>,
    /// Count only pods with the same values for these labels, such as pod-template-hash.
    #[serde(default)]
    match_label_keys: Vec<String>,
    /// How uneven the domains may be. Default 1.
    max_skew: Option<i32>,
    /// DoNotSchedule, or by default ScheduleAnyway, which cannot strand a pod.
    when_unsatisfiable: Option<String>,
    /// With DoNotSchedule, how many domains the pods must be able to use.
    min_domains: Option<i32>,
    /// Honor leaves out nodes whose taints the pod does not tolerate. Kubernetes' default is Ignore.
    node_taints_policy: Option<String>,
    /// Ignore counts nodes that the pod does not select. Kubernetes' default is Honor.
    node_affinity_policy: Option<String>,
    /// Keep the pods in different domains. Alone, it stands in place of the spread constraint.
    pub anti_affinity: Option<AntiAffinity>,
    /// The weight of a Preferred anti-affinity, from 1 to 100. Default 100.
    weight: Option<i32>,
    /// Also edit DaemonSets.
    #[serde(default)]
    pub daemon_sets: bool,
    /// Replace the workload's own constraint for this topology key.
    #[serde(default)]
    pub r#override: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
// podloom holds settings to the schema, and schemars leaves aliases out of it.
#[schemars(extend("enum" = ["Preferred", "Required", "preferred", "required"]))]
pub enum AntiAffinity {
    #[serde(alias = "preferred")]
    Preferred,
    #[serde(alias = "required")]
    Required,
}

impl Spread {
    pub fn wants_constraint(&self) -> bool {
        let words =
            [&self.when_unsatisfiable, &self.node_taints_policy, &self.node_affinity_policy];
        self.anti_affinity.is_none()
            || self.max_skew.or(self.min_domains).is_some()
            || words.iter().any(|word| word.is_some())
    }

    /// The API server refuses a key that the selector has too, and there it would add nothing.
    fn keys_beside(&self, selector: &LabelSelector) -> Vec<String> {
        self.match_label_keys.iter().filter(|key| !selector.mentions(key)).cloned().collect()
    }

    pub fn constraint(&self, selector: &LabelSelector) -> SpreadConstraint {
        SpreadConstraint {
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.unwrap_or(1),
            when_unsatisfiable: self.when_unsatisfiable.clone().unwrap_or("ScheduleAnyway".into()),
            label_selector: Some(selector.clone()),
            min_domains: self.min_domains,
            node_affinity_policy: self.node_affinity_policy.clone().unwrap_or_default(),
            node_taints_policy: self.node_taints_policy.clone().unwrap_or_default(),
            match_label_keys: self.keys_beside(selector),
        }
    }

    pub fn preference(&self, selector: &LabelSelector) -> PodPreference {
        let pod_affinity_term = PodTerm {
            topology_key: self.topology_key.clone(),
            label_selector: Some(selector.clone()),
            match_label_keys: self.keys_beside(selector),
            ..Default::default()
        };
        PodPreference { weight: self.weight.unwrap_or(100), pod_affinity_term }
    }

    pub fn check(&self) -> Result<(), InvalidSetting> {
        names::qualified_name(&self.topology_key).at_key("topologyKey")?;
        for (setting, keys) in
            [("labelKeys", &self.label_keys), ("matchLabelKeys", &self.match_label_keys)]
        {
            for (index, key) in keys.iter().enumerate() {
                names::qualified_name(key).at_key(format_args!("{setting}[{index}]"))?;
            }
        }
        if let Some(selector) = &self.selector {
            let checked = match selector {
                _ if !self.label_keys.is_empty() => Err("`labelKeys` selects the pods too".into()),
                empty if *empty == LabelSelector::default() => {
                    Err("it needs `matchLabels` or `matchExpressions`".into())
                }
                _ => selector.check(),
            };
            checked.at_key("selector")?;
        }
        if self.weight.is_some() && self.anti_affinity != Some(AntiAffinity::Preferred) {
            return Err(InvalidSetting::new("weight", "it needs `antiAffinity: Preferred`"));
        }
        let any = LabelSelector::default();
        self.preference(&any).check().at_key("weight")?;

        // The settings go in one at a time, so that an error is about the one that it names.
        let wanted = self.constraint(&any);
        let mut so_far = SpreadConstraint {
            topology_key: wanted.topology_key,
            max_skew: wanted.max_skew,
            when_unsatisfiable: "ScheduleAnyway".into(),
            ..Default::default()
        };
        so_far.check().at_key("maxSkew")?;
        so_far.when_unsatisfiable = wanted.when_unsatisfiable;
        so_far.check().at_key("whenUnsatisfiable")?;
        so_far.min_domains = wanted.min_domains;
        so_far.check().at_key("minDomains")?;
        so_far.node_taints_policy = wanted.node_taints_policy;
        so_far.check().at_key("nodeTaintsPolicy")?;
        so_far.node_affinity_policy = wanted.node_affinity_policy;
        so_far.check().at_key("nodeAffinityPolicy")
    }
}
