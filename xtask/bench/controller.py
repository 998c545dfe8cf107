"""The controller with 1,000 policies and 3,000 workloads, beside the API server."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workload
from cluster import POLICIES, Api, control_plane, operator, pause_controllers, pid_of
from harness import Server, compare, processor_seconds, report, require, wait_for
from soak import LOOPING, add_unruly
from workload import Json, resource

POLICY_COUNT, MATCHED = 1000, 3
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"


def deployment(number: int) -> Json:
    made = workload.deployment(number)
    labels = {"group": f"g{number // MATCHED}", "third": f"t{number % 3}"}
    made["spec"]["template"]["metadata"]["labels"] |= labels
    return made


def selecting(labels: dict[str, str]) -> Json:
    return {"selector": {"matchLabels": labels}}


def load_policies(api: Api) -> None:
    for number in range(POLICY_COUNT):
        match = selecting({"group": f"g{number}"})
        api.call(POLICIES, json.dumps(workload.policy(workload.THREE, f"p{number}", match=match)))

    def are_counted() -> bool:
        time.sleep(2)
        statuses = (item.get("status", {}) for item in json.loads(api.call(POLICIES))["items"])
        return all(status.get("pending") == MATCHED for status in statuses)

    wait_for(are_counted, 600)


def set_status(api: Api, path: str, status: Json) -> None:
    stored = json.loads(api.call(path))
    stored["status"] = {"observedGeneration": stored["metadata"]["generation"], **status}
    api.call(f"{path}/status", json.dumps(stored), "PUT")


def seconds_to_halt(api: Api, number: int) -> float:
    """Paces a policy to one workload, fails that workload, and waits for the halt."""
    name, path = f"paced-{number}", f"{DEPLOYMENTS}/store-{number}"
    mutators = [{"plugin": "scheduler", "config": {"name": "other"}}]
    match = selecting({"app": f"store-{number}"})
    # The cluster has no nodes, and an unhealthy workload would be held.
    rollout = {"existing": "Paced", "checkFit": False}
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    set_status(api, path, counts)
    api.call(POLICIES, json.dumps(workload.policy(mutators, name, match=match, rollout=rollout)))
    wait_for(lambda: '"schedulerName":"other"' in api.call(path))
    # A condition that is reported sooner may be about the old template.
    time.sleep(5)
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    set_status(api, path, {"conditions": [stuck]})
    started = time.perf_counter()
    wait_for(lambda: "RolloutHalted" in api.call(f"{POLICIES}/{name}"), 600)
    return time.perf_counter() - started


def many_policies(folder: Path) -> None:
    add_unruly(folder)
    with control_plane(folder) as api:
        pause_controllers(folder)
        for number in range(POLICY_COUNT * MATCHED):
            api.call(DEPLOYMENTS, json.dumps(deployment(number)))
        with operator(api, folder, "--plugin-dir=.", "--cache-dir=cache") as server:
            wait_for(lambda: server.metric("podloom_leader") == 1)
            time.sleep(5)
            measure(api, server, pid_of(folder, "kube-apiserver"))


def report_memory(what: str, server: Server) -> None:
    resident, mapped, peak = map(server.mebibytes, ("VmRSS", "RssFile", "VmHWM"))
    report(what, f"{resident:.0f} MiB, of which {mapped:.0f} are mapped files; peak {peak:.0f}")


def measure(api: Api, server: Server, api_server: int) -> None:
    def cost(what: str, work: Callable[[], object], seconds_after: float) -> None:
        ours, peers = server.processor_seconds(), processor_seconds(api_server)
        work()
        time.sleep(seconds_after)
        ours, peers = server.processor_seconds() - ours, processor_seconds(api_server) - peers
        compare(what, ours, max(peers, 0.01), "s of processor time")

    cost("loading 1,000 policies", lambda: load_policies(api), 3)
    time.sleep(10)
    unrelated = [
        resource("scheduling.k8s.io/v1", "PriorityClass", "unrelated", value=5),
        resource("node.k8s.io/v1", "RuntimeClass", "unrelated", handler="other"),
        resource("v1", "Namespace", "unrelated"),
        workload.deployment(9999),
    ]
    for made in unrelated:
        cost(f"an unrelated {made['kind']}, over 3 s", partial(api.create, made), 3)
    cost("60 s at rest", lambda: None, 60)
    report_memory("resident", server)

    alone = seconds_to_halt(api, 1)
    looping = workload.policy(LOOPING, "looping", match=selecting({"third": "t0"}))
    api.call(POLICIES, json.dumps(looping))
    beside_loop = seconds_to_halt(api, 2)
    looping = json.loads(api.call(f"{POLICIES}/looping"))["status"]
    require("conditions" not in looping, "it is still looping")
    compare("to a halt, with a looping plugin and without", beside_loop, alone, "s")
