use super::verdict::Assessment;
use super::{PlanVerdict, Transition};
use crate::engine::chain;
use crate::engine::fit::FitContext;
use crate::fuzz::fixtures::{policy_set, snapshot, template};
use crate::plugin::sandbox::CallBudget;
use crate::snapshot::NodeIndex;

const NODES: &str = "
- {apiVersion: v1, kind: Node, metadata: {name: one, labels: {pool: a, zone: east}}}
- {apiVersion: v1, kind: Node, metadata: {name: two, labels: {pool: b, zone: west}}}
";
const HARMLESS: &str = "mutators: [{plugin: tolerations, config: {taints: [t]}}]";
const MISSING_CLASS: &str = "mutators: [{plugin: runtime-class, config: {name: missing}}]";

fn select(label: &str) -> String {
    let config = format!("labels: {{{label}}}, daemonSetLabels: {{{label}}}, override: true");
    format!("mutators: [{{plugin: node-selector, config: {{{config}}}}}]")
}

fn assess(step: &Transition, index: &NodeIndex) -> Assessment {
    step.assess(FitContext::of(index), &step.after()).0
}

/// Looks at the step from the spec `running` to what the policies make of the spec `written`.
fn with_transition<T>(
    (kind, running, written): (&str, &str, &str),
    specs: &[&str],
    look: impl FnOnce(Transition, &NodeIndex) -> T,
) -> T {
    let (cluster, policies) = (snapshot(NODES), policy_set("SchedulingPolicy", specs));
    let [before, base] = [running, written].map(|spec| template(&cluster, kind, spec));
    let outcome = chain::evaluate(policies.on_templates(), &base, CallBudget::Full);
    look(Transition { before: &before, outcomes: &[&outcome] }, cluster.node_index())
}

#[test]
fn the_verdict_follows_from_the_nodes_before_and_after() {
    let (some, none) = (&*select("pool: a"), &*select("pool: c"));
    for (kind, spec, policy, expected) in [
        ("Deployment", "", some, (PlanVerdict::Fits, 2, 1)),
        ("DaemonSet", "", some, (PlanVerdict::LosesNodes, 2, 1)),
        ("DaemonSet", "", HARMLESS, (PlanVerdict::Fits, 2, 2)),
        ("Deployment", "", none, (PlanVerdict::Stranded, 2, 0)),
        ("Deployment", "", &format!("mode: Audit, {none}"), (PlanVerdict::Fits, 2, 2)),
        ("Deployment", "nodeSelector: {pool: c}", HARMLESS, (PlanVerdict::AlreadyStranded, 0, 0)),
        ("Deployment", "nodeSelector: {pool: c}", some, (PlanVerdict::Fits, 0, 1)),
        ("Deployment", "nodeName: one", "denyNodeName: true", (PlanVerdict::Denied, 1, 1)),
    ] {
        with_transition((kind, spec, spec), &[policy], |transition, index| {
            let found = assess(&transition, index);
            assert_eq!((found.verdict, found.eligible_before, found.eligible_after), expected);
            assert_eq!(found.reason.is_none(), found.verdict == PlanVerdict::Fits, "{policy}");
            let strands = found.verdict == PlanVerdict::Stranded;
            assert_eq!(transition.stranding(index).is_some(), strands, "{policy}");
        });
    }
}

#[test]
fn the_step_that_makes_the_difference_is_blamed() {
    let [pool_a, pool_c, west] = ["pool: a", "pool: c", "zone: west"].map(select);
    let cases: &[(&str, &str, &[&str], &str)] = &[
        ("Deployment", "", &[&pool_c, HARMLESS], "policy `a`"),
        ("Deployment", "", &[HARMLESS, &pool_c], "policy `b`"),
        ("DaemonSet", "", &[&pool_a, HARMLESS], "policy `a`"),
        // Each would fit alone.
        ("Deployment", "", &[&pool_a, &west], "policy `b`"),
        // The running pods have the later edit already.
        ("Deployment", "nodeSelector: {zone: west}", &[&pool_a, &west], "policy `a`"),
        // The verdict names the class, so the selector is not its cause.
        ("Deployment", "", &[&pool_c, MISSING_CLASS], "policy `b`, plugin `runtime-class`"),
    ];
    for (kind, running, specs, blamed) in cases {
        let found = with_transition((kind, running, ""), specs, |step, index| assess(&step, index));
        assert!(found.cause.as_ref().unwrap().starts_with(blamed), "{specs:?}: {:?}", found.cause);
    }
}

#[test]
fn an_undo_that_strands_blames_no_policy() {
    let undo = ("Deployment", "nodeSelector: {pool: a}", "nodeSelector: {pool: gone}");
    assert_eq!(
        with_transition(undo, &[HARMLESS], |step, index| step.stranding(index)).unwrap(),
        "it would fit 0 of 2 nodes: 2 lack pool=gone; caused by taking back an earlier edit"
    );
}
