"""Consent to a disruption: for the whole cluster, or for named nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS, boolean

from .errors import GpuFleetError
from .wording import listing

CONSENT_OPTION = {"type": "raw", "default": False}
LEFT_OUT_OPTION = {"type": "list", "elements": "str", "default": []}


@dataclass(frozen=True)
class Consent:
    everywhere: bool = False
    nodes: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, typed: Any, option: str) -> Consent:
        """From true, false or a list of Node names. An empty value is no consent."""
        if isinstance(typed, (list, tuple)):
            return cls(nodes=frozenset(str(name).strip().lower() for name in typed))
        try:
            return cls(everywhere=boolean(str(typed or "").strip() or False))
        except TypeError:
            raise GpuFleetError(f"{option} is true, false or a list of Node names, not {typed!r:.100}.") from None

    @classmethod
    def parse_with_names(cls, typed: Any, option: str) -> Consent:
        """Also from names in one text, as a survey or `-e` gives them."""
        if isinstance(typed, str) and typed.strip().lower() not in ("", *BOOLEANS):
            typed = re.findall(r"[^\s,\[\]'\"]+", typed)
        return cls.parse(typed, option)

    def covers(self, node: str) -> bool:
        return self.everywhere or node in self.nodes

    def lacking(self, nodes: Iterable[str]) -> list[str]:
        return sorted({node for node in nodes if not self.covers(node)})


def left_out_refusal(affected: Iterable[str], left_out: Iterable[str], change: str) -> str:
    """Refuses a change to nodes that a narrowed run leaves out, even with consent. Else empty."""
    outsiders = listing(sorted(set(affected) & set(left_out)))
    advice = "Run it for all nodes: without --limit, a survey's node or stack_node_selector."
    return outsiders and f"{change} That reaches {outsiders}, which this run leaves out. {advice}"


def refuse_if_left_out(affected: Iterable[str], left_out: Iterable[str], change: str) -> None:
    if refusal := left_out_refusal(affected, left_out, change):
        raise GpuFleetError(refusal)
