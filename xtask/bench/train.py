"""Puts a podloom that counts its branches to work, for profile-guided optimisation.

The inputs are the manual's examples, multiplied. None is shared with the benchmarks, whose figures
would otherwise flatter the result.
"""

import copy
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import ROOT, certificate, connect, podloom, require, wait_for

Json = dict[str, Any]

EXAMPLES = ROOT / "examples"
RECIPES = ["gvisor", "spot", "zones", "taint-rename", "gpu"]
WORDS = ["cart", "ledger", "mail", "search", "thumbnail", "billing", "gateway", "feed"]
COPIES = 400
CLUSTER_COPIES = 500


def run(binary: Path, folder: Path, line: str) -> str:
    """`plan` exits with 1 for what it finds, which is work too."""
    command = [str(binary), *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    require(done.returncode in (0, 1) and bool(done.stdout), f"{line}: {done.stderr}")
    return done.stdout


def objects_of(binary: Path, folder: Path, file: Path) -> list[Json]:
    (folder / "read.yaml").write_text(file.read_text())
    value: Json = json.loads(run(binary, folder, "mutate -p none.json read.yaml -o json"))
    return list(value.get("items", [value]))


def write_list(file: Path, items: list[Json]) -> None:
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))


def filled_out(workload: Json, number: int, dice: random.Random) -> Json:
    """A copy with what real workloads have and examples leave out."""
    made = copy.deepcopy(workload)
    word = dice.choice(WORDS)
    made["metadata"] |= {"name": f"{word}-{number}", "annotations": {"owner": f"{word} team"}}
    template = made["spec"]["template"]
    template.setdefault("metadata", {}).setdefault("labels", {})["release"] = f"r{number}"
    if dice.random() < 0.5:
        template["spec"].setdefault("tolerations", []).append({"key": word, "value": str(number)})
    template["spec"]["volumes"] = [{"name": word, "secret": {"secretName": f"{word}-keys"}}]
    for container in template["spec"]["containers"]:
        names = dice.choices(WORDS, k=dice.randrange(20))
        container["env"] = [{"name": f"{n.upper()}_URL", "value": f"http://{n}:80"} for n in names]
        container["command"] = [f"/bin/{word}", "serve", str(number)]
        container["livenessProbe"] = {"tcpSocket": {"port": 9000}, "failureThreshold": 4}
        container["volumeMounts"] = [{"name": word, "mountPath": f"/run/{word}"}]
    return made


def reviews_of(workloads: list[Json]) -> Iterator[str]:
    for number, workload in enumerate(workloads):
        pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(workload["spec"]["template"])}
        pod["metadata"]["name"] = workload["metadata"]["name"]
        for sent in (pod, workload):
            group, _, version = sent["apiVersion"].rpartition("/")
            request = {
                "uid": f"{sent['kind']}-{number}",
                "kind": {"group": group, "version": version, "kind": sent["kind"]},
                "namespace": workload["metadata"].get("namespace", "default"),
                "operation": "CREATE",
                "userInfo": {"username": "deployer"},
                "object": sent,
            }
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
            yield json.dumps(review | {"request": request}, separators=(",", ":"))


def serve(binary: Path, folder: Path, workloads: list[Json]) -> None:
    with podloom(folder, binary=binary) as server:
        connection = connect(server.port)
        for review in list(reviews_of(workloads)) * 2:
            connection.request("POST", "/mutate", review)
            require(b'"response"' in connection.getresponse().read(), "each review is answered")
        connection.close()
        # The counts are written only at a clean exit.
        os.kill(server.pid, signal.SIGTERM)
        wait_for(lambda: os.waitpid(server.pid, os.WNOHANG)[0] != 0)


def train_on_recipe(binary: Path, folder: Path, recipe: Path, dice: random.Random) -> None:
    found = objects_of(binary, folder, recipe / "input.yaml")
    samples = [one for one in found if "template" in one.get("spec", {})]
    workloads = [filled_out(dice.choice(samples), number, dice) for number in range(COPIES)]
    write_list(folder / "many.json", workloads)
    (folder / "many.yaml").write_text(run(binary, folder, "mutate -p none.json many.json -o yaml"))
    policies = objects_of(binary, folder, recipe / "policy.yaml")
    for policy in policies:
        # With no cluster, the webhook knows no namespace's labels.
        policy["spec"].get("match", {}).pop("namespaceSelector", None)
    write_list(folder / "policy.json", policies)
    for line in ["mutate many.yaml"] * 4 + ["mutate many.json", "explain many.yaml"]:
        run(binary, folder, f"{line} -p policy.json")
    serve(binary, folder, workloads)


def train_on_cluster(binary: Path, folder: Path) -> None:
    """Each copy of the example has its own namespace and nodes."""
    found = objects_of(binary, folder, EXAMPLES / "survey/cluster.yaml")
    nodes = [one["metadata"]["name"] for one in found if one["kind"] == "Node"]
    items: list[Json] = []
    for number in range(CLUSTER_COPIES):
        text = json.dumps(found)
        for name in [*nodes, "shop"]:
            text = text.replace(f'"{name}"', f'"{name}-{number}"')
        items += json.loads(text)
    write_list(folder / "cluster.json", items)
    source = "--context cluster.json --image-registry none"
    (folder / "mends.yaml").write_text(run(binary, folder, f"survey {source} -o policy"))
    zone = next(one for one in found if one["kind"] == "Node")["metadata"]["labels"]
    lost = f"topology.kubernetes.io/zone={zone['topology.kubernetes.io/zone']}"
    for line in ["survey", "plan -p mends.yaml", f"plan --lose {lost}", f"plan --drain {lost}"]:
        run(binary, folder, f"{line} {source}")


def main(binary: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, dice = Path(name), random.Random(1)
        # An empty cache, so that the compilers of plugins are at work too.
        os.environ["PODLOOM_CACHE_DIR"] = str(folder / "cache")
        certificate(folder)
        nothing = {"metadata": {"name": "none"}, "spec": {"mutators": []}}
        kind = {"apiVersion": "podloom.dev/v1alpha1", "kind": "SchedulingPolicy"}
        (folder / "none.json").write_text(json.dumps(kind | nothing))
        run(binary, folder, "plugin list --quick-compile-above 1 --cache-dir quick")
        for recipe in RECIPES:
            train_on_recipe(binary, folder, EXAMPLES / "recipes" / recipe, dice)
        train_on_cluster(binary, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
