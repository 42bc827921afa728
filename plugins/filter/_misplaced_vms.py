from __future__ import annotations

DOCUMENTATION = r"""
name: _misplaced_vms
short_description: The VMs that are not where the inventory says
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Private to the role passthrough_vm.
options:
  _input:
    description: The results of M(gpufleet.openshift.__gpu_vms_info) for the lookup C(_other_hypervisors).
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: Show the misplaced VMs
  ansible.builtin.debug:
    msg: "{{ search.results | gpufleet.openshift._misplaced_vms }}"
"""

RETURN = r"""
_value:
  description: Why each such node is refused, by its FQDN.
  type: dict
"""

from collections.abc import Iterable, Mapping
from typing import Any, Callable


def misplaced_vms(results: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {
        vm["name"]: (
            f"{vm['name']} has a {'running' if vm['running'] else 'stopped'} VM on {result['item']['name']}, which is "
            f"not where the inventory puts it. Set gpu_node_provider: libvirt and gpu_node_hypervisor: "
            f"{result['item']['name']}; to move the node, remove it from there first. If that VM is only a leftover, "
            f"shut it down and run `virsh undefine --nvram {vm['name']}` there."
        )
        for result in results
        for vm in result.get("vms", ())
        if vm["name"] in result["item"]["strangers"]
    }


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_misplaced_vms": misplaced_vms}
