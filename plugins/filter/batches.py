from __future__ import annotations

DOCUMENTATION = r"""
name: batches
short_description: Group hosts that can share one module call
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Maps each host to the hosts whose settings equal its own, in their order. The first of them makes the call.
positional: settings
options:
  _input:
    description: The hosts.
    type: list
    elements: str
    required: true
  settings:
    description: Each host's settings, in the same order.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: The hosts are grouped by their DNS server
  ansible.builtin.set_fact:
    by_server: "{{ groups.all | gpufleet.openshift.batches(groups.all | map('extract', hostvars, 'dns')) }}"
"""

RETURN = r"""
_value:
  description: Each host's batch.
  type: dict
"""

from collections.abc import Iterable
from typing import Any, Callable


def batches(hosts: Iterable[str], settings: Iterable[Any]) -> dict[str, list[str]]:
    pairs = list(zip(hosts, settings))
    return {host: [other for other, theirs in pairs if theirs == own] for host, own in pairs}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"batches": batches}
