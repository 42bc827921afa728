#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _nvidia_upgrade
short_description: (private) Upgrade the NVIDIA GPU Operator and its driver to named versions
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes
  - gpufleet.openshift.operator_config.nvidia_driver
description:
  - Before any change it refuses a skipped release, a downgrade, a driver that does not fit a card, and a pod or a
    disruption budget that would stop the upgrade. Check mode returns this plan.
  - Makes the Subscription's approval manual, approves each step up to O(version) and no further, and follows the driver
    upgrade until every node offers its GPUs again. A rerun goes on with an interrupted upgrade.
  - Driver classes without a version, and drivers with only a C(max_branch), move to the new operator's images.
  - O(restart_drivers) is needed only while GPU pods run, or when nodes move to another driver class.
  - Does nothing on a cluster that has neither the operator nor a ClusterPolicy. Naming a version is an error there.
options:
  version:
    description: The operator's version. The installed one unless given.
    type: str
  left_out_nodes:
    description: Nodes that the run is not about. An upgrade that would reach one of them is refused.
    type: list
    elements: str
    default: []
"""

RETURN = r"""
operator:
  description: The versions C(installed), as at the start, and C(target). Empty if there is no operator.
  returned: success
  type: dict
restarts: {description: The nodes whose driver restarts., returned: success, type: list}
written: {description: The objects that change., returned: success, type: list}
gpu_pods: {description: The pods that this ends., returned: success, type: list}
nodes:
  description: For each node C(name), C(ok), C(reason), C(driver). A node that fails does not fail the task.
  returned: success
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.nvidia.policy import DRIVER_ARGUMENTS
from ..module_utils.stack.nvidia.upgrade import upgrade


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"version": {"type": "str"}, **DRIVER_ARGUMENTS})
    module.run_on_cluster(lambda cluster: upgrade(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
