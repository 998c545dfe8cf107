//! Seeded checks over generated pods and chains of bundled plugins.

use fastrand::Rng;

use crate::support::cluster::Cluster;
use crate::support::generate::{EVERY_PLUGIN, generated_workload, rounds};
use crate::support::*;

/// The pod spec fields that the grants of each of [`EVERY_PLUGIN`] reach.
const REACH: [&[&str]; 13] = [
    &["runtimeClassName"],
    &["tolerations"],
    &["nodeSelector"],
    &["containers", "initContainers"],
    &["resources"],
    &["nodeSelector", "tolerations"],
    &["nodeSelector", "tolerations"],
    &["affinity"],
    &["topologySpreadConstraints", "affinity"],
    &["priorityClassName"],
    &["schedulerName", "schedulingGates"],
    &["metadata"],
    &["tolerations", "nodeSelector", "affinity", "priorityClassName"],
];

/// The object without what these fields' grants reach.
fn beyond(object: &Value, reach: &[&str]) -> Value {
    let mut object = object.clone();
    let template = object.pointer_mut(template_pointer(&object.clone())).unwrap();
    let mut keys = vec![("annotations", "podloom.dev/bound-machine-class", "m")];
    if reach.contains(&"metadata") {
        keys.extend([("labels", "team", "a"), ("annotations", "example.com/keep", "true")]);
    }
    for (map, key, granted) in keys {
        let value = &mut template["metadata"][map][key];
        if *value == granted {
            *value = Value::Null;
        }
    }
    for field in reach {
        match template["spec"]
            .get_mut(field)
            .and_then(Value::as_array_mut)
            .filter(|_| field.ends_with("ontainers"))
        {
            Some(containers) => {
                containers.iter_mut().for_each(|container| container["resources"] = Value::Null)
            }
            None => template["spec"][field] = Value::Null,
        }
    }
    object
}

#[test]
fn chains_stay_within_their_grants_settle_or_say_so_and_are_accepted() {
    let (mut rng, mut sample, mut changed) = (Rng::with_seed(11), Vec::new(), 0);
    for round in 0..rounds(40) {
        let picks: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.usize(..EVERY_PLUGIN.len())).collect();
        let mutator = |index: &usize| {
            EVERY_PLUGIN[*index].replacen(
                "config: {",
                if rng.bool() && !EVERY_PLUGIN[*index].contains("guardrails") {
                    "config: {override: true, "
                } else {
                    "config: {"
                },
                1,
            )
        };
        let policy = chain(&picks.iter().map(mutator).collect::<Vec<_>>().join(","));
        let reach: Vec<_> = picks.iter().flat_map(|index| REACH[*index]).copied().collect();
        let before: Vec<_> = (0..25)
            .map(|index| generated_workload(&mut rng, &format!("w{round}-{index}")))
            .collect();

        let once = with_policy("mutate", &policy, list(before.clone())).json();
        let twice = with_policy("mutate", &policy, once.to_string()).json();
        let explained = with_policy("explain -o json", &policy, list(before.clone())).json();
        for (index, before) in before.iter().enumerate() {
            let (once, twice) = (&once["items"][index], &twice["items"][index]);
            assert_eq!(beyond(once, &reach), beyond(before, &reach), "{policy}");
            assert_eq!(
                explained["workloads"][index]["templates"][0]["settles"],
                once == twice,
                "{policy}\n{once}\n{twice}"
            );
            assert!(once == twice || picks.len() > 1, "{policy}\n{once}\n{twice}");
            changed += usize::from(once != before);
            sample.extend((index < 8 && round < 40).then(|| once.clone()));
        }
    }
    assert!(changed > 800, "{changed}");

    let cluster = Cluster::start();
    let runtime = |name| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name});
    let priority = |name| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 1});
    cluster.apply([runtime("kata"), runtime("gvisor"), priority("high"), priority("batch")]);
    for object in sample {
        // As a Pod too, since the API server checks those more strictly than templates.
        let pod = json!({"metadata": object["metadata"], "spec": pod_spec(&object)});
        cluster.write(
            "POST",
            &format!("{}s?dryRun=All", object["kind"].as_str().unwrap().to_lowercase()),
            &object,
        );
        cluster.write("POST", "pods?dryRun=All", &pod);
    }
}
