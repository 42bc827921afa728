#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_upgrade_info
short_description: Say whether the GPUs would survive an upgrade of OpenShift
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes.info
description:
  - Checks the operators, the drivers, NFD, entitlements, the pools and their drains, for each minor on the way.
  - The task does not fail for the verdict. It needs the rights of C(rbac/plan.yml).
options:
  version:
    description:
      - The version to upgrade to, such as V(4.22.3), or V(4.22) for the newest of that minor.
      - Unless given, the newest that the cluster recommends.
    type: raw
  recipes:
    description: The recipes whose constraints count, as the role C(upgrade_check) passes them.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Check the upgrade to 4.22
  gpufleet.openshift.cluster_upgrade_info:
    version: "4.22"
  register: upgrade
  failed_when: upgrade.verdict != 'ready'
"""

RETURN = r"""
verdict:
  description:
    - V(blocked) if something must be done first.
    - Otherwise V(unknown) if something could not be read, or is newer than the collection's tables. Otherwise V(ready).
  returned: success
  type: str
current:
  description: The version that the cluster runs.
  returned: success
  type: str
target:
  description: The version that was judged. Null if none is given and none is on offer.
  returned: success
  type: str
path:
  description: Each upgrade on the way. One that is not on offer yet has only its minor.
  returned: success
  type: list
  elements: str
findings:
  description: Those that block, then those that are unknown, then the other warnings.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The rule., type: str}
    severity: {description: V(error) if it blocks the upgrade or else V(warning)., type: str}
    verdict: {description: The verdict that it alone would give., type: str}
    object: {description: Where it shows., type: str}
    evidence: {description: What was seen., type: str}
    remedy: {description: What to do., type: str}
steps:
  description: What to do, in order, with the commands between backticks.
  returned: success
  type: list
  elements: str
pools:
  description: For each pool C(name), C(max_unavailable), and C(nodes) as M(gpufleet.openshift.drain_info) gives them.
  returned: success
  type: list
  elements: dict
gpu_pods:
  description: The pods with a GPU that the drains would end.
  returned: success
  type: list
  elements: str
capacity:
  description: The GPUs that stay in service, at worst.
  returned: success
  type: list
  elements: dict
  contains:
    resource: {description: The GPU resource., type: str}
    allocatable: {description: How many there are now., type: int}
    lowest: {description: How many are left while each pool has its largest nodes away., type: int}
    lowest_while_drivers_build: {description: The same while the nodes before those still lack a driver., type: int}
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.insight.upgrade.readiness import cluster_upgrade_info
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    recipes = {"type": "list", "elements": "dict", "default": []}
    module = module_type({"version": {"type": "raw"}, "recipes": recipes, "catalogue": CATALOGUE_OPTION})
    module.run_on_cluster(lambda cluster: cluster_upgrade_info(cluster, module.params))


if __name__ == "__main__":
    main()
