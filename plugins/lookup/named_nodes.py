from __future__ import annotations

DOCUMENTATION = r"""
name: named_nodes
short_description: The hosts of gpu_nodes that a person has named one by one
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Takes inventory names and Node names, in any case. Groups and patterns are refused, so nothing is chosen by chance.
options:
  _terms:
    description: Each is a list of names, or a text with commas or spaces between them.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: The named hosts are shown
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift.named_nodes', 'GPU-1.ocp4.example.com, gpu-2.ocp4.example.com').hosts }}"
"""

RETURN = r"""
_list:
  description: For each term the C(hosts), or none and the C(problem).
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils.errors import GpuFleetError
from ..plugin_utils.inventory import named_hosts


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **_options: Any) -> list[dict[str, Any]]:
        hosts = variables["groups"].get("gpu_nodes", ())
        node_names = {host: variables["hostvars"][host].get("gpu_node_name") for host in hosts}
        answers: list[dict[str, Any]] = []
        for term in terms:
            try:
                answers.append({"hosts": named_hosts(term, node_names), "problem": ""})
            except GpuFleetError as error:
                answers.append({"hosts": [], "problem": str(error)})
        return answers
