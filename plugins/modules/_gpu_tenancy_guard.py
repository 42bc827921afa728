#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_tenancy_guard
short_description: (private) Keep GPUs from pods that did not request them
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Sets the container toolkit and the device plugin for the live CDI mode, taints the GPU nodes after their operands
    tolerate it, and keeps an admission policy, ResourceQuotas and OpenShift AI profiles.
  - What it replaces or adds is recorded in the ConfigMap C(gpufleet/gpu-tenancy), so that it can be taken back.
options:
  state:
    description:
      - V(present) enforces the whole guard, and V(absent) removes what it added.
      - V(protected) keeps the settings and the admission rules that concern devices. It neither adds nor removes a
        quota or a profile, and gives O(nodes) the taint only where V(present) has tainted the others.
      - V(extended) does nothing on a cluster without the guard. On one with it, it gives O(nodes) the taint likewise,
        and fits the settings to a CDI mode that has changed.
    type: str
    choices: [present, protected, absent, extended]
    default: present
  nodes:
    description: The nodes being added. In check mode they need not exist yet.
    type: list
    elements: str
    default: []
  left_out_nodes:
    description: Nodes that must stay as they are. They get no taint, and a change that would reach them is refused.
    type: list
    elements: str
    default: []
  admission:
    description: V(deny), V(warn) or V(none).
    type: str
    default: deny
  exempt_namespaces:
    description:
      - Namespaces that neither the admission policy nor the default quota touches, beside the platform's.
      - A project that a user requests under such a name after the run is not exempt.
    type: list
    elements: str
    default: []
  agents_namespace:
    description: That of the role C(gpu_agents). It is exempt unless it is a user's project.
    type: str
    default: gpu-agents
  allocation:
    description: By vendor, what its operator's stage is given, so that a plan knows of DRA before the cluster shows it.
    type: dict
    default: {}
  taint:
    description: Whether GPU nodes are tainted.
    type: bool
    default: true
  quotas:
    description: A name outranks a selector, and an earlier selector a later one. Quotas of earlier runs are replaced.
    type: list
    elements: dict
    default: []
    suboptions:
      namespaces:
        description: Names.
        type: list
        elements: str
      selector:
        description: A label selector for namespaces, such as V(tier=research).
        type: str
      gpus:
        description: A number, which holds for each GPU resource, or a map from resource name to number.
        type: raw
        required: true
  default_quota:
    description:
      - Like O(quotas[].gpus), for each resource that a namespace has no other quota for. It may be V(0).
      - Until the next run, the admission policy refuses those resources in namespaces that are made later.
    type: raw
  profiles:
    description: Whether to make OpenShift AI's HardwareProfiles or AcceleratorProfiles, where it is installed.
    type: bool
    default: true
  profile_namespace:
    description: Where they go. The dashboard's usual namespace unless given.
    type: str
  disrupt_workloads:
    description:
      - Consent to go on although workloads would lose their GPUs or could not start again.
      - V(true), or the names of the Nodes for whose pods it holds. A pod that is on no node needs V(true).
    type: raw
    default: false
  restart_drivers:
    description: Consent to restart drivers, where the operands' tolerations must change. V(true), or Node names.
    type: raw
    default: false
  force_eviction:
    description:
      - Consent to evict, for such a restart, NVIDIA GPU pods that have an emptyDir or no controller.
      - V(true), or Node names.
    type: raw
    default: false
  wait_timeout:
    description: Seconds to wait at most for each setting to reach the nodes, and for each driver that restarts.
    type: int
    default: 900
"""

RETURN = r"""
enforced: {description: Whether the guard is in force afterwards., returned: success, type: bool}
affected:
  description: Each C(pod) that the change affects, with its C(node) and the C(reason).
  returned: on success, and when consent is lacking
  type: list
previous_settings:
  description: The entries that this call replaced, for C(roll_back_to) of M(gpufleet.openshift._gpu_tenancy_test).
  returned: success
  type: dict
restarts:
  description: The working nodes whose driver may restart.
  returned: where there is or was a guard
  type: list
written: {description: What changes., returned: success, type: list}
"""

from ..module_utils.consent import CONSENT_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.tenancy.guard import ensure_guard


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    names = {"type": "list", "elements": "str"}
    quota = {"namespaces": names, "selector": {"type": "str"}, "gpus": {"type": "raw", "required": True}}
    module = module_type(
        {
            "state": {"type": "str", "choices": ["present", "protected", "absent", "extended"], "default": "present"},
            "nodes": {**names, "default": []},
            "left_out_nodes": {**names, "default": []},
            "admission": {"type": "str", "default": "deny"},
            "exempt_namespaces": {**names, "default": []},
            "agents_namespace": {"type": "str", "default": "gpu-agents"},
            "allocation": {"type": "dict", "default": {}},
            "taint": {"type": "bool", "default": True},
            "quotas": {"type": "list", "elements": "dict", "default": [], "options": quota},
            "default_quota": {"type": "raw"},
            "profiles": {"type": "bool", "default": True},
            "profile_namespace": {"type": "str"},
            "disrupt_workloads": CONSENT_OPTION,
            "restart_drivers": CONSENT_OPTION,
            "force_eviction": CONSENT_OPTION,
            "wait_timeout": {"type": "int", "default": 900},
        }
    )
    module.run_on_cluster(lambda cluster: ensure_guard(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
