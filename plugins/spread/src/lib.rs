//! Spreads a workload's pods over a topology, with a constraint or anti-affinity that selects them.

mod settings;

use podloom_sdk::defaults::differs_between_pods;
use podloom_sdk::prelude::*;
use podloom_sdk::{Attraction, LabelSelector, Workload};

use settings::{AntiAffinity, Spread};

impl Spread {
    fn siblings(&self, pod: &mut Pod) -> Option<LabelSelector> {
        if self.selector.is_some() {
            return self.selector.clone();
        } else if !self.label_keys.is_empty() {
            let mut match_labels = pod.labels();
            match_labels.retain(|key, _| self.label_keys.contains(key));
            if !match_labels.is_empty() {
                return Some(LabelSelector { match_labels, ..Default::default() });
            }
            pod.note("the pods have none of `labelKeys`, so they are selected as without it");
        }
        pod.selector()
    }
}

/// Whether the workload commonly has one pod at a time, so that there is nothing to spread.
fn runs_alone(pod: &Pod, workload: &Workload) -> bool {
    match workload.kind.as_str() {
        "Job" | "CronJob" | "PodTemplate" => true,
        _ => workload.is_pod && pod.owner().is_none(),
    }
}

fn warn_if_alone(pod: &mut Pod, name: &str, selector: &LabelSelector) {
    let labels = pod.labels();
    let mut selected = selector.match_labels.iter();
    if let Some((key, value)) =
        selected.find(|(key, value)| *value == name || differs_between_pods(key, &labels))
    {
        pod.warn(&format!(
            "the label `{key}={value}` looks like this Pod's alone, so its selector may match only \
             the Pod itself; list the labels that its siblings share in `labelKeys`"
        ));
    }
}

impl Mutator for Spread {
    const GRANTS: &[&str] = &["topology-spread", "pod-affinity"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        self.check()
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let workload = pod.workload();
        if workload.kind == "DaemonSet" && !self.daemon_sets {
            pod.note("DaemonSets are spared unless `daemonSets` is true");
            return Ok(());
        }
        if pod.placement_is_fixed() {
            pod.note("its node is decided already");
            return Ok(());
        }
        let Some(selector) = self.siblings(pod) else {
            let text = "the pods have no label in common to select them by, so they are not spread";
            match runs_alone(pod, &workload) {
                true => pod.note(text),
                false if pod.labels().is_empty() => pod.warn(&format!("{text}; give them one")),
                false => pod.warn(&format!("{text}; its labels would match only the Pod itself")),
            }
            return Ok(());
        };
        if self.selector.is_none() && workload.is_pod {
            warn_if_alone(pod, &workload.name, &selector);
        } else if self.selector.is_some()
            && self.wants_constraint()
            && !selector.matches(&pod.labels())
        {
            pod.warn(
                "`selector` does not match these pods, so the constraint does not spread them",
            );
        }

        let if_set = IfSet::overriding(self.r#override);
        if self.wants_constraint() {
            let constraint = self.constraint(&selector);
            pod.add_spread_constraint(&constraint, if_set, "spreads the workload's pods");
        }
        let (apart, reason) = (Attraction::AntiAffinity, "keeps the workload's pods apart");
        match self.anti_affinity.map(|strength| (strength, self.preference(&selector))) {
            Some((AntiAffinity::Required, preference)) => {
                pod.require_pods(apart, &preference.pod_affinity_term, reason)
            }
            Some((AntiAffinity::Preferred, preference)) => {
                pod.prefer_pods(apart, &preference, if_set, reason)
            }
            None => {}
        }
        Ok(())
    }
}

podloom_sdk::export!(Spread);
