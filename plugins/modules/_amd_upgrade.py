#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _amd_upgrade
short_description: (private) Upgrade the AMD GPU Operator and its driver to named versions
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
  - gpufleet.openshift.operator_config
  - gpufleet.openshift.amd_driver
description:
  - Refuses a downgrade of the operator, and all that M(gpufleet.openshift._amd_config) refuses, before any change.
    Check mode returns the plan.
  - Approves the operator's steps up to O(version), then changes the DeviceConfig, and follows every AMD node until it
    offers its GPUs with the wanted driver. A rerun goes on with an interrupted upgrade.
options:
  version:
    description: The version to take the operator to. Without one, the operator stays as it is.
    type: str
  wait_timeout:
    description: The limit in seconds for one step of the operator, or one node's build and reboot.
    type: int
    default: 2400
"""

RETURN = r"""
operator: {description: "The operator's versions, C(installed) and C(target).", returned: success, type: dict}
written: {description: The objects that change., returned: success, type: list}
restarts: {description: The nodes whose driver restarts., returned: success, type: list}
rebooted: {description: The nodes that the operator reboots., returned: success, type: list}
gpu_pods: {description: The GPU pods that end., returned: success, type: list}
nodes:
  description:
    For each AMD node C(name), C(ok), C(reason) and C(driver), which is the kernel module's version. A node that fails
    does not fail the task.
  returned: success
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.amd.device_config import DEVICE_CONFIG_ARGUMENTS
from ..module_utils.stack.amd.upgrade import upgrade


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    own = {"version": {"type": "str"}, "wait_timeout": {"type": "int", "default": 2400}}
    module = module_type({**own, **DEVICE_CONFIG_ARGUMENTS})
    module.run_on_cluster(lambda cluster: upgrade(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
