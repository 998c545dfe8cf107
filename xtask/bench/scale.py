"""The fit check at the size of a large cluster: `plan`, `survey`, and memory for Pods."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import workload
from cluster import Api, control_plane, operator, pause_controllers
from files import timed
from harness import PODLOOM, Command, compare, report, require, wait_for
from workload import Json, resource

NODES, WORKLOADS, REPLICAS = 5000, 50_000, 3
OBJECTS_PER_FILE = 20_000
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Python's parser for JSON is written in C. This is the least that reading the files could take it.
READER = "import json, sys\nfor name in sys.argv[1:]: json.load(open(name))"


def node(number: int) -> Json:
    """Two fifths are in the pool that the policy moves workloads to, and those start empty."""
    is_sandbox = number >= NODES * 3 // 5
    room = {"cpu": f"{48_000 + number}m", "memory": f"{128_000_000 + number}Ki", "pods": "110"}
    taints = [{"key": key, "value": "yes", "effect": "NoSchedule"} for key in workload.KEYS]
    made = resource("v1", "Node", f"n{number}", status={"allocatable": room})
    made["spec"] = {"taints": taints if is_sandbox else []}
    pool = "sandbox" if is_sandbox else "general"
    labels = {"pool": pool, HOST: f"n{number}", ZONE: f"z{number % 3}", "rack": f"r{number // 20}"}
    made["metadata"] |= {"uid": f"node-{number}", "labels": labels}
    return made


def deployment(number: int) -> Json:
    """A fifth spread over zones, and a tenth keep their pods on different nodes."""
    made = workload.deployment(number, REPLICAS)
    made["metadata"] |= {"namespace": f"team-{number % 500}", "uid": f"deployment-{number}"}
    spec, siblings = made["spec"]["template"]["spec"], made["spec"]["selector"]
    del spec["nodeSelector"]
    if number % 5 == 0:
        spread = {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [{**spread, "labelSelector": siblings}]
    if number % 10 == 1:
        apart = {REQUIRED: [{"topologyKey": HOST, "labelSelector": siblings}]}
        spec["affinity"] = {"podAntiAffinity": apart}
    return made


def pod(number: int) -> Json:
    owner = deployment(number // REPLICAS)
    name = f"{owner['metadata']['name']}-5c8d7b9f64"
    made: Json = {"apiVersion": "v1", "kind": "Pod", **owner["spec"]["template"]}
    parent = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": True}
    made["metadata"] |= {
        "name": f"{name}-p{number % REPLICAS}",
        "namespace": owner["metadata"]["namespace"],
        "uid": f"pod-{number}",
        "ownerReferences": [{**parent, "uid": f"replicas-{number // REPLICAS}"}],
    }
    made["metadata"]["labels"]["pod-template-hash"] = "5c8d7b9f64"
    made["spec"]["nodeName"] = f"n{number % (NODES * 3 // 5)}"
    made["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return made


def write_lists(folder: Path, name: str, objects: Iterable[Json]) -> None:
    rest = iter(objects)
    for number, part in enumerate(iter(lambda: list(islice(rest, OBJECTS_PER_FILE)), [])):
        (folder / f"{name}-{number}.json").write_text(workload.as_list(part))


def plan(folder: Path) -> None:
    context = folder / "cluster"
    context.mkdir()
    write_lists(context, "classes", [resource("node.k8s.io/v1", "RuntimeClass", "gvisor")])
    write_lists(context, "nodes", map(node, range(NODES)))
    write_lists(context, "deployments", map(deployment, range(WORKLOADS)))
    write_lists(context, "pods", map(pod, range(WORKLOADS * REPLICAS)))
    paced = workload.policy(workload.THREE, rollout={"existing": "Paced"})
    (folder / "three.json").write_text(json.dumps(paced))
    files = sorted(context.iterdir())
    report("the cluster, as JSON", f"{sum(file.stat().st_size for file in files) / 1e6:.0f} MB")

    peer, _ = timed([sys.executable, "-c", READER, *files], folder, runs=1)
    command = "plan -p three.json --context cluster -o json"
    seconds, peak = timed([PODLOOM, *command.split()], folder, runs=3)
    result = json.loads((folder / "out.yaml").read_text())
    verdicts = Counter(change["verdict"] for change in result["workloads"])
    require(verdicts == {"fits": WORKLOADS}, f"every workload moves: {verdicts}")
    pods = [pool["after"]["pods"]["requested"] for pool in result["pools"]]
    require(pods == [0, WORKLOADS * REPLICAS], f"every pod ends in the other pool: {pods}")
    compare("planning, against Python's parsing alone", seconds, peer, "s")
    report("peak memory", f"{peak:.0f} MiB")

    def measure(what: str, line: str) -> Json:
        command: Command = [PODLOOM, *line.split(), "--context", "cluster", "-o", "json"]
        seconds, peak = timed(command, folder, runs=3)
        compare(f"{what}, against Python's parsing alone", seconds, peer, "s")
        report("peak memory", f"{peak:.0f} MiB")
        found: Json = json.loads((folder / "out.yaml").read_text())
        return found

    lost = measure("losing a zone", f"plan --lose {ZONE}=z0")["summary"]
    require(lost["restarts"] == WORKLOADS, f"a third of the pods move: {lost}")
    surveyed = measure("a survey", "survey")["summary"]
    require(surveyed["pods"] == WORKLOADS * REPLICAS, f"every pod is surveyed: {surveyed}")


def run_replica(api: Api, made: Json, on_node: str) -> None:
    """Names the Pod as a ReplicaSet does, and binds it as a scheduler does."""
    metadata = made["metadata"]
    pods = f"/api/v1/namespaces/{metadata['namespace']}/pods"
    del metadata["uid"], made["spec"]["nodeName"]
    metadata["generateName"] = metadata["ownerReferences"][0]["name"] + "-"
    made["spec"]["schedulerName"] = "bench"
    api.call(pods, json.dumps(made))
    binding = resource("v1", "Binding", metadata["name"], target={"kind": "Node", "name": on_node})
    api.call(f"{pods}/{metadata['name']}/binding", json.dumps(binding))


def watched_pods(folder: Path) -> None:
    count = 30_000
    with control_plane(folder) as api:
        # The garbage collector would delete Pods whose ReplicaSets and nodes are made up.
        api.create(*(resource("v1", "Namespace", f"team-{number}") for number in range(500)))
        last = "/api/v1/serviceaccounts?fieldSelector=metadata.namespace=team-499"
        wait_for(lambda: "default" in api.call(last))
        time.sleep(5)
        pause_controllers(folder)
        api.create(*map(node, range(500)), workload.deployment(0))
        for number in range(count):
            run_replica(api, pod(number), f"n{number % 500}")

        def watches() -> float:
            series = 'apiserver_longrunning_requests{component="apiserver",group="",resource="pods"'
            lines = api.call("/metrics").splitlines()
            return sum(float(line.split()[-1]) for line in lines if line.startswith(series))

        others = watches()
        with operator(api, folder) as server:
            time.sleep(15)
            require(watches() == others, "Pods are not watched while there is no policy")
            # Mapped files come and go with the page cache, whatever the number of Pods.
            without = server.mebibytes("RssAnon")
            # No node has the workload's rack, so it stays held and is checked again and again.
            api.create(workload.policy(workload.THREE, rollout={"existing": "Paced"}))
            wait_for(lambda: watches() > others)
            time.sleep(25)
            each = (server.mebibytes("RssAnon") - without) * 2**20 / count
            report(f"resident for each of {count:,} watched Pods", f"{each:.0f} bytes")
            on_pods = '{"spec": {"target": "Pods", "rollout": {"existing": "Never"}}}'
            api.kubectl("patch", "schedulingpolicy", "bench", "--type=merge", "-p", on_pods)
            wait_for(lambda: api.status().get("pods", {}).get("matched") == count)
            time.sleep(15)
            each = (server.mebibytes("RssAnon") - without) * 2**20 / count
            report("the same, once a policy has target: Pods", f"{each:.0f} bytes")
