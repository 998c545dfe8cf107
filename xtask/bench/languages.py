"""The sample plugin in each language: its size, and the time to build, load and call it."""

import gzip
import json
import os
import re
import subprocess
import time
from pathlib import Path

import workload
from files import timed
from harness import PODLOOM, Command, report, require, tool

CALLS = 500
SOURCES = {
    "rust": "src/lib.rs",
    "go": "plugin.go",
    "typescript": "plugin.ts",
    "python": "plugin.py",
}


def run(command: Command, folder: Path) -> tuple[float, str]:
    """The seconds that it took, and its stderr."""
    tools = ":".join(str(tool(group, "")) for group in ("python", "typescript", "go"))
    env = os.environ | {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "PODLOOM_CACHE_DIR": str(folder / "cache"),
        # So that the first build compiles Go's library, with its telemetry off.
        "GOCACHE": str(folder / ".go-cache"),
        "XDG_CONFIG_HOME": str(tool("go", "../config")),
    }
    env.pop("CARGO_TARGET_DIR", None)
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    require(done.returncode == 0, done.stdout + done.stderr)
    return time.perf_counter() - started, done.stderr


def measure(project: Path, what: str, *flags: str) -> None:
    plugin, options = f"./{project.name}.wasm", [*flags, f"--cache-dir=cache of {what}"]
    inspect: Command = [PODLOOM, "plugin", "inspect", plugin, *options]
    first, peak = timed(inspect, project, runs=1)
    cached, _ = timed(inspect, project)
    test: Command = [PODLOOM, "plugin", "test", "many.json", "--plugin", plugin, *options]
    _, remarks = run(test, project)
    call, memory = re.findall(r"took ([\d.]+) ms.*used at most ([\d.]+) MiB", remarks)[0]
    report(f"{what}: first load", f"{first:.2f} s, peak {peak:.0f} MiB")
    report(f"{what}: load from the cache", f"{cached * 1000:.0f} ms")
    report(f"{what}: one call", f"{call} ms, {memory} MiB")


def compare_languages(folder: Path) -> None:
    case: workload.Json = {"config": {"label": "pool"}, "metadata": {"labels": {"team": "a"}}}
    case["expect"] = {"spec": {"nodeSelector": {"pool": "a"}}}
    for language, file in SOURCES.items():
        project = folder / f"{language}-pool"
        run([PODLOOM, "plugin", "new", project.name, "--lang", language], folder)
        if language == "typescript":
            (project / "node_modules").symlink_to(tool("typescript", "../node_modules"))
        source = project / file
        builds = []
        for number in range(2):
            source.write_text(source.read_text().replace("the team's", f"the team's {number}"))
            builds.append(run([PODLOOM, "plugin", "build"], project)[0])
        (project / "many.json").write_text(json.dumps([case] * CALLS))
        component = (project / f"{project.name}.wasm").read_bytes()
        size, packed = len(component) / 1e6, len(gzip.compress(component)) / 1e6
        report(f"{language}: size", f"{size:.2f} MB, or {packed:.2f} MB compressed")
        report(f"{language}: build", f"{builds[1]:.1f} s after an edit; {builds[0]:.1f} s at first")
        measure(project, language)
    measure(folder / "go-pool", "go, compiled quickly", "--quick-compile-above=2Mi")
    measure(folder / "python-pool", "python, optimized", "--quick-compile-above=64Mi")
