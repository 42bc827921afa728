#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: libvirt_dhcp_hosts
short_description: Add, change and remove DHCP reservations in a libvirt network
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Updates the running network and its saved definition with C(virsh net-update), which disturbs no guest.
  - Refuses a name, MAC or address that is taken, or an address outside the network.
  - libvirt can send only a short host name. Where O(hosts[].host_name) is the FQDN, the entry has no name, and the
    guest takes its name from its PTR.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.netconfig
  - gpufleet.openshift.netconfig.hosts
options:
  uri:
    description: The libvirt connection.
    type: str
    default: qemu:///system
  network:
    description: The network's name.
    type: str
    default: default
"""

EXAMPLES = r"""
- name: Reserve the node's address
  gpufleet.openshift.libvirt_dhcp_hosts:
    network: ocp4
    hosts:
      - {name: gpu-1.ocp4.example.com, mac: "52:54:00:ab:cd:31", ip: 192.0.2.31}
"""

RETURN = r"""
added:
  description: The names of the hosts that got an entry.
  type: list
  elements: str
  returned: success
replaced:
  description: Those whose entry was changed.
  type: list
  elements: str
  returned: success
removed:
  description: Those whose entry was removed. A host that moves to another subnet is both removed and added.
  type: list
  elements: str
  returned: success
refused:
  description: The C(name) of each host that was refused, and the C(reason).
  type: list
  elements: dict
  returned: success, or a conflict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import run
from ..module_utils.network.dhcp.libvirt import update_network
from ..module_utils.network.dhcp.request import HOSTS_ARGUMENT
from ..module_utils.network.options import CONFLICT_ARGUMENTS, Options


def main() -> None:
    arguments = {
        "uri": {"type": "str", "default": "qemu:///system"},
        "network": {"type": "str", "default": "default"},
        "hosts": HOSTS_ARGUMENT,
    }
    module = AnsibleModule({**arguments, **CONFLICT_ARGUMENTS}, supports_check_mode=True)
    run(module, lambda: update_network(module.params, Options.of(module)))


if __name__ == "__main__":
    main()
