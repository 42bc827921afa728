from __future__ import annotations

DOCUMENTATION = r"""
name: node_records
short_description: The DNS records that nodes need
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Returns an A or AAAA record and a PTR for each node, as M(gpufleet.openshift.zone_records) takes them.
positional: state, reverse
options:
  _input:
    description: The nodes, from the lookup C(gpufleet.openshift.node_specs).
    type: list
    elements: dict
    required: true
  state:
    description: The state of every record.
    type: str
    default: present
  reverse:
    description: Whether PTRs are included.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: The nodes have their records
  gpufleet.openshift.zone_records:
    config: /etc/named.conf
    records: "{{ query('gpufleet.openshift.node_specs') | gpufleet.openshift.node_records }}"
"""

RETURN = r"""
_value:
  description: The C(name), C(type), C(value) and C(state) of each record.
  type: list
  elements: dict
"""

from collections.abc import Iterable, Mapping
from typing import Any, Callable

from ..module_utils.network.dns.names import reverse_name
from ..module_utils.network.dns.plan import address_type


def node_records(
    nodes: Iterable[Mapping[str, Any]], state: str = "present", reverse: bool = True
) -> list[dict[str, str]]:
    records = []
    for node in nodes:
        records.append({"name": node["fqdn"], "type": address_type(node["ip"]), "value": node["ip"], "state": state})
        if reverse:
            records.append({"name": reverse_name(node["ip"]), "type": "PTR", "value": node["fqdn"], "state": state})
    return records


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"node_records": node_records}
