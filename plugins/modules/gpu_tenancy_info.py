#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_tenancy_info
short_description: Find pods that could use GPUs they did not request, and show GPU quotas
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Says whether the ClusterPolicy keeps the NVIDIA container toolkit from obeying C(NVIDIA_VISIBLE_DEVICES).
  - Judges each running container on a GPU node, outside the GPU stack's namespaces. An image's own variables cannot be
    seen, so a container that requests no GPU and does not set the variable to V(void) is assumed to be a CUDA image.
options:
  namespaces:
    description: Only these namespaces. Otherwise all that use GPUs, have a GPU quota or are shared.
    type: list
    elements: str
    default: []
  shared_namespaces:
    description: Namespaces that many users share. Others are found by OpenShift AI's marks on their pods.
    type: list
    elements: str
    default: [rhods-notebooks]
  wanted_count:
    description: Say whether this many more would fit both the quota and the free GPUs.
    type: int
  wanted_resource:
    description:
      - The resource that O(wanted_count) counts, or under DRA a vendor's device class such as V(mig.nvidia.com).
      - Where whole cards are offered only through DRA, V(nvidia.com/gpu) means V(gpu.nvidia.com), and so for AMD.
    type: str
    default: nvidia.com/gpu
"""

EXAMPLES = r"""
- name: Check whether the team can have two more GPUs
  gpufleet.openshift.gpu_tenancy_info:
    namespaces: [team-a]
    wanted_count: 2
  register: tenancy
"""

RETURN = r"""
guarded:
  description: Whether the toolkit refuses the variable on every node, and pods that request a GPU still get it.
  returned: success
  type: bool
problems:
  description: Why it is not guarded.
  returned: success
  type: list
  elements: str
open_routes:
  description: The ways to a GPU that remain, each with an C(id) and a C(description).
  returned: success
  type: list
  elements: dict
enforced:
  description: Whether the guard of the role C(gpu_tenancy) is in force.
  returned: success
  type: bool
mode:
  description: How, V(protect) or V(enforce). Empty until that module has run.
  returned: success
  type: str
admission:
  description: What its admission policy does, V(deny), V(warn) or V(none).
  returned: success
  type: str
cdi:
  description: Whether GPUs are handed out by CDI.
  returned: success
  type: bool
nvidia_nodes:
  description: The nodes that have an NVIDIA card.
  returned: success
  type: list
  elements: str
exposed:
  description: The containers that could see a GPU they did not request.
  returned: success
  type: list
  elements: dict
  contains:
    pod: {description: Its pod as C(namespace/name)., type: str}
    container: {description: Its name., type: str}
    node: {description: Where it runs., type: str}
    reason: {description: Why., type: str}
    route:
      description:
        V(image), V(variable), V(before-guard), V(privileged), V(sys-admin), V(annotation), V(volume-mount) or
        V(admin-access).
      type: str
    platform: {description: Whether it is in one of OpenShift's own namespaces., type: bool}
namespaces:
  description: Quota and use. A resource without a quota is in neither C(quota) nor C(free).
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: Its name., type: str}
    quota: {description: The lowest limit for each resource., type: dict}
    used: {description: "What its unfinished pods request, and by device class its ResourceClaims.", type: dict}
    free: {description: What is left of the quota., type: dict}
    without_quota: {description: The resources that it uses with no quota., type: list, elements: str}
    shared: {description: Whether many users share it., type: bool}
    notes: {description: What deserves a look., type: list, elements: str}
    fits: {description: As RV(fits) for this namespace alone., type: bool}
fits:
  description: Whether the count fits the GPUs that are free on schedulable nodes, and each named namespace's quota.
  returned: with O(wanted_count)
  type: bool
fits_one_pod:
  description: Whether, besides, one node has that many free.
  returned: with O(wanted_count)
  type: bool
fit_reason:
  description: The same in words.
  returned: with O(wanted_count)
  type: str
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.tenancy.audit import audit


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "namespaces": {"type": "list", "elements": "str", "default": []},
            "shared_namespaces": {"type": "list", "elements": "str", "default": ["rhods-notebooks"]},
            "wanted_count": {"type": "int"},
            "wanted_resource": {"type": "str", "default": "nvidia.com/gpu"},
        }
    )
    module.run_on_cluster(lambda cluster: audit(cluster, module.params))


if __name__ == "__main__":
    main()
