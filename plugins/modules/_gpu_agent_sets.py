#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_agent_sets
short_description: (private) Run a per-node agent as one DaemonSet for each kind of node
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - The kinds are V(nvidia), V(amd) and V(none), as in the filter P(gpufleet.openshift.gpu_affinity#filter).
  - Each kind that has an image gets the DaemonSet C(NAME-KIND). That of a kind without one is deleted.
  - Check mode sends dry runs, so it needs the same rights as a real run.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.cluster
  - gpufleet.openshift.connection
options:
  name:
    description: The agent's name, and that of its service account.
    type: str
    required: true
  namespace:
    description: Its namespace, which is made if it is missing and is never deleted.
    type: str
    required: true
  images:
    description: The image for each kind of node.
    type: dict
    default: {}
  overrides:
    description:
      - For V(all) kinds and then for each one, mappings merged into the C(container), the C(pod) spec, and the pod's
        C(labels) and C(annotations).
      - C(env) and C(tolerations) merge by key. Other lists are replaced, and so is the default C(securityContext).
    type: dict
    default: {}
  management_libraries:
    description:
      - The vendors whose agent can watch all of a node's GPUs without requesting one. Needs O(privileged).
      - NVIDIA's runtime adds NVML and C(nvidia-smi). AMD's agent gets C(/dev/kfd) and C(/dev/dri), and its image must
        hold the AMD SMI library.
    type: list
    elements: str
    default: []
  privileged:
    description: Lets the agent's service account, and no other, use the C(privileged) security context constraint.
    type: bool
    default: false
  retire:
    description:
      - Earlier DaemonSets, as C(name) or C(namespace/name), to delete once the agent is ready.
      - Each is first saved in a Secret beside it, named C(retired-NAME-...).
    type: list
    elements: str
    default: []
  retire_first:
    description: Retires them before the agent starts, for one that cannot share a node, as with a host port.
    type: bool
    default: false
  state:
    description: Whether the agent runs.
    type: str
    choices: [present, absent]
    default: present
  wait:
    description: Whether to wait until the agent is ready on each of its nodes that is itself Ready.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait.
    type: float
    default: 600
"""

RETURN = r"""
actions: {description: What changes., returned: success, type: list}
daemon_sets:
  description: For each, C(name) as C(namespace/name), and C(nodes), how many it is for (null without a wait).
  returned: success
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.agents.deployment import converge

OPTIONS = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str", "required": True},
    "images": {"type": "dict", "default": {}},
    "overrides": {"type": "dict", "default": {}},
    "management_libraries": {"type": "list", "elements": "str", "default": []},
    "privileged": {"type": "bool", "default": False},
    "retire": {"type": "list", "elements": "str", "default": []},
    "retire_first": {"type": "bool", "default": False},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "float", "default": 600},
}


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(OPTIONS)
    module.run_on_cluster(lambda cluster: converge(cluster, module.params, module.check_mode, module.diff_mode))


if __name__ == "__main__":
    main()
