#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _nvidia_config
short_description: (private) Configure the NVIDIA GPU Operator and its drivers
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes
  - gpufleet.openshift.operator_config
  - gpufleet.openshift.operator_config.nvidia_driver
  - gpufleet.openshift.tenancy
description:
  - Makes the ClusterPolicy from the operator's example unless there is one, and merges the settings in.
  - Under DRA it does so with the GPUCluster, and the drivers are NVIDIADriver resources.
  - Refuses a driver that does not fit a card, a change that restarts working drivers unless there is consent, and one
    that a pod or a disruption budget would stop.
  - Waits until every node has the new driver, and fails if one that it restarts has not. A rerun with consent tries a
    failed node again.
options:
  allocation:
    description: V(dra) or V(device-plugin), for a new cluster. What the cluster has unless given, and never another.
    type: str
  gpu_cluster:
    description: Settings to merge into the GPUCluster's C(spec).
    type: dict
    default: {}
  examples:
    description: The C(examples) of M(gpufleet.openshift.olm_operator).
    type: dict
    default: {}
  operator_version:
    description: The operator's version, which decides the driver unless one is pinned.
    type: str
"""

RETURN = r"""
restarts: {description: The working nodes whose driver restarts., returned: success, type: list}
gpu_pods: {description: The pods that this ends., returned: success, type: list}
written: {description: The objects that change., returned: success, type: list}
patches: {description: A merge patch for each object that Argo CD or ACM owns., returned: if there is one, type: dict}
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.configure_nvidia import ensure_policy
from ..module_utils.stack.nvidia.policy import DRIVER_ARGUMENTS
from ..module_utils.stack.tenancy.operator_writes import TENANCY_OPTION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "allocation": {"type": "str"},
            "gpu_cluster": {"type": "dict", "default": {}},
            "examples": {"type": "dict", "default": {}},
            "operator_version": {"type": "str"},
            "spec": {"type": "dict", "default": {}},
            "tenancy": TENANCY_OPTION,
            **DRIVER_ARGUMENTS,
        }
    )
    module.run_on_cluster(lambda cluster: ensure_policy(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
