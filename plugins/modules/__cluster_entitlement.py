#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: __cluster_entitlement
short_description: Put a Red Hat entitlement on the GPU nodes, or take it off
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

EXAMPLES = r"""
- name: The new node can build the driver
  gpufleet.openshift.__cluster_entitlement:
    certificate: ~/Downloads/export.zip
    nodes: [gpu-1.ocp4.example.com]

- name: No node has an entitlement
  gpufleet.openshift.__cluster_entitlement:
    state: absent
    remove_old: true
"""

RETURN = r"""
certificate:
  description: The given certificate, with C(serial), C(expires), C(days_left) and C(valid).
  returned: success
  type: dict
superseded:
  description: The older entitlement configs that remain.
  returned: success
  type: list
  elements: str
pools:
  description: The pools that select the configs.
  returned: unless the input is invalid
  type: list
  elements: dict
  contains:
    name: {description: The name of the pool., type: str}
    created: {description: Whether the pool is new., type: bool}
    paused: {description: Whether someone else has paused it., type: bool}
    max_unavailable: {description: How many of its nodes are updated at once., type: int}
    joining: {description: The nodes that are moved into it., type: list, elements: str}
    nodes:
      description: In the order of update, each node's C(name) and C(action) (V(reboot), V(drain) or V(none)).
      type: list
      elements: dict
written:
  description: What was changed or, in check mode, would be.
  returned: unless the input is invalid
  type: list
  elements: str
rebooted:
  description: The nodes that rebooted or, in check mode, would.
  returned: success
  type: list
  elements: str
forecast:
  description: For each node to be drained, what M(gpufleet.openshift.drain_info) returns.
  returned: unless the input is invalid
  type: list
  elements: dict
missing_nodes:
  description: Those of O(nodes) that do not exist. The task does not fail for them.
  returned: success
  type: list
  elements: str
backups:
  description: The Secrets that hold what others had written into a config that was changed or deleted.
  returned: success
  type: list
  elements: str
"""

from ..module_utils.cluster.machine_config.request import ROLLOUT_OPTIONS
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.entitlement.sources import PASTED_KEYS, SOURCE_OPTIONS
from ..module_utils.stack.entitlement.tasks import cluster_entitlement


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
