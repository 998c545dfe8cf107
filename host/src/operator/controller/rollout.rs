//! Paces a policy through the running workloads.
//!
//! A workload is entered in `status.inFlight` before it is touched, by a write that fails if the status has
//! changed. So a restart, or a second leader, can lose no slot and take none twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::nudge;
use super::report::{MAX_LISTED, Reporter, base_status, one_line, set_condition};
use super::survey::{Standing, Survey, Surveyed, standing};
use crate::fit::Fleet;
use crate::operator::health::Health;
use crate::operator::loader::Load;
use crate::operator::state::{Live, Shared};
use crate::operator::{age, now};
use crate::policy::Policy;
use crate::policy::spec::Existing;
use crate::policy::status::{InFlight, Status, Trouble};
use crate::sandbox::World;
use crate::text::count;

const FINALIZER: &str = "podloom.dev/undo";
/// After this many edits that did not last, a workload is left alone until the policy changes.
const MAX_ATTEMPTS: u32 = 3;
/// An edit that lasted this long is not held against the workload.
const LASTING: Duration = Duration::from_secs(3600);
/// Time for the cache to show a write, and the pause after a failed one.
const COOL_OFF: Duration = Duration::from_secs(2);
/// Edits that restart nothing need no slot, and go this many to a pass.
const FREE_STEPS: usize = 10;
const REVERTED: &str = "Reverted";
const WOULD_STRAND: &str = "WouldStrand";

struct Attempts {
    count: u32,
    last: Instant,
    /// The workload's generation after the last one, and its [`Surveyed::epoch`].
    generation: Value,
    epoch: u64,
    cause: String,
}

/// What is remembered about one revision of a policy.
#[derive(Default)]
struct Memory {
    revision: String,
    attempts: HashMap<String, Attempts>,
    /// Workloads that would be stranded, with why and when that was found on which nodes.
    stranded: HashMap<String, (String, Instant, Arc<Fleet>)>,
    announced: HashSet<String>,
}

struct Pass<'a> {
    survey: &'a Survey,
    policy: &'a Policy,
    /// The policy's place in each workload's standings.
    index: usize,
    memory: &'a mut Memory,
}

pub async fn run(shared: Arc<Shared>) {
    let Some(live) = &shared.live else { return };
    let (mut survey, mut reporter) =
        (Survey::start(&shared, live), Reporter::new(live, World::Pod));
    let (mut memories, mut rung) = (HashMap::<String, Memory>::new(), shared.bell.subscribe());
    loop {
        if tokio::task::block_in_place(|| survey.refresh(&shared, live)) {
            memories.retain(|name, _| {
                survey.policies.of(World::Pod).any(|policy| policy.name == *name)
            });
            for (document, load) in reporter.due(&shared) {
                reconcile(&shared, live, &survey, &mut reporter, &mut memories, &document, &load)
                    .await;
            }
        }
        super::next_pass(&mut rung).await;
    }
}

async fn reconcile(
    shared: &Shared,
    live: &Live,
    survey: &Survey,
    reporter: &mut Reporter<'_>,
    memories: &mut HashMap<String, Memory>,
    document: &Value,
    load: &Load,
) {
    let old = Status::of(document);
    let mut status = base_status(document, &old, load);
    let Some(policy) = load.policy.as_deref() else {
        reporter.publish(document, &old, &status).await;
        return;
    };
    let Some(index) = survey.policies.of(World::Pod).position(|own| std::ptr::eq(own, policy))
    else {
        return;
    };
    let memory = memories.entry(policy.name.clone()).or_default();
    if memory.revision != policy.revision {
        *memory = Memory::recalled(
            policy,
            &old,
            memory.revision.is_empty() && old.observed_generation == load.generation,
        );
    }
    let paced = policy.spec.rollout.existing == Existing::Paced && !policy.audits();
    let mut pass = Pass { survey, policy, index, memory };
    // While the latest version does not load, replicas may be serving different ones.
    let due = tokio::task::block_in_place(|| {
        pass.decide(&old, &mut status, paced, load.trouble.is_none())
    });

    let mut finalizers = document["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    let undone = status.pending + status.failed + status.in_flight.len() == 0;
    let (has, needs) =
        (finalizers.iter().any(|own| own == FINALIZER), paced && !(policy.retiring && undone));
    if has != needs && (has || !policy.retiring) {
        finalizers.retain(|own| own != FINALIZER);
        finalizers.extend(needs.then(|| FINALIZER.into()));
        reporter.amend(document, json!({"metadata": {"finalizers": finalizers}})).await;
    } else if reporter.publish(document, &old, &status).await {
        pass.announce(reporter, &status).await;
        for key in due {
            pass.step(shared, live, reporter, &key).await;
        }
    }
}

impl Memory {
    /// After a restart, the status tells which workloads were given up on.
    fn recalled(policy: &Policy, old: &Status, restarted: bool) -> Self {
        let known = old.failures.iter().filter(|_| restarted);
        let given_up = known.clone().filter(|own| own.reason == REVERTED).map(|own| {
            let cause = own.message.clone();
            (
                own.object.clone(),
                Attempts {
                    count: MAX_ATTEMPTS,
                    last: Instant::now(),
                    generation: Value::Null,
                    epoch: 0,
                    cause,
                },
            )
        });
        let announced = known.map(|own| own.object.clone()).collect();
        Self {
            revision: policy.revision.clone(),
            attempts: given_up.collect(),
            announced,
            ..Self::default()
        }
    }
}

impl<'a> Pass<'a> {
    fn standing(&self, workload: &'a Surveyed) -> &'a Standing {
        &workload.standings[self.index]
    }

    fn is_cooling(&self, key: &str) -> bool {
        self.memory.attempts.get(key).is_some_and(|own| own.last.elapsed() < COOL_OFF)
    }

    /// Why a pending workload is being left alone, going by what was found before.
    fn hold(&self, key: &str, workload: &Surveyed) -> Option<(&'static str, String)> {
        let attempts = self
            .memory
            .attempts
            .get(key)
            .filter(|own| own.count >= MAX_ATTEMPTS && own.epoch == workload.epoch);
        let reverted =
            attempts.filter(|_| !self.is_cooling(key)).map(|own| (REVERTED, own.cause.clone()));
        reverted
            .or_else(|| self.memory.stranded.get(key).map(|(why, ..)| (WOULD_STRAND, why.clone())))
    }

    /// Makes the fit check, unless its last answer was a refusal on the same nodes a moment ago.
    fn is_held(&mut self, key: &str, workload: &Surveyed) -> bool {
        let fleet = &self.survey.scenery.fleet;
        let stands = |(_, at, seen): &(String, Instant, Arc<Fleet>)| {
            at.elapsed() < if Arc::ptr_eq(seen, fleet) { COOL_OFF * 5 } else { COOL_OFF / 2 }
        };
        if self.policy.spec.rollout.check_fit && !self.memory.stranded.get(key).is_some_and(stands)
        {
            match self.survey.stranding(self.policy, workload) {
                Some(why) => self
                    .memory
                    .stranded
                    .insert(key.to_owned(), (why, Instant::now(), fleet.clone())),
                None => self.memory.stranded.remove(key),
            };
        }
        self.hold(key, workload).is_some()
    }

    /// Fills in the status, and returns the workloads to edit once it is stored.
    fn decide(
        &mut self,
        old: &Status,
        status: &mut Status,
        paced: bool,
        may_edit: bool,
    ) -> Vec<String> {
        let workloads = &self.survey.workloads;
        let index = self.index;
        let is_pending = |key: &String| {
            workloads
                .get(key)
                .is_some_and(|own| matches!(own.standings[index], Standing::Pending { .. }))
        };
        self.memory.stranded.retain(|key, _| is_pending(key));
        self.memory.attempts.retain(|key, own| is_pending(key) || own.last.elapsed() < LASTING);
        let mut due = Vec::new();
        if paced {
            status.in_flight =
                old.in_flight.iter().filter_map(|entry| self.follow(entry)).collect();
            let holding =
                status.in_flight.iter().map(|own| own.workload.clone()).filter(is_pending);
            due.extend(holding.filter(|key| self.hold(key, &workloads[key]).is_none()));
        }
        if paced && may_edit && !status.is_halted() {
            // A workload that is unwell already would only halt the rollout for the others.
            let settled_first = [true, false].into_iter().flat_map(|settled| {
                workloads.iter().filter(move |(_, own)| (own.health == Health::Settled) == settled)
            });
            let mut free = FREE_STEPS;
            for (key, workload) in settled_first {
                let Standing::Pending { restarts, .. } = *self.standing(workload) else { continue };
                let has_room = if restarts {
                    status.in_flight.len() < self.policy.spec.rollout.max_in_flight as usize
                } else {
                    free > 0
                };
                let has_slot = status.in_flight.iter().any(|own| own.workload == *key);
                if !has_room || has_slot || self.is_cooling(key) || self.is_held(key, workload) {
                    continue;
                }
                let entry = || InFlight {
                    workload: key.clone(),
                    revision: self.policy.revision.clone(),
                    since: now(),
                    ..Default::default()
                };
                status.in_flight.extend(restarts.then(entry));
                free -= usize::from(!restarts);
                due.push(key.clone());
            }
        }
        self.count(old, status, paced);
        due.retain(|key| may_edit && !self.is_cooling(key));
        due
    }

    /// A slot's next state, or `None` when it is free again.
    fn follow(&mut self, entry: &InFlight) -> Option<InFlight> {
        let (key, workload) = (&entry.workload, self.survey.workloads.get(&entry.workload)?);
        // A changed policy starts the clock again, and the workload keeps its slot, so it goes first.
        let is_changed = entry.revision != self.policy.revision;
        let since = if is_changed { now() } else { entry.since.clone() };
        let has_failed = is_changed && !entry.failure.is_empty();
        let recovering = has_failed || entry.recovering;
        let is_pending = matches!(self.standing(workload), Standing::Pending { .. });
        // Nothing more can be done for it: the change does not reach it, or it is back as its owner had it.
        if !is_pending && (has_failed || (recovering && self.policy.retiring)) {
            return None;
        }
        let is_held = is_pending && !self.is_cooling(key) && self.is_held(key, workload);
        let (detail, gave_up) = match (is_pending && !is_held, &workload.health) {
            (true, _) => (
                self.memory.attempts.get(key).map_or("it has not been edited", |own| &own.cause),
                false,
            ),
            (_, Health::Settled) => return None,
            _ if is_held && recovering => return None,
            (_, Health::Rolling(detail)) => (detail.as_str(), false),
            (_, Health::Failed(detail)) => (detail.as_str(), true),
        };
        let patience = Duration::from_secs(self.policy.spec.rollout.timeout_seconds.into());
        let failure = match (gave_up, age(&since) > patience) {
            (true, _) => one_line(detail),
            (false, true) => {
                one_line(&format!("it is not healthy after {} s: {detail}", patience.as_secs()))
            }
            (false, false) => String::new(),
        };
        Some(InFlight {
            workload: key.clone(),
            revision: self.policy.revision.clone(),
            since,
            failure,
            recovering,
        })
    }

    fn count(&self, old: &Status, status: &mut Status, paced: bool) {
        let mut held = Vec::new();
        for (key, workload) in &self.survey.workloads {
            let standing = self.standing(workload);
            status.matched += usize::from(!matches!(
                standing,
                Standing::Unrelated | Standing::Pending { matched: false, .. }
            ));
            let trouble = match standing {
                Standing::Failed(reason, message) => Some((*reason, message.to_string())),
                Standing::Pending { .. } => self.hold(key, workload).filter(|_| paced),
                _ => None,
            };
            status.up_to_date += usize::from(*standing == Standing::UpToDate);
            status.pending +=
                usize::from(matches!(standing, Standing::Pending { .. }) && trouble.is_none());
            let Some((reason, message)) = trouble else { continue };
            let trouble = Trouble {
                object: key.clone(),
                reason: reason.to_owned(),
                message: one_line(&message),
            };
            status.failed += 1;
            match reason {
                REVERTED | WOULD_STRAND => held.push(trouble),
                _ => {
                    status.failures.extend((status.failures.len() < MAX_LISTED).then_some(trouble))
                }
            }
        }
        let halt = status.in_flight.iter().find(|own| !own.failure.is_empty());
        let halt = halt.map(|own| {
            format!("{}: {}; correct or delete the policy to go on", own.workload, own.failure)
        });
        set_condition(
            status,
            old,
            "Halted",
            halt.is_some(),
            halt.as_deref().map_or(("NotHalted", ""), |why| ("RolloutHalted", why)),
        );
        let first = held.first().map(|own| {
            (
                own.reason.as_str(),
                format!(
                    "{} held, such as {}: {}",
                    count(held.len(), "workload"),
                    own.object,
                    own.message
                ),
            )
        });
        set_condition(
            status,
            old,
            "Held",
            first.is_some(),
            first.as_ref().map_or(("NoneHeld", ""), |(reason, why)| (reason, why)),
        );
        status.failures.splice(..0, held);
        status.failures.truncate(MAX_LISTED);
    }

    /// One Event for each of the first workloads that fail, or that an audit would change.
    async fn announce(&mut self, reporter: &Reporter<'_>, status: &Status) {
        let failing = status.failures.iter().map(|own| {
            (&own.object, EventType::Warning, own.reason.as_str(), own.message.as_str())
        });
        let audited = self.survey.workloads.iter().filter(|(_, own)| {
            self.policy.audits() && matches!(own.standings[self.index], Standing::Pending { .. })
        });
        let audited = audited.take(MAX_LISTED).map(|(key, _)| {
            (key, EventType::Normal, "WouldChange", "enforced, it would change this template")
        });
        for (key, kind, reason, message) in failing.chain(audited).collect::<Vec<_>>() {
            if let Some(workload) =
                self.survey.workloads.get(key).filter(|_| self.memory.announced.insert(key.clone()))
            {
                reporter
                    .event(
                        &workload.object(),
                        kind,
                        reason,
                        &format!("policy `{}`: {message}", self.policy.name),
                    )
                    .await;
            }
        }
    }

    /// Edits one workload, and checks what the API server stored.
    async fn step(&mut self, shared: &Shared, live: &Live, reporter: &Reporter<'_>, key: &str) {
        let Self { survey, policy, .. } = *self;
        let Some(workload) = survey.workloads.get(key) else { return };
        let (object, setting) = (workload.object(), workload.setting(&survey.scenery.facts));
        let Some(resource) = survey.resource(&object) else { return };
        let written = match shared.args.no_webhook {
            true => {
                nudge::directly(live, resource, &object, (&survey.policies, policy), &setting).await
            }
            false => nudge::through_webhook(live, resource, &object, policy).await,
        };
        let earlier = self.memory.attempts.remove(key).filter(|own| own.epoch == workload.epoch);
        let (mut count, mut generation) =
            earlier.map_or((0, Value::Null), |own| (own.count, own.generation));
        let cause = match written {
            Err(error) => {
                tracing::warn!(policy = policy.name, workload = key, %error, "cannot edit a workload");
                count += u32::from(!error.is_transient());
                format!("the API server refuses the edit: {error}")
            }
            Ok(stored) => {
                let now = tokio::task::block_in_place(|| {
                    standing(&survey.policies, policy, &stored, &setting)
                });
                let took = !matches!(now, Standing::Pending { .. });
                // The same generation again means only that the cache was behind.
                let is_new =
                    std::mem::replace(&mut generation, stored["metadata"]["generation"].clone())
                        != generation;
                count += u32::from(is_new || !took);
                if took && is_new {
                    shared.metrics.rollout_step(&policy.name);
                    let (reason, did) = if now == Standing::Unrelated {
                        ("Undone", "took its edits back")
                    } else {
                        ("Edited", "edited the template")
                    };
                    reporter
                        .event(
                            &object,
                            EventType::Normal,
                            reason,
                            &format!("policy `{}` {did}", policy.name),
                        )
                        .await;
                }
                match took {
                    true => "something keeps reverting the edit; find what, then change the policy to try again",
                    false => "the edit does not reach the stored object: the webhook's selectors leave it out, or another webhook undoes it",
                }
                .to_owned()
            }
        };
        let attempts =
            Attempts { count, last: Instant::now(), generation, epoch: workload.epoch, cause };
        self.memory.attempts.insert(key.to_owned(), attempts);
    }
}
