#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _paused_pools
short_description: (private) Resume the MachineConfigPools that an interrupted rollout left paused
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Looks only at pauses that M(gpufleet.openshift.machine_config_rollout) set.
  - A pool is resumed if that starts no node's update. Otherwise it stays paused and is returned in RV(stuck).
options:
  domain:
    description: The intended cluster's domain. On another cluster the task fails and resumes nothing.
    type: str
  id:
    description: Likewise its id.
    type: str
"""

RETURN = r"""
resumed: {description: "The pools that were resumed or, in check mode, would be.", returned: success, type: list}
stuck: {description: "The pools that stay paused, each with C(pool) and C(reason).", returned: success, type: list}
"""

from typing import Any

from ..module_utils.cluster.machine_config.leftover_pauses import has_leftover_pause, resume_leftover_pauses
from ..module_utils.kube.client import Cluster
from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.join.cluster_check import check_cluster


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"domain": {"type": "str"}, "id": {"type": "str"}})

    def work(cluster: Cluster) -> dict[str, Any]:
        if not has_leftover_pause(cluster):
            return {"resumed": [], "stuck": []}
        check_cluster(cluster, module.params["domain"], module.params["id"], [])
        return resume_leftover_pauses(cluster, module.check_mode)

    module.run_on_cluster(work)


if __name__ == "__main__":
    main()
