#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_smoke_test
short_description: Run a CUDA or ROCm test on GPU nodes
version_added: 0.1.0
author: The gpufleet.openshift maintainers
attributes:
  check_mode:
    description: Says which nodes would be tested, and starts no pod.
    support: full
  diff_mode:
    description: The module reports no change, so it has no diff.
    support: N/A
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
description:
  - Starts one pod on each node, all at once. It asks for one GPU, and restricted admission accepts it.
    The test has passed when the pod succeeds and its log holds C(Test PASSED) or, on AMD, a C(gfx) agent.
  - The pod asks for whichever GPU resource the node has free, a shared GPU or a MIG instance too.
  - A node fails untested if it offers fewer GPUs, shares or slices than its labels or its capacity show.
  - Pods are deleted afterwards. One that ran and failed is kept until that node's next test.
  - A pass is recorded in the Node's annotation C(gpufleet.openshift/smoke-test), with cards, driver and kernel.
    Proof is not a change, so the task never reports one.
  - A node whose GPUs are all in use is V(busy) and does not fail.
options:
  nodes:
    description: The names of the Nodes.
    type: list
    elements: str
    required: true
  image:
    description:
      - For NVIDIA nodes, an image whose entry point runs the test.
      - Unless given, the node's in O(node_images), or C(nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8).
    type: str
  amd_image:
    description:
      - For AMD nodes, an image that has C(rocminfo).
      - Unless given, the node's in O(node_images), or C(docker.io/rocm/rocm-terminal:latest).
    type: str
  node_images:
    description: Images for single nodes, as their recipes choose them.
    type: list
    elements: dict
    default: []
    suboptions:
      node:
        description: The name of the Node.
        type: str
        required: true
      image:
        description: The image.
        type: str
        required: true
      command:
        description: What runs the test in it. As for the vendor's usual image unless given.
        type: list
        elements: str
  namespace:
    description: Where the pods run. It is created if need be, and stays.
    type: str
    default: gpufleet
  reuse_proof:
    description: Whether to skip a node whose recorded pass was for the cards, driver and kernel that it has now.
    type: bool
    default: false
  tolerate_cordon:
    description: Whether a cordoned node is tested too. Otherwise it fails untested.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait at most.
    type: int
    default: 600
"""

EXAMPLES = r"""
- name: Test CUDA on both nodes
  gpufleet.openshift.gpu_smoke_test:
    nodes: [gpu-1.ocp4.example.com, gpu-2.ocp4.example.com]
  register: cuda
"""

RETURN = r"""
recorded:
  description: The nodes whose record was written or taken back or, in check mode, would be.
  returned: success
  type: list
  elements: str
nodes:
  description: The result for each node. The task itself does not fail when only nodes do.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name of the Node., type: str}
    ok: {description: Whether all is well with it., type: bool}
    reason: {description: What was seen and what to do next., type: str}
    result: {description: "V(passed), V(failed), V(busy) or, in check mode, V(planned).", type: str}
    log: {description: The log of the test pod., type: str}
    vendor: {description: V(nvidia) or V(amd)., type: str}
    product: {description: The label of its GPU model., type: str}
    cards: {description: The number of its cards if that is known., type: int}
    driver: {description: The version of its driver., type: str}
    kernel: {description: The kernel that it runs., type: str}
    proved_kernel: {description: The kernel of its last recorded pass or null., type: str}
    unproved: {description: Why no pass is known on the kernel that it runs. Empty if one is., type: str}
    allocatable: {description: Its GPU resources by name., type: dict}
"""


from ..module_utils.addresses import host_name
from ..module_utils.kube.module import ClusterModule
from ..module_utils.kube.own_namespace import OWN_NAMESPACE
from ..module_utils.stack.proof.smoke_test import SmokeTest, smoke_test


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    text = {"type": "str", "required": True}
    node_image = {"node": text, "image": text, "command": {"type": "list", "elements": "str"}}
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "str", "required": True},
            "image": {"type": "str"},
            "amd_image": {"type": "str"},
            "node_images": {"type": "list", "elements": "dict", "default": [], "options": node_image},
            "namespace": {"type": "str", "default": OWN_NAMESPACE},
            "reuse_proof": {"type": "bool", "default": False},
            "tolerate_cordon": {"type": "bool", "default": False},
            "wait_timeout": {"type": "int", "default": 600},
        }
    )
    names, test = list(dict.fromkeys(map(host_name, module.params["nodes"]))), SmokeTest.read(module.params)
    module.run_on_cluster(lambda cluster: smoke_test(cluster, names, test, module.check_mode))


if __name__ == "__main__":
    main()
