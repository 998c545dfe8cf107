"""The operator beside a real control plane."""

import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import workload
from harness import (
    PODLOOM,
    ROOT,
    Command,
    Server,
    compare,
    connect,
    free_port,
    report,
    require,
    serving,
    tool,
    wait_for,
)
from workload import Json, resource

POLICIES = "/apis/podloom.dev/v1alpha1/schedulingpolicies"


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        text = kubeconfig.read_text()
        self.kubeconfig = kubeconfig
        self.connection = connect(int(re.findall(r"127.0.0.1:(\d+)", text)[0]))
        token = re.findall(r'token: "(\w+)"', text)[0]
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def call(self, path: str, body: str | None = None, method: str = "POST") -> str:
        self.connection.request(method if body else "GET", path, body, self.headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        require(response.status < 300, text)
        return text

    def kubectl(self, *args: str, stdin: str = "") -> None:
        command: Command = [tool("cluster", "kubectl"), "--kubeconfig", self.kubeconfig, *args]
        subprocess.run(command, input=stdin, text=True, check=True, stdout=subprocess.DEVNULL)

    def create(self, *objects: Json) -> None:
        self.kubectl("create", "-f", "-", stdin=workload.as_list(list(objects)))

    def status(self) -> Json:
        return dict(json.loads(self.call(f"{POLICIES}/bench")).get("status", {}))


@contextmanager
def control_plane(folder: Path) -> Iterator[Api]:
    script, state = ROOT / "tests/control-plane", folder / "cluster"
    environment = {**os.environ, "KUBEBUILDER_ASSETS": str(tool("cluster", ""))}
    subprocess.run([script, "up", state], env=environment, check=True, stdout=subprocess.DEVNULL)
    try:
        api = Api(state / "kubeconfig")
        api.kubectl("create", "-f", str(ROOT / "deploy/chart/crds"))
        api.create(resource("node.k8s.io/v1", "RuntimeClass", "gvisor", handler="runsc"))
        api.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield api
    finally:
        subprocess.run([script, "down", state], check=True)


@contextmanager
def operator(api: Api, folder: Path, *flags: str) -> Iterator[Server]:
    port = free_port()
    serve = f"serve --listen 127.0.0.1:{port} --webhook-url https://127.0.0.1:{port}"
    command: Command = [PODLOOM, *serve.split(), "--kubeconfig", api.kubeconfig, *flags]
    with serving(command, port, "/readyz", folder) as server:
        yield server


def admission_policy(namespace: str) -> list[Json]:
    """The three edits in CEL, as one JSON Patch."""

    def add(path: str, value: str) -> str:
        return f"JSONPatch{{op: 'add', path: '/spec/{path}', value: {value}}}"

    toleration = "{'key': key, 'operator': 'Equal', 'value': 'yes', 'effect': 'NoSchedule'}"
    is_new = "object.spec.tolerations.all(t, !has(t.key) || t.key != key)"
    pool = add("nodeSelector/pool", "'sandbox'")
    parts = [
        f"(has(object.spec.runtimeClassName) ? [] : [{add('runtimeClassName', repr('gvisor'))}])",
        f"('pool' in object.spec.nodeSelector ? [] : [{pool}])",
        f"{workload.KEYS}.filter(key, {is_new}).map(key, {add('tolerations/-', toleration)})",
    ]
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE"],
    }
    only = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    spec = {
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": only},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": " + ".join(parts)}}],
    }
    version, kind = "admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"
    binding = resource(version, f"{kind}Binding", "peer", spec={"policyName": "peer"})
    return [resource(version, kind, "peer", spec=spec), binding]


def against_admission_policy(folder: Path) -> None:
    names = ["plain", "peer", "podloom", "unmatched"]
    with (
        control_plane(folder) as api,
        operator(api, folder, "--exclude-namespace=plain,peer") as server,
    ):
        api.create(*(resource("v1", "Namespace", name) for name in names))
        only = {"namespaces": ["podloom"]}
        api.create(workload.policy(workload.THREE, target="Pods", match=only))
        api.create(*admission_policy("peer"))
        time.sleep(3)
        times: dict[str, list[float]] = {name: [] for name in names}
        for number in range(1500):
            body, specs = json.dumps(workload.pod(number)), {}
            for name in names[number % 4 :] + names[: number % 4]:
                started = time.perf_counter()
                answer = api.call(f"/api/v1/namespaces/{name}/pods?dryRun=All", body)
                times[name].append((time.perf_counter() - started) * 1000)
                specs[name] = json.loads(re.sub(r"kube-api-access-\w+", "", answer))["spec"]
            same = specs["peer"] == specs["podloom"] == workload.edited(specs["plain"])
            require(same, "both make the three edits")
        plain, peer, ours, unmatched = (statistics.median(times[name]) for name in names)
        report("a dry-run Pod create with neither", f"{plain:.3f} ms")
        compare("time added", ours - plain, peer - plain, "ms")
        report("added in a namespace that no policy matches", f"{unmatched - plain:.3f} ms")
        handler = "podloom_review_duration_seconds"
        mean = server.metric(f"{handler}_sum") / server.metric(f"{handler}_count")
        report("in podloom's handler", f"{mean * 1000:.3f} ms")

        api.kubectl("delete", "schedulingpolicy", "bench")
        pods = "/api/v1/namespaces/podloom/pods?dryRun=All"
        wait_for(lambda: "gvisor" not in api.call(pods, body))
        time.sleep(3)
        started = time.perf_counter()
        api.call(POLICIES, json.dumps(workload.policy(workload.THREE, target="Pods")))
        wait_for(lambda: "gvisor" in api.call(pods, body))
        report("from a new policy to its first edit", f"{time.perf_counter() - started:.3f} s")


def first_pod(api: Api, namespace: str) -> Json:
    """Makes a Deployment, and returns a Pod as its ReplicaSet would ask for one."""
    apps = f"/apis/apps/v1/namespaces/{namespace}"
    api.call(f"{apps}/deployments", json.dumps(workload.deployment(0, replicas=0)))
    wait_for(lambda: bool(json.loads(api.call(f"{apps}/replicasets"))["items"]))
    replicas = json.loads(api.call(f"{apps}/replicasets"))["items"][0]
    owner = {key: replicas["metadata"][key] for key in ("name", "uid")}
    owner |= {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
    made: Json = {"apiVersion": "v1", "kind": "Pod", **replicas["spec"]["template"]}
    made["metadata"] |= {"generateName": "store-", "ownerReferences": [owner]}
    return made


def times_added(api: Api, names: list[str]) -> list[float]:
    """What each namespace adds to the create of a Deployment's Pod, against `plain`, in ms.

    A Pod with podloom's edits is itself more work, so the very same Pod is sent to both.
    """
    pods = {name: first_pod(api, name) for name in names}
    runs = [(name, namespace) for name in names for namespace in (name, "plain")]
    times: dict[tuple[str, str], list[float]] = {run: [] for run in runs}
    api.headers["Impersonate-User"] = "system:serviceaccount:kube-system:replicaset-controller"
    for number in range(1000):
        for name, namespace in runs[number % len(runs) :] + runs[: number % len(runs)]:
            body = json.dumps(pods[name])
            started = time.perf_counter()
            answer = api.call(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)
            times[name, namespace].append((time.perf_counter() - started) * 1000)
            require("gvisor" in answer or namespace == "plain", "each Pod has the edits")
    del api.headers["Impersonate-User"]
    medians = {run: statistics.median(times[run]) for run in runs}
    for name in names:
        api.kubectl("delete", "deployment,replicaset", "--all", "-n", name)
    return [medians[name, name] - medians[name, "plain"] for name in names]


def inherited_pods(folder: Path) -> None:
    with (
        control_plane(folder) as api,
        operator(api, folder, "--exclude-namespace=plain,peer") as server,
    ):
        api.create(*(resource("v1", "Namespace", n) for n in ["plain", "peer", "podloom", "sized"]))
        api.create(workload.policy(workload.THREE), *admission_policy("peer"))
        api.kubectl("wait", "--for=condition=Ready", "schedulingpolicies", "--all")
        time.sleep(3)
        before = server.metric("podloom_reviews_total")
        peer, ours = times_added(api, ["peer", "podloom"])
        compare("time added to a Deployment's Pod", ours, peer, "ms")
        require(server.metric("podloom_reviews_total") - before < 10, "podloom is not called")

        sizing = {"plugin": "pod-resources", "config": {"fromContainers": {}}}
        api.create(workload.policy([sizing], "sizing", match={"namespaces": ["sized"]}))
        api.kubectl("wait", "--for=condition=Ready", "schedulingpolicies", "--all")
        peer, ours, sized = times_added(api, ["peer", "podloom", "sized"])
        compare("the same, once some policy sizes pods", ours, peer, "ms")
        compare("to a Pod with podloom's pod-level request", sized, peer, "ms")


def writes(api: Api) -> float:
    """Writes that the API server has served, less the renewals of Leases and its own upkeep."""
    counted = (
        r'apiserver_request_total\{(?!.*"(?:leases|endpoints)").*verb="(?:P|APPLY|DELETE).*} (\S+)'
    )
    return sum(map(float, re.findall(counted, api.call("/metrics"))))


def pid_of(folder: Path, component: str) -> int:
    return int((folder / f"cluster/{component}.pid").read_text())


def pause_controllers(folder: Path) -> None:
    os.kill(pid_of(folder, "kube-controller-manager"), signal.SIGSTOP)


def populate(api: Api, folder: Path, count: int) -> None:
    """Admits Deployments under a Paced policy, and gives each its ReplicaSet."""
    # kube-controller-manager would need many minutes for this many, and its writes would hide the
    # operator's, so it is paused.
    pause_controllers(folder)
    with operator(api, folder):
        api.create(workload.policy(workload.THREE, rollout={"existing": "Paced"}))
        wait_for(lambda: "conditions" in api.status())
        apps = "/apis/apps/v1/namespaces/default"
        for number in range(count):
            made = json.loads(
                api.call(f"{apps}/deployments", json.dumps(workload.deployment(number)))
            )
            owner = {"apiVersion": "apps/v1", "kind": "Deployment", "controller": True}
            owner |= {key: made["metadata"][key] for key in ("name", "uid")}
            replicas = resource("apps/v1", "ReplicaSet", f"store-{number}-1")
            replicas["metadata"]["ownerReferences"] = [owner]
            replicas["spec"] = {key: made["spec"][key] for key in ("selector", "template")}
            api.call(f"{apps}/replicasets", json.dumps(replicas))


def at_rest(folder: Path) -> None:
    count = 5000
    with control_plane(folder) as api:
        populate(api, folder, count)
        with operator(api, folder) as server:
            wait_for(lambda: server.metric("podloom_leader") == 1)
            time.sleep(20)
            require(api.status()["upToDate"] == count, f"all are up to date: {api.status()}")
            before = writes(api)
            time.sleep(30)
            report("writes in 30 s at rest, but for the Lease", f"{writes(api) - before:.0f}")
            memory = f"{server.mebibytes():.1f} MiB; peak {server.mebibytes('VmHWM'):.1f} MiB"
            report("resident with 5,000 Deployments", memory)
