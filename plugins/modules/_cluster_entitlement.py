#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_entitlement
short_description: (private) Put a Red Hat entitlement on the GPU nodes, or take it off
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
  - gpufleet.openshift.rollout
  - gpufleet.openshift.rollout.entitlement
description:
  - Checks the certificate, writes a MachineConfig that wins over all older entitlement configs, and rolls it out as
    M(gpufleet.openshift.machine_config_rollout) does. A certificate that the nodes already have reboots nothing.
  - The module reads the files itself, so no key passes through a variable, a result or a diff.
options:
  pool:
    description:
      - The pool to aim at. The default is the GPU pool; V(worker) reboots every worker.
      - A missing pool is created if C(gpu) is part of its name.
    type: str
  remove_old:
    description:
      - Also delete the entitlement configs that others wrote, after saving each in a Secret.
      - That reboots the nodes that had their certificate from one, in other pools too.
    type: bool
    default: false
"""

RETURN = r"""
certificate:
  description: The given certificate, with C(serial), C(expires), C(days_left) and C(valid).
  returned: success
  type: dict
superseded: {description: The older entitlement configs that remain., returned: success, type: list}
pools:
  description: This and the other values are those of M(gpufleet.openshift.machine_config_rollout).
  returned: success
  type: list
"""

from ..module_utils.cluster.machine_config.request import ROLLOUT_OPTIONS
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.entitlement.operations import cluster_entitlement
from ..module_utils.stack.entitlement.sources import PASTED_KEYS, SOURCE_OPTIONS


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "pool": {"type": "str"},
            "remove_old": {"type": "bool", "default": False},
            **SOURCE_OPTIONS,
            **ROLLOUT_OPTIONS,
        },
        PASTED_KEYS,
    )
    module.run_on_cluster(lambda cluster: cluster_entitlement(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
