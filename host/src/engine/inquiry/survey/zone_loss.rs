//! Loses each zone in turn, and sees whose replicas do not come back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::finding::{Check, SurveyFinding, cause_of_stall};
use super::mend::Mend;
use crate::engine::assess::what_if::{Scene, stall_advice};
use crate::engine::assess::{PodSet, PodSets};
use crate::engine::fit::{Obstacle, PodRequirements};
use crate::engine::simulation::{Simulator, Stall};
use crate::snapshot::node_change::{NodeAction, NodeChange};
use crate::snapshot::node_pools::ZONE;
use crate::snapshot::selector::{Selector, requirement};

fn mend(sets: &PodSets, set: &PodSet, stall: &Stall) -> Option<Mend> {
    stall
        .main_obstacle()
        .filter(|obstacle| matches!(obstacle, Obstacle::Spread(key) if key == ZONE))?;
    let pod = PodRequirements::of(&sets.replacement(set, sets.planner.snapshot)?.template);
    let rule = pod.spread.into_iter().find(|rule| rule.topology_key == ZONE)?;
    // The plugin would drop these.
    let is_plain = rule.min_domains.is_none()
        && rule.match_label_keys.is_empty()
        && rule.node_affinity_policy != "Ignore";
    is_plain.then_some(Mend::HonorTaints(rule.max_skew))
}

/// `simulator` is of no use afterwards.
pub fn zone_loss(
    sets: &PodSets,
    simulator: &mut Simulator,
    zones: &[Arc<str>],
) -> Vec<SurveyFinding> {
    // A cluster in one zone has nowhere else to go, which is no fault of any workload's.
    if zones.len() < 2 {
        return Vec::new();
    }
    simulator.keep_likely_copy();
    simulator.commit();
    let (start, mut failures) = (simulator.checkpoint(), BTreeMap::<_, (Vec<&str>, _)>::new());
    for zone in zones {
        let change = NodeChange {
            selector: Selector([requirement(ZONE, "In", zone)].into()),
            action: NodeAction::Lose,
        };
        let scene = Scene::new(sets, &change);
        simulator.change_nodes(scene.after.clone());
        for (set, mut displacement) in scene.play(simulator, false).now {
            if let Some(stall) = displacement.0[0].stall.take() {
                failures.entry(set).or_insert((Vec::new(), stall)).0.push(zone);
            }
        }
        simulator.revert(&start);
    }
    let finding = |(set, (zones, stall)): (usize, (Vec<&str>, Box<Stall>))| {
        let set = Some(&sets.all[set]).filter(|set| !set.is_batch())?;
        let others = match &zones[1..] {
            [] => String::new(),
            others => format!("; nor would it get over the loss of {}", others.join(" or ")),
        };
        let message = format!("without the zone {}, {stall}{others}", zones[0]);
        let next_step = match stall.last_obstacle() {
            Some(Obstacle::Volume { .. }) => "use storage that other zones can reach, or make sure that it can do without those replicas".to_owned(),
            Some(Obstacle::Gone) => "add nodes that it can use in another zone".to_owned(),
            _ => stall_advice(&stall),
        };
        let found = SurveyFinding::new(
            Check::ZoneLoss,
            &set.key,
            &cause_of_stall(&stall),
            &message,
            &next_step,
        );
        Some(found.mended_by(mend(sets, set, &stall)))
    };
    failures.into_iter().filter_map(finding).collect()
}
