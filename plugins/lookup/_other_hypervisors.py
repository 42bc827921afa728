from __future__ import annotations

DOCUMENTATION = r"""
name: _other_hypervisors
short_description: The libvirt hypervisors on which some nodes' VMs should not be
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Private to the role passthrough_vm.
  - A hypervisor is one of a libvirt node, a host of the group C(hypervisors), or one with settings of a hypervisor.
options:
  _terms:
    description: The nodes to search for, as the action C(gpufleet.openshift._settings) describes them.
    type: list
    elements: dict
  inventory:
    description: That action's result.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show where the play's nodes should not be
  ansible.builtin.debug:
    msg: "{{ query('gpufleet.openshift._other_hypervisors', *settings.nodes, inventory=settings) }}"
"""

RETURN = r"""
_list:
  description: For each hypervisor its C(name), its C(uri), and the C(strangers), whose VMs belong elsewhere.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

URI = "passthrough_vm_uri"
PREFIXES = ("passthrough_vm_", "passthrough_host_")


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        inventory, hostvars = self.get_option("inventory"), variables["hostvars"]
        nodes = [*inventory["nodes"], *inventory["other_nodes"]]
        a_node_on = {node["hypervisor"]: node["host"] for node in nodes if node["provider"] == "libvirt"}
        # The task's value is the play's only if it is not this host's own.
        is_shared = URI not in hostvars[variables["inventory_hostname"]]
        shared = self._templar.template(variables.get(URI)) if is_shared else None
        groups, common = variables["groups"], set(hostvars[variables["inventory_hostname"]])
        configured = [
            host
            for host in sorted({*groups["all"]} - {*groups.get("gpu_nodes", ())})
            if any(name.startswith(PREFIXES) and name not in common for name in hostvars[host])
        ]
        found = []
        for name in dict.fromkeys([*a_node_on, *groups.get("hypervisors", ()), *configured]):
            strangers = [node for node in terms if (node["provider"], node["hypervisor"]) != ("libvirt", name)]
            if strangers:
                uri = hostvars[name].get(URI) or hostvars[a_node_on.get(name, name)].get(URI) or shared or ""
                found.append({"name": name, "uri": uri, "strangers": [node["fqdn"] for node in strangers]})
        return found
