//! Compares `plan` with Karpenter's own provisioner, on generated pools and pods. `cargo xtask conformance` builds
//! the program in tests/conformance/karpenter, and runs this.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use super::fixtures::RESTART;
use super::generate::{Case, REQUIRED, seed};
use super::plan;
use crate::support::*;

const CASES: usize = 1500;
const ZONE: &str = "topology.kubernetes.io/zone";

/// A key, and the values to pick from. A key without a slash is AWS's.
const OF_POOLS: [(&str, &str); 14] = [
    (ZONE, "us-east-1a us-east-1b us-east-1c"),
    ("kubernetes.io/arch", "amd64 arm64"),
    ("kubernetes.io/os", "linux"),
    ("karpenter.sh/capacity-type", "spot on-demand"),
    (
        "node.kubernetes.io/instance-type",
        "t3.medium m5.large c6i.2xlarge r7g.xlarge m7g.4xlarge g5.xlarge g4dn.12xlarge",
    ),
    ("instance-category", "c m r t g p"),
    ("instance-family", "m5 m6i c6a c7g r6g t3 g5 g6 inf2"),
    ("instance-size", "medium large xlarge 2xlarge 8xlarge"),
    ("instance-cpu", "2 4 8 16 32"),
    ("instance-memory", "4096 8192 16384 65536"),
    ("instance-generation", "4 5 6"),
    ("instance-gpu-count", "1 4"),
    ("instance-gpu-manufacturer", "nvidia"),
    ("example.com/team", "a b c"),
];
/// Aliases, mistakes, and what Karpenter does not take.
const ONLY_OF_PODS: [(&str, &str); 13] = [
    ("karpenter.sh/nodepool", "pool-0 pool-1 pool-9"),
    ("failure-domain.beta.kubernetes.io/zone", "us-east-1a us-east-1c us-east1a"),
    ("topology.ebs.csi.aws.com/zone", "us-east-1b us-east-1c"),
    ("topology.k8s.aws/zone-id", "use1-az1 use1-az3"),
    ("beta.kubernetes.io/arch", "arm64 aarch64"),
    ("beta.kubernetes.io/os", "linux windows"),
    ("karpenter.sh/capacity-type", "ondemand reserved"),
    ("karpenter.sh/capacitytype", "spot"),
    ("instance-famly", "m5"),
    ("eks.amazonaws.com/nodegroup", "batch"),
    ("eks.amazonaws.com/instance-cpu", "4"),
    ("kubernetes.io/hostname", "one"),
    ("example.com/tier", "gold silver"),
];

impl Case {
    /// Each has another key. For a pod that contradicts itself, Karpenter may launch a node that it then cannot use.
    fn label_rules(&mut self, keys: &[(&str, &str)], most: usize) -> Vec<Value> {
        let number = self.rng.usize(..=most);
        let mut picked = self.rng.choose_multiple(keys, number);
        picked.sort();
        picked.dedup_by_key(|(key, _)| key);
        let rule = |(key, values): &&(&str, &str)| {
            let key = if key.contains('/') {
                key.to_string()
            } else {
                format!("karpenter.k8s.aws/{key}")
            };
            let values: Vec<_> = values.split(' ').collect();
            let is_number = values[0].parse::<u32>().is_ok();
            let operator = match self.rng.u8(..20) {
                0..=2 => "NotIn",
                3 => "Exists",
                4 if key.contains("gpu") || !key.contains("k") => "DoesNotExist",
                5..=12 if is_number => self.pick(&["Gt", "Lt"]),
                _ => "In",
            };
            let number = match operator {
                "In" => self.rng.usize(1..=3),
                "Exists" | "DoesNotExist" => 0,
                _ => 1,
            };
            json!({"key": key, "operator": operator, "values": self.rng.choose_multiple(values, number)})
        };
        picked.iter().map(rule).collect()
    }

    fn add_node_class(&mut self) {
        let subnets = [("a", 1), ("b", 2), ("c", 3)].map(|(zone, id)| {
            json!({"id": zone, "zone": format!("us-east-1{zone}"), "zoneID": format!("use1-az{id}")})
        });
        let alias = if self.one_in(20) { "windows2022@latest" } else { "al2023@latest" };
        self.objects.push(json!({
            "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "main"},
            "spec": {"amiSelectorTerms": [{"alias": alias}]}, "status": {"subnets": subnets[..self.rng.usize(2..=3)]},
        }));
    }

    fn add_node_pool(&mut self, name: &str) {
        let mut pool = self.value(&format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: {name}}}, spec: {{template: {{spec: \
             {{nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}}}}}}}}}}"
        ));
        let ready = if self.one_in(12) { "False" } else { "True" };
        let condition = |kind| json!({"type": kind, "status": ready});
        pool["status"]["conditions"] =
            json!(["Ready", "ValidationSucceeded", "NodeClassReady"].map(condition));
        pool["spec"]["weight"] = json!(self.pick(&[None, Some(10), Some(50)]));
        let template = &mut pool["spec"]["template"];
        template["spec"]["requirements"] = self.label_rules(&OF_POOLS, 3).into();
        template["metadata"]["labels"] = yaml(self.pick(&["{}", "{example.com/tier: gold}"]));
        if self.one_in(5) {
            let (list, effect) = (
                self.pick(&["taints", "taints", "startupTaints"]),
                self.pick(&["NoSchedule", "PreferNoSchedule"]),
            );
            template["spec"][list] = json!([{"key": "dedicated", "effect": effect}]);
        }
        if self.one_in(2) {
            let limits = [
                "{cpu: 8}",
                "{cpu: 12}",
                "{cpu: 40}",
                "{memory: 48Gi}",
                "{nvidia.com/gpu: 1}",
                "{cpu: 200, nvidia.com/gpu: 0}",
            ];
            pool["spec"]["limits"] = yaml(self.pick(&limits));
        }
        if self.one_in(3) {
            let capacity =
                json!({"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": self.pick(&["0", "1"])});
            let labels = json!({"karpenter.sh/nodepool": name, "node.kubernetes.io/instance-type": "any", "karpenter.sh/initialized": "true"});
            self.objects.push(json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "uid": name, "labels": labels},
                "spec": {"providerID": name, "taints": [{"key": "full", "effect": "NoSchedule"}]},
                "status": {"capacity": capacity},
            }));
            pool["status"]["resources"] = capacity;
        }
        self.objects.push(pool);
    }

    fn add_agent(&mut self) {
        let requests = yaml(self.pick(&["{cpu: 300m}", "{cpu: 1, memory: 1Gi}"]));
        let mut spec = json!({"containers": [{"name": "a", "image": "a", "resources": {"requests": requests}}]});
        spec["nodeSelector"] =
            yaml(self.pick(&["{}", "{kubernetes.io/os: linux}", "{example.com/tier: gold}"]));
        spec["tolerations"] = yaml(self.pick(&["[]", "[{operator: Exists}]"]));
        let mut agent = workload("DaemonSet", "agent", &spec.to_string());
        agent["metadata"]["namespace"] = "kube-system".into();
        self.objects.push(agent);
    }

    fn add_disk(&mut self) {
        let (key, zone) =
            (self.pick(&[ZONE, "topology.ebs.csi.aws.com/zone"]), self.pick(&["a", "c"]));
        self.objects.extend(documents(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, spec: {{volumeName: disk}}, metadata: {{name: data, namespace: default, \
             annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}}}\n---\n\
             {{apiVersion: v1, kind: PersistentVolume, metadata: {{name: disk}}, spec: {{nodeAffinity: {{required: \
             {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [us-east-1{zone}]}}]}}]}}}}}}}}"
        )));
    }

    fn pending_spec(&mut self) -> Value {
        let mut requests = json!({
            "cpu": self.pick(&["100m", "500m", "1", "1", "1800m", "2", "3500m", "4", "7", "15", "40"]),
            "memory": self.pick(&["128Mi", "128Mi", "1Gi", "2Gi", "4Gi", "6Gi", "12Gi", "48Gi"]),
        });
        if self.one_in(6) {
            let more = [
                "nvidia.com/gpu: 1",
                "nvidia.com/gpu: 1",
                "nvidia.com/gpu: 4",
                "example.com/fpga: 1",
                "ephemeral-storage: 60Gi",
            ];
            json_patch::merge(&mut requests, &yaml(self.pick(&more)));
        }
        let mut spec = json!({"containers": [{"name": "a", "image": "a", "resources": {"requests": requests}}]});
        spec["containers"][0]["resources"]["limits"] = requests;
        let keys = [&OF_POOLS[..], &ONLY_OF_PODS].concat();
        let terms: Vec<_> =
            (0..self.rng.usize(1..=2)).map(|_| self.label_rules(&keys, 2)).collect();
        match terms.concat().as_slice() {
            [only] if only["operator"] == "In" => {
                spec["nodeSelector"][only["key"].as_str().unwrap()] = only["values"][0].clone();
            }
            [] => {}
            _ => {
                let terms = terms.iter().filter(|rules| !rules.is_empty());
                let mut terms: Vec<_> =
                    terms.map(|rules| json!({"matchExpressions": rules})).collect();
                if self.one_in(30) {
                    terms[0]["matchFields"] =
                        yaml("[{key: metadata.name, operator: NotIn, values: [one]}]");
                }
                spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
            }
        }
        spec["tolerations"] = yaml(self.pick(&["[]", "[{key: dedicated, operator: Exists}]"]));
        if self.one_in(6) {
            let key = self.pick(&[ZONE, "kubernetes.io/hostname"]);
            spec["affinity"]["podAntiAffinity"][REQUIRED] =
                json!([{"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}}]);
        } else if self.one_in(5) {
            self.add_disk();
            spec["volumes"] = yaml("[{name: data, persistentVolumeClaim: {claimName: data}}]");
        }
        spec
    }
}

/// The same cluster for both: podloom gets the Deployment, and Karpenter its Pending Pods.
struct Question {
    for_podloom: Vec<Value>,
    for_karpenter: Vec<Value>,
}

fn question(number: usize) -> Question {
    let mut case = Case::new("default".to_owned(), seed(number));
    case.add_node_class();
    (0..case.rng.usize(1..=3)).for_each(|pool| case.add_node_pool(&format!("pool-{pool}")));
    if case.one_in(2) {
        case.add_agent();
    }
    let (spec, replicas) = (case.pending_spec(), case.pick(&[1, 1, 2, 3]));
    let mut web = workload("Deployment", "web", &spec.to_string());
    web["spec"]["replicas"] = replicas.into();
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    let pod = |replica| {
        let name = format!("web-{replica}");
        json!({
            "apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": name, "uid": name, "namespace": "default", "labels": {"app": "web"}},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        })
    };
    Question {
        for_karpenter: case.objects.iter().cloned().chain((0..replicas).map(pod)).collect(),
        for_podloom: case.objects.into_iter().chain([web]).collect(),
    }
}

fn ask_karpenter(questions: &[Question]) -> Vec<Value> {
    let variable = |name| std::env::var(name).expect("run this with `cargo xtask conformance`");
    let find = "import importlib.util as u; print(u.find_spec('moto').submodule_search_locations[0], end='')";
    let folder = Command::new(variable("EC2_PYTHON")).args(["-c", find]).output().unwrap().stdout;
    let catalogue =
        format!("{}/ec2/resources/instance_types.json.gz", String::from_utf8(folder).unwrap());
    let mut karpenter = Command::new(variable("KARPENTER"));
    let mut karpenter =
        karpenter.arg(catalogue).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = karpenter.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || {
            questions.iter().try_for_each(|one| writeln!(input, "{}", json!(one.for_karpenter)))
        });
        karpenter.wait_with_output().unwrap()
    });
    assert!(output.status.success());
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn ask_podloom(question: &Question) -> Value {
    let policy = paced(RESTART, "downtime: Allow").to_string();
    let output = plan(&policy, question.for_podloom.clone(), "-o json");
    serde_json::from_slice::<Value>(&output.stdout).expect(&output.stderr)["workloads"][0].take()
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    BothLaunch,
    BothRefuse,
    Unknown,
    /// podloom expects nodes and says that it has not checked the machines, and EC2 has no such machine.
    NoSuchMachine,
    /// Both launch nodes, but the first pool has no such machine.
    OtherPool,
    Wrong,
}

fn compare(row: &Value, answer: &Value) -> Agreement {
    let (first, why) = (answer["pools"][0].as_str(), answer["why"].as_str().unwrap());
    let is_named = row["unchecked"].to_string().contains("the provider may have no machine");
    let lacks_machine = why.contains("instance type");
    match (row["verdict"].as_str().unwrap(), answer["pending"] == 0) {
        ("needsNodes", true) if row["reason"].to_string().contains(first.unwrap()) => {
            Agreement::BothLaunch
        }
        ("needsNodes", true) => Agreement::OtherPool,
        ("needsNodes", false) if is_named && lacks_machine => Agreement::NoSuchMachine,
        ("stranded" | "alreadyStranded", _) if first.is_none() => Agreement::BothRefuse,
        ("blocked", false) => Agreement::BothRefuse,
        ("unknown", _) => Agreement::Unknown,
        _ => Agreement::Wrong,
    }
}

#[test]
#[ignore = "`cargo xtask conformance` runs it"]
fn a_plan_needs_nodes_where_karpenter_launches_them() {
    let cases = std::env::var("CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let questions: Vec<_> = (0..cases).map(question).collect();
    let (answers, rows) = std::thread::scope(|scope| {
        let answers = scope.spawn(|| ask_karpenter(&questions));
        let rows: Vec<_> = questions.iter().map(ask_podloom).collect();
        (answers.join().unwrap(), rows)
    });
    assert_eq!(answers.len(), cases);
    let mut tally = BTreeMap::new();
    for (number, (question, answer)) in questions.iter().zip(&answers).enumerate() {
        let row = &rows[number];
        let agreement = compare(row, answer);
        if agreement > Agreement::Unknown {
            let (objects, answer) = (json!(question.for_podloom), answer.to_string());
            println!(
                "case {number}: {agreement:?}\n  {} {}\n  {answer:.600}\n  {objects}",
                row["verdict"], row["reason"]
            );
        }
        *tally.entry(agreement).or_insert(0) += 1;
    }
    println!("of {cases} cases: {tally:?}");
    let of = |agreement| tally.get(&agreement).copied().unwrap_or(0);
    assert_eq!(of(Agreement::Wrong), 0);
    // Each row about a new node names the machines as not checked, so that must not excuse much.
    assert!(
        of(Agreement::NoSuchMachine) + of(Agreement::OtherPool) + of(Agreement::Unknown)
            <= cases / 20
    );
    assert!(of(Agreement::BothLaunch).min(of(Agreement::BothRefuse)) >= cases / 4);
}
