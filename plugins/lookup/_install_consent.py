from __future__ import annotations

DOCUMENTATION = r"""
name: _install_consent
short_description: Whether bare_metal_install names this host
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Private to the role bare_metal.
options:
  _terms:
    description: The entries of M(gpufleet.openshift.__node_presence_info) for the play's servers.
    type: list
    elements: dict
  inventory:
    description: The result of the action C(gpufleet.openshift._settings).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show whether this server may be installed
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift._install_consent', *presence.nodes, inventory=settings).given }}"
"""

RETURN = r"""
_list:
  description: Whether consent is C(given), the C(advice) on how to give it, and the C(problem) with the variable.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.install_consent import install_consent


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        inventory = self.get_option("inventory")
        node_names = {node["host"]: node["name"] for node in (*inventory["nodes"], *inventory["other_nodes"])}
        typed = self._templar.template(variables.get("bare_metal_install"))
        waiting = [entry["name"] for entry in terms if not (entry["registered"] or entry["asking"] or entry["owned"])]
        has_old_variable = "bare_metal_reinstall" in variables
        return [install_consent(variables["inventory_hostname"], typed, node_names, waiting, has_old_variable)]
