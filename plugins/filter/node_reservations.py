from __future__ import annotations

DOCUMENTATION = r"""
name: node_reservations
short_description: The DHCP reservations that nodes need
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Returns one entry for each node, as M(gpufleet.openshift.dhcp_hosts) takes it. Its host name is the Node's name.
positional: state
options:
  _input:
    description: The nodes, from the lookup C(gpufleet.openshift.node_specs).
    type: list
    elements: dict
    required: true
  state:
    description: The state of every entry.
    type: str
    default: present
"""

EXAMPLES = r"""
- name: The nodes have their reservations
  gpufleet.openshift.dhcp_hosts:
    path: /etc/dhcp/dhcpd.conf
    hosts: "{{ query('gpufleet.openshift.node_specs') | gpufleet.openshift.node_reservations }}"
"""

RETURN = r"""
_value:
  description: The C(name), C(mac), C(ip), C(host_name) and C(state) of each entry.
  type: list
  elements: dict
"""

from collections.abc import Iterable, Mapping
from typing import Any, Callable


def node_reservations(nodes: Iterable[Mapping[str, Any]], state: str = "present") -> list[dict[str, str]]:
    return [
        {"name": node["fqdn"], "mac": node["mac"], "ip": node["ip"], "host_name": node["name"], "state": state}
        for node in nodes
    ]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"node_reservations": node_reservations}
