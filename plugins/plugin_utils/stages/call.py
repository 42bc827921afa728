"""One step as the tasks of one host see it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Callable

from ..providers import Provider, providers_of
from .records import Node
from .run import Run
from .schedule import has_cluster_work, nodes_of, step_of

STEP_VARIABLE = "gpufleet_step"


class Call:
    def __init__(self, run: Run, variables: Mapping[str, Any], template: Callable[[Any], Any]) -> None:
        self.run, self.variables, self.template = run, variables, template
        self.item = dict(variables[STEP_VARIABLE])
        self.step = step_of(run, self.item)
        self.host = variables["inventory_hostname"]

    @classmethod
    def load(cls, variables: Mapping[str, Any], template: Callable[[Any], Any]) -> Call:
        return cls(Run.load(list(variables["ansible_play_batch"])), variables, template)

    @property
    def provider(self) -> Provider | None:
        return providers_of(self.step.stage).get(self.item["provider"])

    @cached_property
    def stage_nodes(self) -> list[Node]:
        """Those of the step, whoever makes their calls."""
        nodes = nodes_of(self.run, self.step, self.item["phase"])
        return [node for node in nodes if self.item["node"] in ("", node["name"])]

    @cached_property
    def nodes(self) -> list[Node]:
        if not self.provider:
            return self.stage_nodes
        own = {"provider": self.provider.name, "caller": self.host}
        return [node for node in self.stage_nodes if own.items() <= node["served"][self.step.stage].items()]

    @property
    def server(self) -> str:
        return str(self.nodes[0]["served"][self.step.stage]["server"]) if self.provider and self.nodes else ""

    @property
    def is_open(self) -> bool:
        has_work = bool(self.nodes) or has_cluster_work(self.run, self.step, self.item["phase"])
        return self.step.is_unconditional or (has_work and not self.run.has_ended)

    def described(self, node: Node) -> Node:
        settings = node["settings"].get(self.step.role or self.step.stage, {})
        return {key: (settings | node).get(key) for key in self.step.keys} or {**node, "settings": settings}
