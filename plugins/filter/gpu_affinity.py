from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_affinity
short_description: The pod affinity for nodes with one vendor's GPUs, or with none
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Matches Node Feature Discovery's PCI labels with and without the class (C(pci-10de), C(pci-0302_10de)), for the
    classes 0300, 0302, 0380 and 1200, and the labels that the vendors' operators derive from them.
  - V(none) matches nodes that have neither vendor's GPU and are not of the control plane.
options:
  _input:
    description: The kind of node.
    type: str
    choices: [nvidia, amd, none]
    required: true
"""

EXAMPLES = r"""
- name: The exporter runs on nodes with an AMD GPU
  kubernetes.core.k8s:
    state: patched
    kind: DaemonSet
    namespace: monitoring
    name: exporter
    definition:
      spec:
        template:
          spec:
            affinity: "{{ 'amd' | gpufleet.openshift.gpu_affinity }}"
"""

RETURN = r"""
_value:
  description: The value of a pod's C(affinity).
  type: dict
"""

from typing import Any, Callable

from ansible.errors import AnsibleFilterError

from ..module_utils.errors import GpuFleetError
from ..module_utils.gpu.affinity import affinity, node_kind


def gpu_affinity(kind: Any) -> dict[str, Any]:
    try:
        return affinity(node_kind(kind))
    except GpuFleetError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"gpu_affinity": gpu_affinity}
