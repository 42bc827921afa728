#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: machine_config_rollout
short_description: Write MachineConfigs and follow their rollout, unless it would strand the cluster
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
  - gpufleet.openshift.rollout
description:
  - Works out which pools and nodes the change touches and which of them reboot, and forecasts their drains.
  - Before any change it refuses a blocked drain, a paused, degraded or stalled pool, a config that would reach no
    node and one that another overrides. Check mode refuses the same.
  - All configs of one call cost each node one reboot. A change that the operator cannot render is undone.
  - It ends when every node runs a rendered config that holds this content. A rerun follows an interrupted rollout.
options:
  configs:
    description: The MachineConfigs.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name of the MachineConfig. Of two that write one path, the later name wins.
        type: str
        required: true
      pool:
        description: The pool to aim at; by default the GPU pool. V(worker) also reaches every custom pool.
        type: str
      files:
        description: The files that it writes.
        type: list
        elements: dict
        default: []
        suboptions:
          path:
            description: An absolute path.
            type: str
            required: true
          content:
            description: The text. It appears in no log and no diff.
            type: str
            required: true
          mode:
            description: The permissions in octal. The default is V("0644").
            type: raw
      kernel_arguments:
        description: The kernel arguments that it adds.
        type: list
        elements: str
        default: []
      state:
        description: Overrides O(state) for this config.
        type: str
        choices: [present, absent]
  gpu_pool:
    description:
      - The GPU pool, which is created if a config is aimed at it.
      - The default is V(gpu), or else the only pool with that word in its name.
    type: str
  later_nodes:
    description:
      - Whether a node that joins later enters O(gpu_pool) with no run, if all nodes with its GPU model are in it.
      - A NodeFeatureRule then gives such nodes the label C(gpufleet.openshift/pool), and the pool selects by that.
        This holds only for a pool that the collection has created.
    type: bool
    default: false
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Blacklist nouveau on the GPU nodes
  gpufleet.openshift.machine_config_rollout:
    nodes: [gpu-1.ocp4.example.com]
    configs:
      - name: 99-gpu-no-nouveau
        files:
          - path: /etc/modprobe.d/no-nouveau.conf
            content: "blacklist nouveau\n"
        kernel_arguments: [rd.driver.blacklist=nouveau]
"""

RETURN = r"""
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

from typing import Any

from ..module_utils.cluster.machine_config.later_members import admit_later_nodes
from ..module_utils.cluster.machine_config.request import (
    CONFIG_OPTIONS,
    ROLLOUT_OPTIONS,
    read_configs,
    read_options,
    take_contents,
)
from ..module_utils.cluster.machine_config.rollout import roll_out
from ..module_utils.cluster.machine_config.state import read_state
from ..module_utils.kube.client import Cluster
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "configs": {"type": "list", "elements": "dict", "required": True, "options": CONFIG_OPTIONS},
            "gpu_pool": {"type": "str"},
            "later_nodes": {"type": "bool", "default": False},
            **ROLLOUT_OPTIONS,
        }
    )
    given = take_contents(module.params, module.no_log_values)

    def work(cluster: Cluster) -> dict[str, Any]:
        configs, options = read_configs(given, module.params["state"]), read_options(module.params)
        result = roll_out(cluster, read_state(cluster), configs, options, module.check_mode)
        return (
            admit_later_nodes(cluster, options, result, module.check_mode) if module.params["later_nodes"] else result
        )

    module.run_on_cluster(work)


if __name__ == "__main__":
    main()
