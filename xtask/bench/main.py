"""Measures podloom beside its peers. Takes the names of parts; with none, runs them all."""

import sys
import tempfile
from pathlib import Path

import cluster
import controller
import files
import languages
import scale
import soak
import webhook

PARTS = {
    "webhook": webhook.against_opa,
    "expressions": webhook.with_expressions,
    "policies": webhook.with_many_policies,
    "start": webhook.start_up,
    "files": files.against_kustomize,
    "languages": languages.compare_languages,
    "plan": scale.plan,
    "admission": cluster.against_admission_policy,
    "inherited": cluster.inherited_pods,
    "operator": cluster.at_rest,
    "controller": controller.many_policies,
    "pods": scale.watched_pods,
    "swaps": soak.swaps,
    "soak": soak.soak,
}
# These run only when they are named.
EXTRAS = {"other": webhook.against_other_build}


def main(names: list[str]) -> None:
    known = PARTS | EXTRAS
    if unknown := set(names) - set(known):
        sys.exit(f"unknown part {', '.join(unknown)}; the parts are {', '.join(known)}")
    for name in names or PARTS:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            known[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
