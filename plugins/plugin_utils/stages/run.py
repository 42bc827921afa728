"""A run so far: its nodes with what the stages have learned about them, and which of them go on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ..providers import NETWORK_STAGES
from .found_nodes import consent_of, found_nodes
from .records import LOOK, RUN, Description, Node, Record, load_description, load_records

# What a later role of the same play may rely on. All else that was learned can have changed since.
LASTING = ("vendor", "vendor_is_assumed", "model")


class Run:
    """`alive` are the hosts that Ansible itself has not failed, as it does for an error in a template."""

    def __init__(self, description: Description, records: Sequence[Record], alive: Sequence[str]) -> None:
        self.description, self.alive = description, alive
        self._gone = {name for record in records for name in record.details.get("scaled_down", ())}
        records = [record for record in records if record.node not in self._gone]
        self.history = [record for record in records if record.attempt >= description.first_attempt]
        self.records = [record for record in records if record.attempt == description.attempt]
        self.failures = [record for record in self.records if not record.ok]

    @classmethod
    def load(cls, alive: Sequence[str]) -> Run:
        return cls(load_description(), load_records(), alive)

    def latest(self, key: str, default: Any = None) -> Any:
        return next((record.details[key] for record in reversed(self.history) if key in record.details), default)

    def is_given(self, *variables: str) -> bool:
        return any(name in self.description.given for name in variables)

    @cached_property
    def nodes(self) -> list[Node]:
        """All of the inventory. A play without any is about those that the cluster shows."""
        described = self.description.nodes or found_nodes(
            self.description, self.latest("found_nodes", ()), self.latest("machine_sets", ())
        )
        nodes = {node["name"]: dict(node) for node in described if node["name"] not in self._gone}
        for record in self.history:
            if record.node in nodes:
                is_current = record.attempt == self.description.attempt
                learned = record.details.get("learned", {})
                nodes[record.node] |= {key: learned[key] for key in learned if is_current or key in LASTING}
        return list(nodes.values())

    @property
    def play_nodes(self) -> list[Node]:
        known = {record.node for record in self.history if record.attempt < self.description.attempt}
        hosts = ("", *self.description.play_hosts)
        return [node for node in self._covered if node["host"] in hosts or node["name"] in known]

    @property
    def _covered(self) -> list[Node]:
        return [node for node in self.nodes if not node.get("is_left_out")]

    @cached_property
    def batch(self) -> list[Node]:
        return [node for node in self._covered if node["host"] in ("", *self.description.batch)]

    @cached_property
    def out_for_repair(self) -> set[str]:
        return set(self.latest("out_for_repair", ()))

    @property
    def left_out(self) -> list[str]:
        hosts = ("", *self.description.play_hosts)
        return [node["name"] for node in self.nodes if node.get("is_left_out") or node["host"] not in hosts]

    @property
    def consent(self) -> dict[str, Any]:
        return consent_of(self.description, self.nodes) if self.description.unnamed_node else self.description.consent

    def lost_hosts(self, node: Node) -> list[str]:
        """Its own host, and those that have calls left to make for it, if Ansible has failed them."""
        callers = [
            own["caller"]
            for stage, own in node["served"].items()
            if own["caller"] not in self.alive and not self._is_done(stage, node)
        ]
        return [host for host in (node["host"], *callers) if host and host not in self.alive]

    def _is_done(self, stage: str, node: Node) -> bool:
        was_called = any((r.stage, r.node, r.phase) == (stage, node["name"], RUN) for r in self.records)
        return stage in NETWORK_STAGES and (
            was_called or (self.description.sequence == "site" and self.foresees_no_change(stage))
        )

    def failures_of(self, node: Node) -> list[Record]:
        return [record for record in self.failures if record.node in (None, node["name"])]

    @property
    def has_ended(self) -> bool:
        """As on the wrong cluster, where not even a plan goes on."""
        return any(record.details.get("ends_run") for record in self.failures)

    def foresees_no_change(self, stage: str, phase: str = LOOK) -> bool:
        looks = [record for record in self.records if (record.stage, record.phase) == (stage, phase)]
        return bool(looks) and not any(record.changes or record.details.get("changed") for record in looks)
