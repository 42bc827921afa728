from __future__ import annotations

DOCUMENTATION = r"""
name: inventory_problems
short_description: Everything that is wrong with the inventory's GPU nodes
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Checks each host's C(gpu_node_*) variables, and that no two hosts share an address, a MAC, a name or a card.
options:
  _terms:
    description: Inventory hosts.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: The inventory is valid
  ansible.builtin.assert:
    that: query('gpufleet.openshift.inventory_problems', *groups.gpu_nodes) == []
"""

RETURN = r"""
_list:
  description: One sentence for each problem.
  type: list
  elements: str
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.inventory import InventoryError, conflicts, misspellings, read_node


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[str]:
        nodes, problems = [], []
        for host in terms:
            own = variables["hostvars"][host]
            problems += misspellings(host, own)
            try:
                nodes.append(read_node(host, own, variables["groups"]["all"]))
            except InventoryError as error:
                problems += error.problems
        return problems + conflicts(nodes)
