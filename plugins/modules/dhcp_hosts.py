#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: dhcp_hosts
short_description: Add, change and remove reservations in hand-kept DHCP files
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Writes each reservation where its peers are and as they are written, and leaves every other byte alone.
  - Follows includes, and refuses a name, MAC or address that is taken, or an address outside every subnet.
  - Refuses an address in a dynamic range from which the server may lease it to another client, and says which
    addresses are free and how to shrink the range.
  - Checks the result with the server's own checker. Given O(service) it also restarts the server and, if that
    does not stay up, undoes the edit.
  - DHCPv6 is not supported.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.netconfig
  - gpufleet.openshift.netconfig.files
  - gpufleet.openshift.netconfig.hosts
  - gpufleet.openshift.netconfig.service
options:
  path:
    description:
      - The server's main configuration file. Given only a file of hosts, the module sees only those. A file
        with no subnet and no host is refused.
    type: path
    required: true
  format:
    description: The server that reads it.
    type: str
    choices: [isc, kea, dnsmasq]
    default: isc
  ask_dns:
    description:
      - Asks the DNS servers that the subnet hands out, and refuses an address whose PTR names another host. No address
        with a PTR is suggested.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reserve the node's address in dhcpd
  gpufleet.openshift.dhcp_hosts:
    path: /etc/dhcp/dhcpd.conf
    format: isc
    service: dhcpd
    hosts:
      - {name: gpu-1.ocp4.example.com, mac: "52:54:00:ab:cd:31", ip: 192.0.2.31}

- name: Remove the old node's reservation from Kea's file
  gpufleet.openshift.dhcp_hosts:
    path: /etc/kea/kea-dhcp4.conf
    format: kea
    hosts:
      - {name: gpu-0.ocp4.example.com, state: absent}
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
files:
  description: The files that changed.
  type: list
  elements: str
  returned: success
backups:
  description: The copies of their old content.
  type: list
  elements: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import run
from ..module_utils.network.dhcp.request import HOSTS_ARGUMENT
from ..module_utils.network.dhcp.update import FORMATS, update_hosts
from ..module_utils.network.options import FILE_ARGUMENTS, Options
from ..module_utils.network.service import SERVICE_ARGUMENTS


def main() -> None:
    arguments = {
        "path": {"type": "path", "required": True},
        "format": {"type": "str", "choices": list(FORMATS), "default": "isc"},
        "ask_dns": {"type": "bool", "default": False},
        "hosts": HOSTS_ARGUMENT,
    }
    module = AnsibleModule({**arguments, **FILE_ARGUMENTS, **SERVICE_ARGUMENTS}, supports_check_mode=True)
    run(module, lambda: update_hosts(module.params, Options.of(module)))


if __name__ == "__main__":
    main()
