from __future__ import annotations

DOCUMENTATION = r"""
name: _with_settings
short_description: Nodes with their settings as keys of their own
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Private to the collection's roles.
options:
  _input:
    description: The nodes, each with C(settings).
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: Show the nodes as a module takes them
  ansible.builtin.debug:
    msg: "{{ [{'name': 'gpu-1', 'settings': {'mode': 'mig'} }] | gpufleet.openshift._with_settings }}"
"""

RETURN = r"""
_value:
  description: The nodes.
  type: list
  elements: dict
"""

from collections.abc import Iterable, Mapping
from typing import Any, Callable


def with_settings(nodes: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{**node["settings"], **{key: node[key] for key in node if key != "settings"}} for node in nodes]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_with_settings": with_settings}
