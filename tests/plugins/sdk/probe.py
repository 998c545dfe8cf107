"""Uses each shape of argument, result and setting that the SDK has. The other probes do so too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from podloom import (
    Denied,
    Failed,
    LabelSelector,
    Mutator,
    NodePreference,
    NodeTerm,
    Pod,
    PodTerm,
    Quantity,
    Requirement,
    ResourceClaim,
    SpreadConstraint,
    Toleration,
    setting,
)

GRANTS = ["tolerations", "remove-tolerations", "node-selector", "node-affinity", "pod-affinity"]
GRANTS += ["remove-pod-affinity", "topology-spread", "container-resources", "annotations:"]
GRANTS += ["resource-claims", "termination-grace-period"]


@dataclass
class Pool:
    name: str
    weight: int = setting("Its weight.", default=7, minimum=1)


def give_up(act: str) -> None:
    raise ValueError(f"the author's own words about {act}")


def spin(turns: int) -> None:
    while turns:
        turns += 1


def compute(a: Quantity, op: str, b: Quantity) -> object:
    whole = b.millis // 1000
    operations: dict[str, Callable[[], object]] = {
        "": lambda: a,
        "+": lambda: a + b,
        "-": lambda: a - b,
        "*": lambda: a * whole,
        "/": lambda: a / whole,
        "percent": lambda: a.plus_percent(whole),
        "ceil": a.ceil,
        "step": lambda: a.round_up_to(b),
        "cmp": lambda: 0 if a == b else (a >= b) - (a < b),
    }
    return operations[op]()


class Probe(Mutator, name="probe", grants=GRANTS):
    act: Literal[
        "edit",
        "strip",
        "look",
        "ask",
        "fail",
        "raise",
        "misuse",
        "raise-early",
        "compute",
        "no-grant",
        "bad-label",
        "loop",
    ]
    a: Quantity = Quantity(0)
    op: str = ""
    b: Quantity = Quantity(0)
    spare_pools: list[Pool] = setting("Pools to prefer.", default=[])
    labels: dict[str, str] = setting("A node selector.", default={})
    seconds: int | None

    def validate(self) -> None:
        if self.act == "raise-early":
            give_up(self.act)

    def mutate(self, pod: Pod) -> None:
        if self.act == "edit":
            self.edit(pod)
        elif self.act == "strip":
            for toleration in pod.tolerations():
                pod.remove_toleration(toleration)
            for term in pod.required_pod_terms("anti-affinity"):
                pod.remove_pod_term("anti-affinity", term)
            pod.set_node_selector("old", None, if_set="replace")
        elif self.act == "look":
            app = pod.containers()[0]
            seen = [pod.workload().kind, app.resources.requests["cpu"], pod.os() or "no os"]
            pod.set_annotation("seen", " ".join([*seen, str(pod.ports()[0].container_port)]))
        elif self.act == "ask":
            tries = [[], [Toleration(key="a", operator="Exists")]]
            fits = ["yes" if pod.could_run({"pool": "a"}, more) else "no" for more in tries]
            facts = [str(pod.replicas()), *(pod.platforms() or [])]
            pod.set_annotation("seen", " ".join(facts + fits))
            pod.set_termination_grace_period(90)
            pod.add_resource_claim(ResourceClaim(name="gpu", resource_claim_template_name="one"))
        elif self.act == "fail":
            raise Failed("it gave up")
        elif self.act == "misuse":
            number: Any = 5
            pod.set_node_selector("pool", number)
        elif self.act == "compute":
            raise Denied(f"[{compute(self.a, self.op, self.b)}]")
        else:
            self.misbehave(pod)

    def misbehave(self, pod: Pod) -> None:
        print("the last words")
        if self.act == "no-grant":
            pod.set_runtime_class("runc")
        elif self.act == "bad-label":
            for value in ("fine", "not a value"):
                pod.set_node_selector("pool", value, if_set="replace")
        elif self.act == "loop":
            spin(1)
        give_up(self.act)

    def edit(self, pod: Pod) -> None:
        pod.add_toleration(
            Toleration(
                key="a", operator="Exists", effect="NoExecute", toleration_seconds=self.seconds
            )
        )
        for key, value in self.labels.items():
            pod.set_node_selector(key, value, if_set="replace", reason="asked for")
        for pool in self.spare_pools:
            rule = Requirement(key="pool", operator="In", values=[pool.name])
            term = NodeTerm(match_expressions=[rule])
            pod.prefer_node(NodePreference(weight=pool.weight, preference=term))
        web = LabelSelector(match_labels={"app": "web"})
        pod.require_pods("anti-affinity", PodTerm(topology_key="host", label_selector=web))
        pod.add_spread_constraint(
            SpreadConstraint(topology_key="zone", max_skew=2, when_unsatisfiable="DoNotSchedule")
        )
        pod.set_container_resource("app", "limit", "memory", Quantity("512Mi") * 2)
