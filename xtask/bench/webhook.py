"""The webhook on its own, beside OPA."""

import json
import os
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import workload
from harness import (
    HERE,
    PODLOOM,
    Command,
    Server,
    certificate,
    compare,
    free_port,
    load,
    podloom,
    report,
    require,
    serving,
    tool,
)

# Many short turns, so that the machine's drift falls on both alike.
ROUNDS = 7
SECONDS = 2
# To tell apart two servers that differ by a tenth. Each turn starts new ones.
CLOSE_ROUNDS = 36
# As in load.lua.
MARK = 7777777

# A server, a path, and a file of reviews.
Target = tuple[Server, str, Path]


def prepare(folder: Path) -> list[workload.Json]:
    """Writes the certificate, policy.json and reviews.txt, and returns the reviews."""
    certificate(folder)
    (folder / "policy.json").write_text(json.dumps(workload.policy(workload.THREE, target="Pods")))
    reviews = [workload.review(number) for number in range(500)]
    (folder / "reviews.txt").write_text("\n".join(map(workload.as_sent, reviews)))
    return reviews


def right_answers(server: Server, path: str, reviews: list[workload.Json]) -> list[str]:
    answers = [server.fetch(path, workload.as_sent(review))[1] for review in reviews]
    require(all(map(workload.is_right, reviews, answers)), f"{path} makes the three edits")
    return answers


def write_varied(folder: Path) -> tuple[Path, Path]:
    """Files of reviews that load.lua makes all differ, and of one workload's replicas."""
    differing, replicas = folder / "differing.txt", folder / "replicas.txt"
    differing.write_text(
        "\n".join(workload.as_sent(workload.review(MARK * 10 + n)) for n in range(3))
    )
    replicas.write_text(workload.as_sent(workload.review(1, replica=MARK)))
    return differing, replicas


def in_turns(
    targets: list[Target], connections: int = 16, rounds: int = ROUNDS
) -> list[dict[str, float]]:
    """For each target, the median of each figure."""

    def run(server: Server, path: str, reviews: Path) -> dict[str, float]:
        before = server.processor_seconds()
        done = load(f"https://127.0.0.1:{server.port}{path}", reviews, connections, SECONDS)
        require(done.errors == 0, "no request fails")
        return {**vars(done), "per_core": done.requests / (server.processor_seconds() - before)}

    turns = [[run(*target) for target in targets] for _ in range(rounds)]
    return [
        {figure: statistics.median(one[figure] for one in runs) for figure in runs[0]}
        for runs in zip(*turns, strict=True)
    ]


def against_opa(folder: Path) -> None:
    reviews, port = prepare(folder), free_port()
    differing, replicas = write_varied(folder)
    flags = f"run --server --addr 127.0.0.1:{port} --skip-version-check --log-level error"
    tls = "--tls-cert-file tls.crt --tls-private-key-file tls.key"
    command: Command = [tool("opa", "opa"), *flags.split(), *tls.split(), HERE / "peer.rego"]
    with podloom(folder):
        pass  # This fills the cache, so that no server's peak memory is the compiler's.
    with (
        podloom(folder) as ours,
        podloom(folder, "--reuse-memory=0") as fresh,
        serving(command, port, "/health", folder) as opa,
    ):
        servers = [(ours, "/mutate"), (fresh, "/mutate"), (opa, "/")]
        for server, path in servers:
            right_answers(server, path, reviews)
            right_answers(server, path, reviews[:1] * 4)
        report("all make the same edits", f"reviews of {len(workload.as_sent(reviews[0])):,} bytes")
        targets = [(server, path, differing) for server, path in servers]
        *alone, opa_alone = in_turns(targets, connections=1)
        *busy, opa_busy, alike, opa_alike = in_turns(
            [*targets, (ours, "/mutate", replicas), (opa, "/", replicas)]
        )
        for at, (server, _) in enumerate(servers[:2]):
            report(["with results reused", "with every call run"][at], "reviews that all differ")
            for what, figure in [("for each processor second", "per_core"), ("/s", "per_second")]:
                compare(f"  reviews {what}", busy[at][figure], opa_busy[figure], "")
            compare("  p99, 16 connections", busy[at]["p99_ms"], opa_busy["p99_ms"], "ms")
            compare("  median, 1 connection", alone[at]["median_ms"], opa_alone["median_ms"], "ms")
            compare("  peak memory", server.mebibytes("VmHWM"), opa.mebibytes("VmHWM"), "MiB")
        compare("replicas for each processor second", alike["per_core"], opa_alike["per_core"], "")


def beside(folder: Path, name: str, policies: list[workload.Json]) -> Path:
    """A folder for a second server."""
    other = folder / name
    other.mkdir()
    certificate(other)
    (other / "policy.json").write_text(workload.as_list(policies))
    return other


def with_many_policies(folder: Path) -> None:
    reviews = prepare(folder)
    differing, _ = write_varied(folder)
    matches: list[workload.Json] = []
    for n in range(333):
        matches.append({"namespaces": [f"team-{n}", f"team-{n}-*"]})
        matches.append({"namespaces": ["default"], "selector": {"matchLabels": {"app": f"a{n}"}}})
        matches.append({"names": [f"other-{n}"]})
    policies = [
        workload.policy(workload.THREE, f"p{n}", target="Pods", match=match)
        for n, match in enumerate([*matches, {"selector": {"matchLabels": {"tier": "web"}}}])
    ]
    with podloom(beside(folder, "many", policies)) as many, podloom(folder) as one:
        right_answers(many, "/mutate", reviews)
        runs = in_turns([(server, "/mutate", differing) for server in (many, one)])
        with_many, with_one = (1e6 / run["per_core"] for run in runs)
        compare("processor time, 1,000 policies against 1", with_many, with_one, "µs")


def with_expressions(folder: Path) -> None:
    reviews, (differing, _) = prepare(folder), write_varied(folder)
    plain = workload.policy(workload.THREE, target="Pods")
    computing = workload.policy(workload.COMPUTING, target="Pods", lookups=workload.LOOKUPS)
    elsewhere = workload.policy(
        workload.COMPUTING,
        "elsewhere",
        target="Pods",
        lookups=workload.LOOKUPS,
        match={"namespaces": ["elsewhere"]},
    )
    others = {
        "with expressions": beside(folder, "expressions", [computing]),
        "with none, beside a policy that has them": beside(folder, "both", [plain, elsewhere]),
    }
    for other in others.values():
        (other / "pools.json").write_text(json.dumps(workload.POOLS))

    def one_turn(turn: int) -> list[dict[str, float]]:
        with ExitStack() as stack:
            servers = [podloom(other, "--context=pools.json") for other in others.values()]
            running = [stack.enter_context(server) for server in [podloom(folder), *servers]]
            for server in running:
                right_answers(server, "/mutate", reviews[:20] if turn else reviews)
            # Each goes first as often as the others.
            order = [(turn + step) % len(running) for step in range(len(running))]
            runs = in_turns([(running[at], "/mutate", differing) for at in order], rounds=1)
            return [runs[order.index(at)] for at in range(len(running))]

    turns = [one_turn(turn) for turn in range(CLOSE_ROUNDS)]
    for at, name in enumerate(others, start=1):
        report(name, "against a server that has no expression")
        for what, figure in [("/s", "per_second"), ("for each processor second", "per_core")]:
            ratios = [runs[at][figure] / runs[0][figure] for runs in turns]
            low, median, high = statistics.quantiles(ratios)
            report(f"  reviews {what}", f"ratio {median:.3f}; middle half {low:.3f} to {high:.3f}")


def against_other_build(folder: Path) -> None:
    """Shows what a change has cost. OTHER_BUILD is a release build from before it."""
    require("OTHER_BUILD" in os.environ, "OTHER_BUILD names the binary to compare with")
    binaries = [PODLOOM, Path(os.environ["OTHER_BUILD"]).resolve()]
    reviews, (differing, replicas) = prepare(folder), write_varied(folder)

    def ratio(turn: int, sent: Path, *flags: str) -> float:
        per_core = {}
        # Each goes first as often as the other.
        for binary in binaries[:: 1 if turn % 2 else -1]:
            with podloom(folder, "--cache-dir=cache", *flags, binary=binary) as server:
                right_answers(server, "/mutate", reviews[:20])
                per_core[binary] = in_turns([(server, "/mutate", sent)], rounds=1)[0]["per_core"]
        return per_core[binaries[0]] / per_core[binaries[1]]

    for what, sent, flags in [
        ("reviews that all differ", differing, []),
        ("the same, with every call run", differing, ["--reuse-memory=0"]),
        ("one workload's replicas", replicas, []),
    ]:
        ratios = [ratio(turn, sent, *flags) for turn in range(2 * ROUNDS)]
        low, median, high = statistics.quantiles(ratios)
        report(what, f"ratio {median:.3f}; middle half {low:.3f} to {high:.3f}")


def start_up(folder: Path) -> None:
    certificate(folder)
    gate = {"taint": "gate:NoSchedule", "prerequisites": {"conditions": ["Ready"]}}
    spec = {"mutators": [{"plugin": "node-gate", "config": gate}]}
    nodes = workload.resource("podloom.dev/v1alpha1", "NodePolicy", "bench", spec=spec)
    (folder / "policy.json").write_text(workload.as_list([workload.policy(workload.ELEVEN), nodes]))
    times = []
    for _ in range(6):
        started = time.perf_counter()
        with podloom(folder, "--cache-dir=cache"):
            times.append(time.perf_counter() - started)
    report(
        "start to ready, 12 different plugins",
        f"{statistics.median(times[1:]):.3f} s; cold {times[0]:.2f} s",
    )
