from __future__ import annotations

DOCUMENTATION = r"""
name: node_failure
short_description: Why a batch module failed one node
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - A failed C(run_once) task fails every host, so batch modules return a result for each node instead. This gives a
    per-host task the reason to fail with, or an empty text if the node did well or was not in the batch.
  - While no node has failed, that task can be C(run_once), which saves a process for each host.
positional: name
options:
  _input:
    description: The registered result of the module, which may have been skipped.
    type: dict
    required: true
  name:
    description: The name of the Node. Any node unless given.
    type: str
"""

EXAMPLES = r"""
- name: The node has joined
  ansible.builtin.fail:
    msg: "{{ join | gpufleet.openshift.node_failure(inventory_hostname) }}"
  when: join | gpufleet.openshift.node_failure(inventory_hostname) is truthy
  run_once: "{{ join | gpufleet.openshift.node_failure is falsy }}"
"""

RETURN = r"""
_value:
  description: The reason.
  type: str
"""

from collections.abc import Mapping
from typing import Any, Callable


def node_failure(result: Mapping[str, Any], name: str | None = None) -> str:
    failed = (node for node in result.get("nodes", ()) if not node["ok"] and name in (None, node["name"]))
    return next((node["reason"] for node in failed), "")


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"node_failure": node_failure}
