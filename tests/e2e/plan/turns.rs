//! The order, the trial and the holds of a plan are the controller's.

use super::fixtures::{RESTART, running, sized, sized_node};
use super::plan;
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// A Paced policy that holds for downtime unless `rollout` says otherwise.
fn holding(mutators: &str, rollout: &str) -> Value {
    let mut policy = paced(mutators, "downtime: Hold");
    json_patch::merge(&mut policy["spec"]["rollout"], &yaml(&format!("{{{rollout}}}")));
    policy
}

/// Each row as its name and its turn, in the order of the steps, with the others first.
fn turns(report: &Value) -> Vec<String> {
    let mut rows = report["workloads"].as_array().unwrap().clone();
    rows.sort_by_key(|row| (row["order"].as_u64(), row["name"].to_string()));
    let turn = |row: &Value| {
        let mark = [("onTrial", "trial"), ("deferred", "deferred")]
            .into_iter()
            .find(|(key, _)| row[key] == true);
        let mark = row["held"]["reason"].as_str().or(mark.map(|(_, word)| word));
        format!("{} {}", row["name"].as_str().unwrap(), mark.unwrap_or("")).trim().to_owned()
    };
    rows.iter().map(turn).collect()
}

#[test]
fn the_settings_of_a_rollout_decide_its_trial_and_its_holds() {
    let context = [
        vec![sized_node("a", 30), sized("Deployment", "idle", 0, "")],
        running("Deployment", "lone", &["a"], ""),
        running("Deployment", "many", &["a"; 3], ""),
        running("Deployment", "stops", &["a"; 2], "strategy: {type: Recreate}"),
    ]
    .concat();
    let cases: [(&str, &[&str]); 4] = [
        ("", &["stops Downtime", "many trial", "idle", "lone"]),
        ("downtime: Allow", &["many trial", "stops", "idle", "lone"]),
        ("canary: 2, paused: true", &["stops Downtime", "many trial", "lone trial", "idle"]),
        (
            "canarySelector: {matchLabels: {app: lone}}",
            &["stops Downtime", "lone trial", "many", "idle"],
        ),
    ];
    for (rollout, expected) in cases {
        let found = plan(&holding(RESTART, rollout).to_string(), context.clone(), "-o json");
        assert_eq!(turns(&found.json()), expected, "{rollout}");
        assert_eq!(
            found.stderr.contains("is paused"),
            rollout.contains("paused"),
            "{}",
            found.stderr
        );
    }
}

#[test]
fn a_workload_that_is_held_frees_no_room() {
    let on_old = "template: {spec: {nodeSelector: {pool: old}}}";
    let context = [
        vec![sized_node("old", 4), sized_node("new", 2)],
        running(
            "Deployment",
            "leaves",
            &["old"; 2],
            &format!("strategy: {{type: Recreate}}, {on_old}"),
        ),
        running("Deployment", "stays", &["old"; 2], on_old),
    ];
    let mutator = r#"{plugin: node-selector, when: "workload.metadata.name == 'leaves'", config: {labels: {pool: new}, override: true}}"#;
    for (rollout, expected) in [
        ("downtime: Allow", ["leaves trial", "stays"]),
        ("", ["leaves Downtime", "stays WouldBlock"]),
    ] {
        let given = holding(&format!("{mutator}, {RESTART}"), rollout).to_string();
        let found = plan(&given, context.concat(), "-o json");
        assert_eq!(turns(&serde_json::from_slice(&found.stdout).expect(&found.stderr)), expected);
    }
}

#[test]
fn the_controller_takes_the_turns_that_were_planned() {
    let cluster = Cluster::start();
    cluster.add_node(&sized_node("a", 64));
    let budget = "{maxUnavailable: 0, selector: {matchLabels: {app: guarded}}}";
    cluster.apply([
        yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}"),
        yaml(&format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: none}}, spec: {budget}}}")),
        sized("Deployment", "important", 2, "template: {spec: {priorityClassName: high}}"),
        sized("Deployment", "lone", 1, ""),
        sized("Deployment", "plain", 2, ""),
        sized("StatefulSet", "ordered", 2, ""),
        sized("StatefulSet", "guarded", 2, ""),
        sized("Deployment", "marked", 2, "template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}"),
        sized("Deployment", "stops", 2, "strategy: {type: Recreate}"),
        sized("Deployment", "unwell", 2, "template: {spec: {nodeSelector: {pool: none}}}"),
    ]);
    let operator = Operator::install(&cluster, "");
    let available = |name: &str| {
        cluster.get(&format!("statefulsets/{name}"))["status"]["availableReplicas"] == 2
    };
    cluster.until((1, true), || (cluster.rolling(), available("ordered") && available("guarded")));
    let policy = holding(RESTART, "soakSeconds: 0");
    cluster.scratch.write("policy.json", policy.to_string());
    let held =
        ["guarded DisruptionBudget", "marked DoNotDisrupt", "stops Downtime", "unwell Unhealthy"];
    let taken = ["plain trial", "important", "ordered", "lone"];
    let planned = cluster.podloom("plan -p policy.json -o json").run().json();
    assert_eq!(turns(&planned), [held, taken].concat());

    operator.enforce(policy);
    let name = |key: &Value| key.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let mut started = Vec::<String>::new();
    // A workload stays in flight until its Pods are run, so none is missed.
    cluster.until(taken.len(), || {
        let status = operator.status("paced");
        for slot in status["inFlight"].as_array().unwrap() {
            let is_on_trial =
                status["rollout"]["onTrial"].as_array().unwrap().contains(&slot["workload"]);
            started.push(name(&slot["workload"]) + if is_on_trial { " trial" } else { "" });
            started.dedup();
        }
        started.len()
    });
    assert_eq!(started, taken);
    cluster.until(held, || {
        let failures = operator.status("paced")["failures"].as_array().unwrap().clone();
        let hold = |entry: &Value| {
            format!("{} {}", name(&entry["object"]), entry["reason"].as_str().unwrap())
        };
        let mut all: Vec<_> = failures.iter().map(hold).collect();
        all.sort();
        all
    });
}

#[test]
fn what_only_an_upgrade_has_put_out_of_line_waits_for_its_next_deploy() {
    let cluster = Cluster::start();
    cluster.add_node(&sized_node("a", 64));
    cluster.apply([sized("Deployment", "web", 2, "")]);
    let operator = Operator::install(&cluster, "--set eviction.enabled=true");
    cluster.until(0, || cluster.rolling());
    for (spec, when) in [
        ("rollout: {existing: Paced, paused: true}", "nextDeploy"),
        ("target: Pods, rollout: {existing: Evict, paused: true}", "newPods"),
    ] {
        operator.enforce(policy("paced", &format!("{{{spec}, mutators: [{RESTART}]}}")));
        eventually(8, || {
            operator.status("paced")["rollout"]["pending"].as_str().map_or(0, str::len)
        });
        assert_eq!(turns(&cluster.podloom("plan -o json").run().json()), ["web trial"]);

        // The status as the controller would have written it after an upgrade.
        let mut stored = cluster.get("schedulingpolicies/paced");
        stored["status"]["rollout"]["deferred"] = stored["status"]["rollout"]["pending"].clone();
        cluster.scratch.write("upgraded.json", stored.to_string());
        let report = cluster.podloom("plan --context upgraded.json -o json").run().json();
        assert_eq!(turns(&report), ["web deferred"]);
        assert_eq!(
            (&report["workloads"][0]["when"], &report["summary"]["restartsNow"]),
            (&json!(when), &json!(0))
        );
    }
}
