from __future__ import annotations

DOCUMENTATION = r"""
name: table
short_description: Lay out rows as aligned lines of text
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Returns a heading line and one line for each row. A missing or empty value shows as C(-).
positional: columns
options:
  _input:
    description: The rows.
    type: list
    elements: dict
    required: true
  columns:
    description: The keys to show, in order.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: The cards are listed
  ansible.builtin.debug:
    msg: "{{ ansible_facts.gpus | gpufleet.openshift.table(['address', 'model', 'driver']) }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable


def _cell(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return " ".join(text.split()) or "-"


def table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> list[str]:
    lines = [[column.upper().replace("_", " ") for column in columns]]
    lines += [[_cell(row.get(column)) for column in columns] for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*lines)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"table": table}
