use serde_json::json;

use super::verdict::Assessment;
use super::*;
use crate::engine::chain;
use crate::fuzz::fixtures::{policy_set, snapshot, template, yaml};
use crate::plugin::sandbox::CallBudget;
use crate::policy::status::Reason;
use crate::snapshot::pods::SharedPodParts;
use crate::snapshot::usage::UsageEntry;
use crate::workload::ObjectView;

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

/// The change from the spec `running` to what the policies make of the spec `written`.
fn assessed(kind: &str, running: &str, written: &str, specs: &[&str]) -> (Assessment, Prospect) {
    let (cluster, policies) = (snapshot(NODES), policy_set("SchedulingPolicy", specs));
    let [before, base] = [running, written].map(|spec| template(&cluster, kind, spec));
    let run = chain::evaluate(policies.on_templates(), &base, CallBudget::Full);
    let before = AdmittedPods::new(&cluster, before);
    let after = AdmittedPods::new(&cluster, base.with_view(run.after.clone())).made_by(&run);
    let side = |pods| ChangeSide { pods, volumes: &[] };
    (assess(side(&before), side(&after)).0, Prospect::of(&before, &after).unwrap())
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
        let (found, prospect) = assessed(kind, spec, spec, &[policy]);
        assert_eq!((found.verdict, found.eligible_before, found.eligible_after), expected);
        assert_eq!(found.reason.is_none(), found.verdict == PlanVerdict::Fits, "{policy}");
        match (found.verdict, prospect) {
            (PlanVerdict::Stranded, Prospect::Stranded(harm))
            | (PlanVerdict::Denied, Prospect::Refused(harm)) => {
                assert_eq!(harm.policy.unwrap(), "a")
            }
            (verdict, prospect) => assert!(!verdict.is_bad() && prospect == Prospect::Runs),
        }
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
        let cause = assessed(kind, running, "", specs).0.cause.unwrap().to_string();
        assert!(cause.starts_with(blamed), "{specs:?}: {cause}");
    }
}

#[test]
fn an_undo_that_strands_blames_no_plugin() {
    let [running, written] = ["nodeSelector: {pool: a}", "nodeSelector: {pool: gone}"];
    assert_eq!(
        assessed("Deployment", running, written, &[HARMLESS]).1.warning().unwrap(),
        "it would fit 0 of 2 nodes: 2 lack pool=gone; caused by taking back an earlier edit"
    );
}

#[test]
fn each_side_is_fitted_to_its_own_nodes() {
    let all = snapshot(NODES);
    let fewer =
        snapshot("[{apiVersion: v1, kind: Node, metadata: {name: two, labels: {pool: b}}}]");
    let pod = template(&all, "DaemonSet", "nodeSelector: {pool: a}");
    let [before, after] = [&all, &fewer].map(|cluster| AdmittedPods::new(cluster, pod.clone()));
    let side = |pods| ChangeSide { pods, volumes: &[] };
    let (found, _) = assess(side(&before), side(&after));
    assert_eq!((found.verdict, found.eligible_before), (PlanVerdict::Stranded, 1));
}

/// Against a step for a StatefulSet whose only Pod runs, under a budget that allows no disruption.
fn reasons_against(policy: &str, pod_spec: &str) -> Vec<Reason> {
    let (mut cluster, policies) = (snapshot(NODES), policy_set("SchedulingPolicy", &[policy]));
    let usage = yaml(
        "
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    labels: {app: db}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
  spec: {nodeName: one}
",
    );
    for object in usage.as_array().unwrap() {
        let entry = UsageEntry::read(ObjectView::of(object), &SharedPodParts::default()).unwrap();
        std::sync::Arc::make_mut(&mut cluster.usage).insert("default", "db", entry.unwrap());
    }
    let pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": yaml(pod_spec)});
    let object = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {"template": pod}});
    let view = ObjectView::of(&object);
    let step = ProposedStep {
        policies: &policies,
        due: &[policies.named("a").unwrap()],
        workload: RunningWorkload { view, rollout: None, referrers: &[] },
        context: &cluster.context(view, "default"),
        kept: &[],
    };
    StepChecker::new(cluster).holds(&step, &[]).into_iter().map(|hold| hold.reason).collect()
}

#[test]
fn a_step_is_told_all_that_stands_against_it() {
    use Reason::{Denied, DisruptionBudget, Downtime, Unchecked, WouldStrand};
    let on_pods = |rest: &str| format!("target: Pods, {rest}");
    let evicting = on_pods(&format!("rollout: {{existing: Evict}}, {HARMLESS}"));
    let lost = "{nodeSelector: {pool: gone}}";
    let cases: &[(&str, &str, &[Reason])] = &[
        (HARMLESS, "{}", &[Downtime, DisruptionBudget]),
        (&evicting, "{}", &[Downtime, DisruptionBudget]),
        (&select("pool: c"), "{}", &[WouldStrand, Downtime, DisruptionBudget]),
        (HARMLESS, lost, &[WouldStrand, Downtime, DisruptionBudget]),
        (&on_pods(HARMLESS), "{}", &[]),
        (HARMLESS, "{tolerations: [{key: t, operator: Exists}]}", &[]),
        (&on_pods("denyNodeName: true"), "{nodeName: one}", &[Denied]),
        (HARMLESS, "{tolerations: 7}", &[Unchecked]),
        (HARMLESS, "7", &[Unchecked]),
    ];
    for (policy, pod_spec, expected) in cases {
        assert_eq!(reasons_against(policy, pod_spec), *expected, "{policy} on {pod_spec}");
    }
}
