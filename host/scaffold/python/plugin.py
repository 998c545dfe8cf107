"""Runs each team's pods on that team's node pool."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import pods, types

SCHEMA = {
    "type": "object",
    "required": ["label"],
    "additionalProperties": False,
    "properties": {"label": {"type": "string", "description": "The node label that names a pool."}},
}


class PodPlugin(exports.PodPlugin):
    def describe(self) -> types.Description:
        return types.Description(
            name="team-pool",
            version="0.1.0",
            summary="Runs each team's pods on that team's node pool",
            grants=["node-selector"],
            settings_schema=json.dumps(SCHEMA),
        )

    def validate(self, config: str) -> None:
        label = json.loads(config).get("label")
        if not isinstance(label, str) or not label:
            raise Err(types.InvalidSetting("label", "it must be a label key"))

    def mutate(self, pod: pods.Pod, config: str) -> types.Verdict:
        team = dict(pod.labels()).get("team")
        if team is None:
            return types.Verdict_Denied("the pod has no `team` label")
        label = json.loads(config)["label"]
        pod.set_node_selector(label, team, types.IfSet.KEEP, "the team's pool")
        return types.Verdict_Done()
