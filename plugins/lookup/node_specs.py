from __future__ import annotations

DOCUMENTATION = r"""
name: node_specs
short_description: GPU nodes as the inventory describes them
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads the C(gpu_node_*) variables of inventory hosts, checks them and returns them in one spelling.
  - The variables must be the host's, its groups' or extra variables. Those of a play are not seen.
  - Where they name neither a vendor nor a known model, the vendor is the one that the Node's labels have shown.
    Until they have, C(vendor) is V(nvidia) and C(vendor_is_assumed) is true.
options:
  _terms:
    description: Inventory hosts. Without any, the hosts of the play that have not failed.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: The node's MAC is shown, also where it is derived from the name
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).mac }}"
"""

RETURN = r"""
_list:
  description:
    - For each host C(host) (its inventory name), C(fqdn), C(name) (the Node's), C(ip), C(mac), C(provider),
      C(hypervisor), C(gpus), C(gpu_count), C(vendor), C(model), C(intent), C(extra_addresses) and
      C(addresses) (what its certificate may name).
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils.inventory import InventoryError, read_node


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[dict[str, Any]]:
        everyone = variables["groups"]["all"]
        try:
            return [
                read_node(host, variables["hostvars"][host], everyone).as_data()
                for host in terms or variables["ansible_play_hosts"]
            ]
        except InventoryError as error:
            raise AnsibleLookupError(str(error)) from None
