//! The deterministic simulation: generated sequences of events, played against podloom's write path and
//! controller in a model of a cluster, and judged by its promises. See "Tests" in `docs/architecture.md`.

mod common;
mod model;
mod shrink;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use crate::fuzz::fixtures::scaled;
use common::events::Sequence;
use common::generate;
use common::narrator::Narrator;
use common::oracle::{Milestone, Reached};
use common::player::play;
use model::Model;

const LENGTH: usize = 50;
/// How many sequences are shrunk for each sort of fault, which may have several causes.
const STORIES: usize = 3;

/// A broken promise, or a panic.
struct Fault {
    /// The same for all faults of one sort.
    sort: String,
    message: String,
    event: usize,
}

fn simulate(sequence: &Sequence, narrator: Option<&mut Narrator>) -> Result<Reached, Fault> {
    match catch_unwind(AssertUnwindSafe(|| play(&mut Model::new(), sequence, narrator))) {
        Ok(Ok(reached)) => Ok(reached),
        Ok(Err(failure)) => {
            let (violation, event) = (failure.violation, failure.event);
            let sort = format!("promise {}: {}", violation.promise as u8, violation.rule);
            Err(Fault { sort, message: violation.to_string(), event })
        }
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Err(Fault {
                sort: "a panic".to_owned(),
                message: message.to_owned(),
                event: sequence.events.len(),
            })
        }
    }
}

/// What happens in a sequence, and how to play it again. `Err` if it fails.
fn story(sequence: &Sequence) -> Result<String, String> {
    let mut narrator = Narrator::default();
    let outcome = simulate(sequence, Some(&mut narrator));
    let (story, text) = (narrator.story, serde_json::to_string(sequence).unwrap());
    match outcome {
        Ok(_) => Ok(story),
        Err(fault) => Err(format!("{story}{}\nSEQUENCE='{text}'\n", fault.message)),
    }
}

/// How a run went.
#[derive(Default)]
struct Tally {
    /// In how many sequences.
    reached: BTreeMap<Milestone, u64>,
    /// The seeds, by the sort of fault.
    faults: BTreeMap<String, Vec<u64>>,
}

impl Tally {
    fn with_seed(mut self, seed: u64) -> Self {
        match simulate(&generate::sequence(seed, LENGTH), None) {
            Ok(reached) => {
                reached.into_iter().for_each(|one| *self.reached.entry(one).or_default() += 1)
            }
            Err(fault) => self.faults.entry(fault.sort).or_default().push(seed),
        }
        self
    }

    fn join(mut self, other: Self) -> Self {
        other
            .reached
            .into_iter()
            .for_each(|(one, count)| *self.reached.entry(one).or_default() += count);
        other
            .faults
            .into_iter()
            .for_each(|(sort, seeds)| self.faults.entry(sort).or_default().extend(seeds));
        self
    }
}

#[test]
fn generated_sequences_keep_every_promise() {
    if let Some(sequence) = generate::asked_for(LENGTH) {
        return println!("{}", story(&sequence).unwrap_or_else(|story| panic!("{story}")));
    }
    let (first, count) = (generate::first_seed(), scaled(50));
    let seeds = (first..first + count).into_par_iter();
    let tally = seeds.fold(Tally::default, Tally::with_seed).reduce(Tally::default, Tally::join);
    println!("of {count} sequences, these many reached {:?}", tally.reached);
    let report = |(sort, seeds, seed): (&String, &Vec<u64>, u64)| {
        let fails = |sequence: &Sequence| {
            simulate(sequence, None)
                .err()
                .filter(|fault| fault.sort == *sort)
                .map(|fault| fault.event)
        };
        let shrunk = shrink::shrink(generate::sequence(seed, LENGTH), fails);
        let story = story(&shrunk).unwrap_or_else(|story| story);
        format!("=== {sort}, with {} seeds such as {seed}\n{story}", seeds.len())
    };
    let told = tally
        .faults
        .iter()
        .flat_map(|(sort, seeds)| seeds.iter().take(STORIES).map(move |seed| (sort, seeds, *seed)));
    let reports: Vec<_> = Vec::from_iter(told).into_par_iter().map(report).collect();
    assert!(reports.is_empty(), "\n{}", reports.join("\n"));
    for milestone in Milestone::ALL {
        let reached = tally.reached.get(&milestone).copied().unwrap_or(0);
        assert!(reached * 50 >= count, "only {reached} of {count} sequences reach {milestone:?}");
    }
}

#[test]
fn sequences_that_once_failed_keep_every_promise() {
    let cases: BTreeMap<String, Sequence> =
        serde_json::from_str(include_str!("regressions.json")).unwrap();
    let failed = |(name, sequence)| Some(format!("=== {name}\n{}", story(sequence).err()?));
    let reports: Vec<_> = cases.par_iter().filter_map(failed).collect();
    assert!(reports.is_empty(), "\n{}", reports.join("\n"));
}
