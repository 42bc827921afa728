#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _amd_config
short_description: (private) Configure the AMD GPU Operator
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
  - gpufleet.openshift.operator_config
  - gpufleet.openshift.amd_driver
  - gpufleet.openshift.tenancy
description:
  - Makes a DeviceConfig for the nodes labelled C(amd-gpu) unless there is one, and merges the settings in.
    Where all cards are virtual functions, it is for those labelled C(amd-vgpu).
  - Turns the device plugin and the node labeller on where the DeviceConfig says nothing of them.
  - Refuses a driver that has no version, or no registry to be built into, and a change that the operator could not
    finish. A change that the operator itself refuses is undone.
  - Does not wait for the nodes; M(gpufleet.openshift._gpu_node_wait) does.
options:
  allocation:
    description: V(dra) or V(device-plugin), for a new DeviceConfig. One that exists is never switched.
    type: str
  operator_version:
    description: The operator's version, for a plan that has not installed it.
    type: str
  example:
    description:
      - The DeviceConfig among the C(examples) of M(gpufleet.openshift.olm_operator). Only its driver version is used.
    type: dict
    default: {}
  namespace:
    description: The operator's namespace.
    type: str
    default: openshift-amd-gpu
  nodes:
    description: The nodes of the run. One with virtual functions that no DeviceConfig selects is refused.
    type: list
    elements: str
    default: []
"""

RETURN = r"""
name: {description: "The DeviceConfig, as C(namespace/name).", returned: success, type: str}
needs_blacklist:
  description: Whether the nodes must be kept from loading the kernel's own driver, and no worker config does that.
  returned: success
  type: bool
plugin_problem:
  description: Why no node can offer a GPU with this DeviceConfig. Empty if they can.
  returned: success
  type: str
restarts: {description: The working nodes whose driver this restarts., returned: success, type: list}
rebooted: {description: Those of them that the operator reboots., returned: success, type: list}
gpu_pods: {description: The GPU pods that this ends., returned: success, type: list}
written: {description: The objects that change., returned: success, type: list}
patches: {description: A merge patch for each object that Argo CD or ACM owns., returned: if there is one, type: dict}
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.amd.device_config import DEVICE_CONFIG_ARGUMENTS, ensure_device_config
from ..module_utils.stack.tenancy.operator_writes import TENANCY_OPTION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "allocation": {"type": "str"},
            "operator_version": {"type": "str"},
            "example": {"type": "dict", "default": {}},
            "namespace": {"type": "str", "default": "openshift-amd-gpu"},
            "nodes": {"type": "list", "elements": "str", "default": []},
            "tenancy": TENANCY_OPTION,
            **DEVICE_CONFIG_ARGUMENTS,
        }
    )
    module.run_on_cluster(lambda cluster: ensure_device_config(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
