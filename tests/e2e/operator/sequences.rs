//! The simulation's sequences and oracle, against a real control plane. This keeps its model honest. Many
//! sequences run at once, each with a namespace, nodes and policies of its own.

#[path = "../../sequences/common/mod.rs"]
#[allow(dead_code, reason = "only the model has outages")]
mod common;
mod kubelets;
mod site;
mod watches;

use std::sync::Mutex;
use std::sync::mpsc::channel;

use crate::support::cluster::Cluster;
use crate::support::generate::rounds;
use crate::support::operator::Operator;
use common::generate;
use common::narrator::Narrator;
use common::oracle::{Milestone, Reached};
use common::player::play;
use site::Site;
use watches::Watches;

const LENGTH: usize = 30;
const AT_ONCE: usize = 13;
const VALUES: &str = "--set maxInFlight=1000 --set lookups[0].resource=configmaps";

#[test]
fn generated_sequences_keep_every_promise() {
    let seeds = (0..rounds(5)).map(|number| generate::first_seed() + number as u64);
    let sequences: Vec<_> = match generate::asked_for(LENGTH) {
        Some(sequence) => vec![sequence],
        None => seeds.map(|seed| generate::sequence(seed, LENGTH)).collect(),
    };
    let cluster = Cluster::start();
    let _operator = Operator::install(&cluster, VALUES);
    let (waiting, outcomes) = (Mutex::new(sequences.iter().enumerate()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        let (pods, to_run) = channel();
        scope.spawn(|| kubelets::run(&cluster, to_run));
        let mut watches = Watches::start(&cluster, pods);
        let work = || {
            while let Some((number, sequence)) = { waiting.lock().unwrap().next() } {
                let (mut site, mut narrator) =
                    (Site::new(&cluster, &watches, number), Narrator::default());
                let outcome = play(&mut site, sequence, Some(&mut narrator)).map_err(|failure| {
                    let text = serde_json::to_string(sequence).unwrap();
                    format!("{}{}\nSEQUENCE='{text}'\n", narrator.story, failure.violation)
                });
                println!(
                    "sequence {number}: {}",
                    outcome.as_ref().err().map_or("passed", String::as_str)
                );
                outcomes.lock().unwrap().push(outcome);
            }
        };
        std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| _ = scope.spawn(work)));
        assert!(watches.are_running(), "the oracle has missed changes");
    });
    let outcomes = outcomes.into_inner().unwrap();
    let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    assert!(failed == 0, "{failed} sequences failed, as printed above");
    let reached: Reached = outcomes.into_iter().flatten().flatten().collect();
    println!("{} sequences reached {reached:?}", sequences.len());
    assert!(sequences.len() == 1 || reached.contains(&Milestone::Step));
}
