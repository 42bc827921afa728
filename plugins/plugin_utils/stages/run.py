"""A run so far: its nodes with what the stages have learned about them, and which of them go on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .records import LOOK, Description, Node, Record, load_description, load_records


class Run:
    """`alive` are the hosts that Ansible itself has not failed, as it does for an error in a template."""

    def __init__(self, description: Description, records: Sequence[Record], alive: Sequence[str]) -> None:
        self.description, self.alive = description, alive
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
        nodes = {node["name"]: dict(node) for node in self.description.nodes or self.latest("found_nodes", ())}
        for record in self.history:
            if record.node in nodes:
                nodes[record.node] |= record.details.get("learned", {})
        return list(nodes.values())

    @property
    def play_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node["host"] in ("", *self.description.play_hosts)]

    @cached_property
    def batch(self) -> list[Node]:
        return [node for node in self.nodes if node["host"] in ("", *self.description.batch)]

    @property
    def left_out(self) -> list[str]:
        return [node["name"] for node in self.description.nodes if node["host"] not in self.description.play_hosts]

    def lost_hosts(self, node: Node) -> list[str]:
        """Its own host, and those that make its calls, if Ansible has failed them."""
        hosts = (node["host"], *(served["caller"] for served in node["served"].values()))
        return [host for host in hosts if host and host not in self.alive]

    def failures_of(self, node: Node) -> list[Record]:
        return [record for record in self.failures if record.node in (None, node["name"])]

    @property
    def has_ended(self) -> bool:
        """As on the wrong cluster, where not even a plan goes on."""
        return any(record.details.get("ends_run") for record in self.failures)

    def foresees_no_change(self, stage: str) -> bool:
        looks = [record for record in self.records if (record.stage, record.phase) == (stage, LOOK)]
        return bool(looks) and not any(record.changes or record.details.get("changed") for record in looks)
