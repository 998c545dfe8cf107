//! Makes a sequence from a seed.

use fastrand::Rng;

use super::events::*;

/// The first seed of a run. FUZZ_SEED picks other sequences.
pub fn first_seed() -> u64 {
    std::env::var("FUZZ_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 32)
}

/// The sequence that SEQUENCE names, by its seed or as JSON.
pub fn asked_for(length: usize) -> Option<Sequence> {
    let text = std::env::var("SEQUENCE").ok()?;
    Some(match text.parse() {
        Ok(seed) => sequence(seed, length),
        Err(_) => serde_json::from_str(&text).expect("SEQUENCE is a seed or a printed sequence"),
    })
}

fn one_in(rng: &mut Rng, times: u8) -> bool {
    rng.u8(..times) == 0
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn workload(rng: &mut Rng) -> WorkloadSetup {
    use Kind::*;
    WorkloadSetup {
        kind: pick(rng, &[Deployment, Deployment, Deployment, StatefulSet, CronJob, Operated]),
        tool: pick(rng, &[Tool::Apply, Tool::ServerSide, Tool::Helm]),
        spares: pick(rng, &[0, 0, 1, 1, 2]),
        has_limit: one_in(rng, 4),
        has_pool: one_in(rng, 3),
        has_tolerations: rng.bool(),
        is_hungry: one_in(rng, 3),
    }
}

fn policy(rng: &mut Rng, policy: Policy) -> PolicySetup {
    PolicySetup {
        targets_pods: one_in(rng, 3),
        starts_unpaced: one_in(rng, 4),
        says_strict: policy != Policy::Guard && one_in(rng, 6),
        canary: one_in(rng, 4).then(|| rng.usize(1..=2)),
        keeps_failed: one_in(rng, 8),
        allows_downtime: rng.bool(),
        runs_first: one_in(rng, 3),
        overrides: policy == Policy::Memory && rng.bool(),
        looks_up: policy == Policy::Memory && one_in(rng, 3),
    }
}

fn edit(rng: &mut Rng, policy: Policy) -> Edit {
    use Edit::*;
    match policy {
        Policy::Memory => pick(rng, &[Roomy, Roomy, Ample, Ample, Tiny, Tight, Leaky, Modest]),
        Policy::Pool => pick(rng, &[Batch, Batch, Batch, Flaky, Spare, Gpu]),
        Policy::Guard => pick(rng, &[Deny, Remove]),
    }
}

/// How often each sort of event comes, in the order of the arms of [`event`].
const WEIGHTS: [u32; 26] =
    [10, 2, 3, 3, 4, 4, 4, 2, 2, 5, 3, 2, 1, 12, 1, 3, 2, 3, 1, 1, 4, 2, 3, 28, 3, 3];

fn event(rng: &mut Rng, sort: usize, workloads: usize, policies: &[Policy]) -> Event {
    use Image::*;
    let (workload, policy) = (rng.usize(..workloads), pick(rng, policies));
    let image = pick(rng, &[Good, Good, Good, Good, Good, Good, Crashes, CrashesLater]);
    match sort {
        0 => Event::Deploy(workload, image),
        1 => Event::DeployForbidden(workload),
        2 => Event::Reapply(workload),
        3 => Event::Redeploy(workload),
        4 => Event::RollBack(workload),
        5 => {
            let resend = pick(rng, &[Resend::Replace, Resend::Apply, Resend::ServerSide]);
            Event::RoundTrip(workload, resend, (!one_in(rng, 3)).then_some(image))
        }
        6 => Event::Scale(workload, rng.u8(..=3)),
        7 => Event::Delete(workload),
        8 => Event::Orphan(workload),
        9 => Event::DeletePod(workload),
        10 => Event::RunJob(workload),
        11 => Event::Drain(workload),
        12 => Event::AddNode,
        13 => Event::Ask(edit(rng, policy)),
        14 => Event::TogglePacing(policy),
        15 => Event::ToggleExclusion(policy, workload),
        16 => Event::TogglePause(policy),
        17 => Event::Touch(policy),
        18 => Event::TouchLookup,
        19 => Event::DeleteLookup,
        20 => Event::Approve(policy),
        21 => Event::Retry(policy),
        22 => Event::DeletePolicy(policy),
        23 => Event::Wait(pick(rng, &[1, 2, 3, 3, 5, 5, 8, 12, 12, 20, 45])),
        24 => {
            let cache = pick(rng, &[Cache::Workloads, Cache::Policies, Cache::Webhook]);
            Event::Lag(cache, pick(rng, &[1, 3, 10]))
        }
        _ => Event::Crash(rng.u8(..4), pick(rng, &[0, 2, 15])),
    }
}

pub fn sequence(seed: u64, length: usize) -> Sequence {
    use Policy::*;
    let rng = &mut Rng::with_seed(seed);
    let workloads: Vec<_> = (0..rng.usize(3..=5)).map(|_| workload(rng)).collect();
    let policies = Policy::ALL.map(|which| policy(rng, which));
    let in_play = pick::<&[Policy]>(
        rng,
        &[&[Memory], &[Memory], &[Pool], &[Memory, Pool], &[Pool, Guard], &[Memory, Pool, Guard]],
    );
    // Each sequence does without some sorts of event, so that the others meet more often.
    let is_needed = |sort| matches!(sort, 13 | 23);
    let sorts: Vec<_> = (0..WEIGHTS.len())
        .filter(|sort| is_needed(*sort) || !one_in(rng, 4))
        .flat_map(|sort| std::iter::repeat_n(sort, WEIGHTS[sort] as usize))
        .collect();

    let mut events: Vec<_> =
        (0..workloads.len()).map(|at| Event::Deploy(at, Image::Good)).collect();
    if in_play.contains(&Guard) {
        events.push(Event::DeployForbidden(0));
    }
    events.push(Event::Wait(4));
    events.push(Event::Ask(edit(rng, in_play[0])));
    // Half of them end in an undo, which a last deploy must complete.
    let mut ending = vec![Event::Wait(45)];
    if rng.bool() {
        ending.splice(..0, in_play.iter().map(|policy| Event::DeletePolicy(*policy)));
        ending.push(Event::Deploy(rng.usize(..workloads.len()), Image::Good));
    }
    while events.len() + ending.len() < length {
        let sort = pick(rng, &sorts);
        events.push(event(rng, sort, workloads.len(), in_play));
    }
    events.extend(ending);
    Sequence { workloads, policies, events }
}
