from __future__ import annotations

DOCUMENTATION = r"""
name: tenancy_lines
short_description: A tenancy audit as lines of text
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Lists the first 20 exposed containers of tenants, and counts the others.
options:
  _input:
    description: The result of M(gpufleet.openshift.gpu_tenancy_info).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: The audit is shown
  ansible.builtin.debug:
    msg: "{{ audit | gpufleet.openshift.tenancy_lines }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any, Callable

SHOWN = 20


def tenancy_lines(audit: Mapping[str, Any]) -> list[str]:
    if not audit["nvidia_nodes"]:
        lines = ["No node has an NVIDIA card, so no variable can hand out a GPU."]
    elif audit["guarded"]:
        lines = [f"Guarded. Routes that stay open: {', '.join(route['id'] for route in audit['open_routes'])}."]
    else:
        lines = ["NOT GUARDED. gpu_tenancy_mode=protect closes the leak.", *audit["problems"]]
    tenants = [entry for entry in audit["exposed"] if not entry["platform"]]
    lines += [f"{e['pod']}, container {e['container']} on {e['node']}: {e['reason']}." for e in tenants[:SHOWN]]
    if others := len(audit["exposed"]) - len(tenants[:SHOWN]):
        lines.append(
            f"{others} more exposed containers, {len(audit['exposed']) - len(tenants)} of them the platform's."
        )
    return lines + [f"Namespace {space['name']}: {note}." for space in audit["namespaces"] for note in space["notes"]]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"tenancy_lines": tenancy_lines}
