//! Drains, lost nodes and changed nodes, for clusters that are given as files.

use super::fixtures::{budget, in_zone, running, says, sized, sized_node};
use crate::support::*;

const APART: &str = "template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
    [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}}}";
const ON_OLD: &str = "template: {spec: {nodeSelector: {pool: old}}}";

fn nodes(new_cpu: u32) -> Vec<Value> {
    vec![in_zone("old1", 8, "a"), in_zone("old2", 8, "a"), in_zone("new1", new_cpu, "b")]
}

fn run(flags: &str, context: &[&[Value]]) -> Output {
    Scratch::new().podloom(&format!("plan --context - {flags}")).feed(list(context.concat()))
}

#[track_caller]
fn what_if(flags: &str, context: &[&[Value]]) -> Value {
    let output = run(&format!("{flags} -o json"), context);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let is_bad = |row: &Value| {
        ["stranded", "blocked", "denied", "unknown"].iter().any(|bad| row["verdict"] == *bad)
    };
    assert_eq!(output.code, i32::from(report["workloads"].as_array().unwrap().iter().any(is_bad)));
    report
}

/// A workload's verdict with all that its row says.
#[track_caller]
fn row(report: &Value, name: &str) -> String {
    let row = report["workloads"].as_array().unwrap().iter().find(|row| row["name"] == name);
    let row = row.unwrap_or_else(|| panic!("no row for {name} in {report:#}"));
    let moves = row["moves"].as_array().into_iter().flatten();
    let moves: Vec<_> = moves
        .map(|one| format!("{} {} {} {}", one["pod"], one["from"], one["fate"], one["to"]))
        .collect();
    let texts = ["verdict", "when", "cautions", "reason", "nextStep", "warnings"]
        .map(|key| row[key].to_string());
    format!("{} {}", texts.join(" "), moves.join("; ")).replace('"', "")
}

#[test]
fn a_drain_says_where_each_pod_goes_and_leaves_daemon_sets_alone() {
    let (web, stays) = (
        running("Deployment", "web", &["old1", "new1"], ""),
        running("Deployment", "stays", &["new1"], ""),
    );
    let agent = running("DaemonSet", "agent", &["old1", "old2", "new1"], "");
    let report = what_if("--drain pool=old", &[&nodes(8), &web, &stays, &agent]);
    assert_eq!(row(&report, "web"), "fits now [] null null [] web-0 old1 moves new1");
    assert_eq!(
        json!([report["summary"]["changed"], report["summary"]["workloads"]]),
        json!([1, 3])
    );
    assert_eq!(
        report["whatIf"],
        json!({"action": "drain", "selector": "pool=old", "nodes": ["old1", "old2"], "stallsAt": null, "moreNodes": []})
    );
    let pools = report["pools"].as_array().unwrap().iter();
    let pools: Vec<_> = pools
        .map(|pool| {
            json!([pool["name"], pool["after"]["nodes"], pool["after"]["pods"]["requested"]])
        })
        .collect();
    assert_eq!(pools, [json!(["new", 1, 4.0]), json!(["old", 0, 0.0])]);
}

#[test]
fn a_drain_follows_the_rules_of_the_eviction_api() {
    let web = running("Deployment", "web", &["old1", "old2", "old2"], "");
    let with = |budgets: &[&str], pods: &[Value]| {
        let budgets: Vec<_> = budgets
            .iter()
            .enumerate()
            .map(|(number, spec)| budget(&format!("b{number}"), "web", spec))
            .collect();
        what_if("--drain pool=old", &[&nodes(8), pods, &budgets])
    };
    says(&row(&with(&[], &web), "web"), "fits", &["downtime"]);
    says(
        &row(&with(&["maxUnavailable: 1"], &web), "web"),
        "fits now []",
        &["web-2 old2 moves new1"],
    );
    says(&row(&with(&["minAvailable: 60%"], &web), "web"), "fits now []", &[]);
    for (budgets, why) in [
        (&["minAvailable: 3"][..], "`b0` wants 3 available, and has 3"),
        (&["minAvailable: 67%"], "wants 3 available"),
        (&["maxUnavailable: 0"], "wants 3 available"),
        (&["unhealthyPodEvictionPolicy: AlwaysAllow"], "allows no eviction"),
        (&["maxUnavailable: 1", "maxUnavailable: 1"], "`b0` and `b1` both select"),
    ] {
        let report = with(budgets, &web);
        says(
            &row(&report, "web"),
            "blocked",
            &["would stall on node `old1`", why, "web-0 old1 stays"],
        );
        assert_eq!(report["whatIf"]["stallsAt"], "old1");
    }

    let mut crashing = web.clone();
    (0..3).for_each(|pod| {
        crashing[pod]["status"] = yaml("{conditions: [{type: Ready, status: 'False'}]}")
    });
    says(
        &row(&with(&["maxUnavailable: 1"], &crashing), "web"),
        "blocked",
        &["wants 2 available, and has 0"],
    );
    let evicts_anyway =
        with(&["maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow"], &crashing);
    assert_eq!(evicts_anyway["whatIf"]["stallsAt"], Value::Null);
}

#[test]
fn a_replacement_with_no_room_stalls_a_later_node_and_says_how_many_nodes_would_do() {
    let web = running("Deployment", "web", &["old1", "old1", "old2", "old2", "old2"], "");
    let budget = [budget("web", "web", "maxUnavailable: 1")];
    let report = what_if("--drain pool=old", &[&nodes(2), &web, &budget]);
    says(
        &row(&report, "web"),
        "blocked",
        &[
            "less than 1 cpu free",
            "so the drain would stall on node `old2`",
            "add 2 more nodes of pool `new`",
        ],
    );
    assert_eq!(
        report["whatIf"]["moreNodes"],
        json!([{"pool": "new", "like": "new1", "nodes": 2, "isTried": true}])
    );
    let more = [in_zone("new2", 2, "b"), in_zone("new3", 2, "b")];
    says(
        &row(&what_if("--drain pool=old", &[&nodes(2), &more, &web, &budget]), "web"),
        "fits",
        &[],
    );
    says(
        &row(&what_if("--drain pool=old", &[&nodes(2), &more[..1], &web, &budget]), "web"),
        "blocked",
        &["add 1 more node"],
    );
}

#[test]
fn workloads_that_each_fit_alone_are_not_promised_the_same_room() {
    let [a, b] = ["a", "b"].map(|name| running("Deployment", name, &["old1"], ""));
    let report = what_if("--drain pool=old", &[&nodes(1), &a, &b]);
    assert_eq!(json!([report["summary"]["blocked"], report["summary"]["tight"]]), json!([1, 1]));
}

#[test]
fn a_pod_may_wait_for_one_that_a_later_node_gives_up() {
    let beside = "template: {spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}]}}}}";
    let (web, db) = (
        running("Deployment", "web", &["old1"], beside),
        running("Deployment", "db", &["old2"], ""),
    );
    says(
        &row(&what_if("--drain pool=old", &[&nodes(8), &web, &db]), "web"),
        "fits",
        &["web-0 old1 moves new1"],
    );
}

#[test]
fn a_pod_with_no_owner_is_lost_and_a_jobs_pod_starts_again() {
    let mut pods = running("Job", "import", &["old1", "old1"], "");
    pods.pop();
    pods[0]["metadata"]["ownerReferences"][0]["apiVersion"] = "batch/v1".into();
    pods[1]["metadata"] = json!({"name": "debug"});
    let report =
        what_if("--drain pool=old", &[&nodes(8), &pods, &[sized("Deployment", "web", 0, "")]]);
    says(&row(&report, "debug"), "stranded", &["it has no owner", "debug old1 lost"]);
    says(&row(&report, "import"), "fits now []", &["import-0 old1 moves new1"]);
}

#[test]
fn what_needs_the_nodes_that_go_is_stranded_even_with_no_pod_on_them() {
    let nightly = [workload("CronJob", "nightly", "{nodeSelector: {pool: old}}")];
    let web = running("Deployment", "web", &["old1"], ON_OLD);
    let report = what_if("--drain pool=old", &[&nodes(8), &web, &nightly]);
    says(&row(&report, "web"), "stranded now", &["1 lacks pool=old, 2 are gone", "with -p"]);
    says(&row(&report, "nightly"), "stranded newPods", &["its next Job would fit 0 of 3 nodes"]);
    assert_eq!(report["whatIf"]["moreNodes"], json!([]));
}

#[test]
fn a_policy_is_rolled_out_before_the_nodes_go() {
    let scratch = Scratch::new();
    let to_new = paced(
        "{plugin: node-selector, config: {labels: {pool: new}, override: true}}",
        "downtime: Hold",
    );
    let flags = format!("--drain pool=old -p {}", scratch.write("policy.json", to_new.to_string()));
    let nightly = [workload("CronJob", "nightly", "{nodeSelector: {pool: old}}")];
    let web = running("Deployment", "web", &["old1", "old2"], ON_OLD);
    let held = running(
        "Deployment",
        "held",
        &["old1"],
        &format!("strategy: {{type: Recreate}}, {ON_OLD}"),
    );
    let report = what_if(&flags, &[&nodes(8), &web, &nightly, &held]);
    assert_eq!(row(&report, "web"), "fits now [] null null [] ");
    says(&row(&report, "nightly"), "fits", &[]);
    says(&row(&report, "held"), "stranded", &["2 are gone", "held-0 old1 pending"]);
    assert_eq!(report["workloads"].as_array().unwrap().len(), 3);
}

#[test]
fn a_lost_zone_still_counts_for_spread_and_takes_its_volumes_with_it() {
    let spread = |more: &str| {
        let rule = format!(
            "topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}{more}"
        );
        running(
            "Deployment",
            "web",
            &["old1", "new1"],
            &format!("template: {{spec: {{topologySpreadConstraints: [{{{rule}}}]}}}}"),
        )
    };
    let lose = |workloads: &[Value]| {
        what_if("--lose topology.kubernetes.io/zone=a", &[&nodes(8), workloads])
    };
    says(
        &row(&lose(&spread("")), "web"),
        "blocked",
        &["its topology spread", "nodeTaintsPolicy: Honor"],
    );
    says(&row(&lose(&spread(", nodeTaintsPolicy: Honor")), "web"), "fits", &[]);

    let mut db = running(
        "StatefulSet",
        "db",
        &["new1", "old1"],
        "volumeClaimTemplates: [{metadata: {name: data}}]",
    );
    for (ordinal, zone) in [(0, "b"), (1, "a")] {
        db.extend(documents(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data-db-{ordinal}}}, spec: {{volumeName: {zone}}}}}\n---\n\
             {{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {zone}, labels: {{topology.kubernetes.io/zone: {zone}}}}}}}"
        )));
    }
    db.push(budget("db", "db", "minAvailable: 2"));
    says(
        &row(&lose(&db), "db"),
        "stranded now [disruptionBudget]",
        &["claim `data-db-1`", "db-1 old1 pending", "out-of-service"],
    );
}

#[test]
fn nodes_that_are_gone_do_not_grow_back() {
    let pool = |zones: &str| {
        [yaml(&format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: flexible}}, spec: {{template: {{spec: \
             {{requirements: [{{key: topology.kubernetes.io/zone, operator: In, values: [{zones}]}}]}}}}}}}}"
        ))]
    };
    let web = running("Deployment", "web", &["old1", "new1"], APART);
    let lose = |more: &[Value], web: &[Value]| {
        row(&what_if("--lose topology.kubernetes.io/zone=a", &[&nodes(8), more, web]), "web")
    };
    says(&lose(&pool("a, b"), &web), "needsNodes", &["NodePool `flexible` grows"]);
    says(&lose(&pool("a"), &web), "blocked", &["anti-affinity"]);
    let pinned = running(
        "Deployment",
        "web",
        &["old1"],
        "template: {spec: {nodeSelector: {topology.kubernetes.io/zone: a}}}",
    );
    says(&lose(&pool("a, b"), &pinned), "stranded", &[]);
    let declared = |zone| {
        let mut node = in_zone("spare", 8, zone);
        node["metadata"]["annotations"]["podloom.dev/max-nodes"] = "5".into();
        [node]
    };
    says(&lose(&declared("b"), &web), "needsNodes", &[]);
    says(&lose(&declared("a"), &web), "blocked", &[]);
}

#[test]
fn a_changed_node_evicts_some_pods_now_and_would_not_take_others_back() {
    let web = running("Deployment", "web", &["old1"], ON_OLD);
    let free = running("Deployment", "free", &["old1"], "");
    let tolerant = running(
        "Deployment",
        "tolerant",
        &["old1"],
        "template: {spec: {tolerations: [{key: gpu, operator: Exists}]}}",
    );
    let agent = running("DaemonSet", "agent", &["old1", "old2"], ON_OLD);
    let change = |edit: &str| {
        what_if(&format!("--nodes pool=old {edit}"), &[&nodes(8), &web, &free, &tolerant, &agent])
    };

    let evicting = change("--taint gpu=yes:NoExecute");
    says(
        &row(&evicting, "web"),
        "stranded now",
        &["untolerated taint gpu=yes:NoExecute", "web-0 old1 pending"],
    );
    says(&row(&evicting, "free"), "fits now [downtime]", &["free-0 old1 moves new1"]);
    says(&row(&evicting, "agent"), "losesNodes now", &["would lose 2 nodes"]);
    assert_eq!(evicting["summary"]["changed"], 3);

    let repelling = change("--taint gpu=yes:NoSchedule");
    says(&row(&repelling, "web"), "stranded newPods", &["its pods go on running"]);
    says(&row(&repelling, "free"), "fits newPods []", &[]);
    assert_eq!(repelling["summary"]["restarts"], 0);

    let relabelled = change("--label pool-");
    says(&row(&relabelled, "web"), "stranded newPods", &["lack pool=old"]);
    says(&row(&relabelled, "agent"), "losesNodes now", &["agent-0 old1 lost"]);
    assert_eq!(relabelled["summary"]["changed"], 2);
    assert_eq!(change("--label rack=7")["workloads"], json!([]));
}

#[test]
fn a_selector_is_read_as_kubectl_reads_it() {
    let web = running("Deployment", "web", &["old1"], "");
    let picked = |selector: &str| {
        let mut command = Scratch::new().podloom("plan --context - -o json --lose");
        let output =
            command.current_dir("/").arg(selector).feed(list([nodes(8), web.clone()].concat()));
        serde_json::from_slice::<Value>(&output.stdout).expect(&output.stderr)["whatIf"]["nodes"]
            .take()
    };
    assert_eq!(picked("pool in (old, other), kubernetes.io/hostname != old1"), json!(["old2"]));
    assert_eq!(picked(" pool==new,!gpu "), json!(["new1"]));
    assert_eq!(picked("pool,pool notin (old)"), json!(["new1"]));
}

#[test]
fn a_what_if_that_touches_nothing_is_an_error_with_the_near_match() {
    let context = [nodes(8), running("Deployment", "web", &["old1"], "")].concat();
    for (flags, words) in [
        ("--drain pool=odl", "did you mean pool=old?"),
        ("--drain pool=gpu", "the values of pool are new, old"),
        ("--lose pol=old", "did you mean `pool`?"),
        ("--drain old1", "write kubernetes.io/hostname=old1"),
        ("--drain pool=new,topology.kubernetes.io/zone=a", "no node meets them all"),
        ("--drain pool=", "picks no node"),
        ("--drain pool=a/b", "a/b"),
        ("--drain pool(old", "expected KEY in (A, B)"),
        ("--nodes pool=old", "--taint"),
        ("--taint a:NoSchedule", "--nodes"),
        ("--nodes pool=old --taint gpu", "has no effect"),
        ("--nodes pool=old --taint gpu-", "none of those nodes has the taint gpu"),
        ("--nodes pool=old --label pol-", "did you mean `pool`?"),
        ("--drain pool=old --lose pool=new", "cannot be used with"),
        ("--drain pool=old -n defualt", "did you mean `default`?"),
    ] {
        run(flags, &[&context]).fails(2, &[words]);
    }
}

#[test]
fn with_no_pods_a_what_if_says_that_it_guesses() {
    let output = run(
        "--drain pool=old",
        &[&[sized_node("old", 8), sized_node("new", 1), sized("Deployment", "web", 3, "")]],
    );
    mentions(&output.stderr, &["no Pods are known", "1 workload would be blocked"]);
    mentions(&output.text(), &["Not checked, running pods"]);
}

#[test]
fn one_namespace_is_listed_and_the_others_still_take_room() {
    let mut other = running(
        "Deployment",
        "other",
        &["old1"],
        "template: {spec: {priorityClassName: system-node-critical}}",
    );
    other.iter_mut().for_each(|object| object["metadata"]["namespace"] = "kube-system".into());
    let web = running("Deployment", "web", &["old2"], "");
    let report = what_if("--drain pool=old -n default", &[&nodes(1), &other, &web]);
    says(&row(&report, "web"), "blocked", &[]);
    assert_eq!(report["summary"]["workloads"], 1);
    says(&row(&what_if("--drain pool=old", &[&nodes(1), &other, &web]), "other"), "fits", &[]);
}

#[test]
fn each_format_says_where_the_drain_stalls() {
    let context = [
        nodes(8),
        running("Deployment", "web", &["old2"], ""),
        vec![budget("web", "web", "minAvailable: 1")],
    ]
    .concat();
    for format in ["text", "markdown", "html"] {
        let text = run(&format!("--drain pool=old -o {format}"), &[&context]).text();
        mentions(
            &text,
            &[
                "Draining 2 nodes would affect 1 of 1 workload",
                "The drain would stall on node `old2`.",
                "web-0: not evicted from old2",
            ],
        );
    }
}
