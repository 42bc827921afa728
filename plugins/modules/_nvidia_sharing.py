#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _nvidia_sharing
short_description: (private) Share the NVIDIA GPUs of nodes by time-slicing, MPS or MIG
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes
description:
  - Labels each node, adds what is missing to the device plugin's ConfigMap, and waits until the node offers the
    resources that should result.
  - A MIG profile is checked against the card and the ClusterPolicy's C(mig.strategy).
  - For a MIG change the node is cordoned and its GPU pods are evicted. A layout that has failed is tried again.
  - Under DRA any mode but V(none) fails its node.
  - A change that fails is undone, unless the MIG manager is still at work or new pods use the GPUs.
  - A sharing on which all nodes of a model agree goes into a NodeFeatureRule, for the nodes that join later.
  - An object that Argo CD or ACM owns is not written to. If it differs, the task fails and gives the patch.
options:
  nodes:
    description: The nodes. In check mode they need not exist yet.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name of the Node.
        type: str
        required: true
      mode:
        description: V(none), V(time-slicing), V(mps) or V(mig).
        type: str
        required: true
      replicas:
        description: For V(time-slicing) and V(mps), how many pods share a card.
        type: raw
      profile:
        description: For V(mig), a profile such as V(1g.10gb), or V(balanced).
        type: str
      model:
        description: Its cards' model, for as long as its labels do not tell.
        type: str
      gpu_count:
        description: The number of its cards. Read from its labels unless given.
        type: int
  disrupt_workloads:
    description: Consent to change a node on which GPU pods run. V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
  force_eviction:
    description:
      - Consent to evict, for a MIG change, a pod that has an emptyDir or that no controller recreates.
      - V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
  left_out_nodes:
    description: Nodes that the run is not about. A change that would restart their device plugin is refused.
    type: list
    elements: str
    default: []
  planned_allocation:
    description: V(dra) if the operator will have been set up for that by the time of the real run.
    type: str
  planned_policy:
    description: In check mode, settings that the ClusterPolicy will have by the time of the real run.
    type: dict
    default: {}
  wait_timeout:
    description: Seconds to wait at most.
    type: int
    default: 900
"""

RETURN = r"""
nodes:
  description: For each node C(name), C(ok), C(reason). A node that fails does not fail the task.
  returned: success
  type: list
gpu_pods: {description: The pods that are evicted., returned: success, type: list}
rebooted:
  description: The nodes that are drained because the MIG manager has C(WITH_REBOOT) and may need it.
  returned: success
  type: list
written: {description: The objects that change., returned: success, type: list}
patches: {description: A merge patch for each object that Argo CD or ACM owns., returned: if there is one, type: dict}
"""

from ..module_utils.consent import CONSENT_OPTION, LEFT_OUT_OPTION
from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.sharing.rollout import share


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    node = {
        **{key: {"type": "str", "required": True} for key in ("name", "mode")},
        **{key: {"type": "str"} for key in ("profile", "model")},
        "replicas": {"type": "raw"},
        "gpu_count": {"type": "int"},
    }
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": node},
            "disrupt_workloads": CONSENT_OPTION,
            "force_eviction": CONSENT_OPTION,
            "left_out_nodes": LEFT_OUT_OPTION,
            "planned_allocation": {"type": "str"},
            "planned_policy": {"type": "dict", "default": {}},
            "wait_timeout": {"type": "int", "default": 900},
            "catalogue": CATALOGUE_OPTION,
        }
    )
    module.run_on_cluster(lambda cluster: share(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
