use podloom_sdk::prelude::*;
use podloom_sdk::{Attraction, LabelSelector, PodPreference, PodTerm, SpreadConstraint};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spread {
    /// The node label whose values are the domains, such as topology.kubernetes.io/zone.
    topology_key: String,
    /// How uneven the domains may be. Default 1.
    max_skew: Option<i32>,
    /// DoNotSchedule, or by default ScheduleAnyway, which cannot strand a pod.
    when_unsatisfiable: Option<String>,
    /// Keep the pods in different domains. Alone, it stands in place of the spread constraint.
    anti_affinity: Option<AntiAffinity>,
    /// Also edit DaemonSets.
    #[serde(default)]
    daemon_sets: bool,
    /// Replace the workload's own constraint for this topology key.
    #[serde(default)]
    r#override: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum AntiAffinity {
    #[serde(alias = "preferred")]
    Preferred,
    #[serde(alias = "required")]
    Required,
}

impl Spread {
    fn constraint(&self, label_selector: Option<LabelSelector>) -> SpreadConstraint {
        SpreadConstraint {
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.unwrap_or(1),
            when_unsatisfiable: self
                .when_unsatisfiable
                .as_deref()
                .unwrap_or("ScheduleAnyway")
                .into(),
            label_selector,
            ..Default::default()
        }
    }

    fn repel(&self, pod: &mut Pod, strength: AntiAffinity, selector: LabelSelector) {
        let (apart, reason) = (Attraction::AntiAffinity, "keeps the workload's pods apart");
        let term = PodTerm {
            topology_key: self.topology_key.clone(),
            label_selector: Some(selector),
            ..Default::default()
        };
        match strength {
            AntiAffinity::Required => pod.require_pods(apart, &term, reason),
            AntiAffinity::Preferred => {
                let preference = PodPreference { weight: 100, pod_affinity_term: term };
                pod.prefer_pods(apart, &preference, IfSet::overriding(self.r#override), reason);
            }
        }
    }
}

impl Mutator for Spread {
    const GRANTS: &[&str] = &["topology-spread", "pod-affinity"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        names::qualified_name(&self.topology_key).at_key("topologyKey")?;
        let key = if self.max_skew.is_some_and(|skew| skew < 1) {
            "maxSkew"
        } else {
            "whenUnsatisfiable"
        };
        self.constraint(None).check().at_key(key)
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        if pod.workload().kind == "DaemonSet" && !self.daemon_sets {
            pod.note("DaemonSets are spared unless `daemonSets` is true");
            return Ok(());
        }
        let Some(selector) = pod.selector() else {
            pod.warn("the pods have no label in common to select them by, so they are not spread");
            return Ok(());
        };
        if self.anti_affinity.is_none()
            || self.max_skew.is_some()
            || self.when_unsatisfiable.is_some()
        {
            let (constraint, reason) =
                (self.constraint(Some(selector.clone())), "spreads the workload's pods");
            pod.add_spread_constraint(&constraint, IfSet::overriding(self.r#override), reason);
        }
        if let Some(strength) = self.anti_affinity {
            self.repel(pod, strength, selector);
        }
        Ok(())
    }
}

podloom_sdk::export!(Spread);
