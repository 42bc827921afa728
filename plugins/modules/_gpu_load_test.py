#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_load_test
short_description: Test the free GPUs under load (private)
version_added: 0.2.0
author: The gpufleet.openshift maintainers
attributes:
  check_mode:
    description: Says which cards would be tested, and starts no pod.
    support: full
  diff_mode:
    description: The module reports no change, so it has no diff.
    support: N/A
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
description:
  - For the role gpu_health. On all nodes at once, a restricted pod requests the free cards and runs DCGM's diagnostics
    or recipes of AMD's test runner.
  - Each card's result is recorded in the Node's annotation C(gpufleet.openshift/load-test), from which
    M(gpufleet.openshift.gpu_health_info) takes it. Proof is not a change, so the task never reports one.
options:
  nodes: {description: The names of the Nodes., type: list, elements: str, required: true}
  level: {description: "V(quick), V(medium) or V(long).", type: str, required: true}
  retest: {description: Whether to test a card whose record covers the level., type: bool, default: false}
  image: {description: The DCGM image. The GPU Operator's own unless given., type: str}
  amd_image: {description: The image of AMD's test runner., type: str}
  timeout: {description: Seconds that listing a node's cards may take., type: int, default: 60}
  wait_timeout: {description: Seconds that the test may take. With 0 the level decides., type: int, default: 0}
"""

EXAMPLES = r"""
- name: Test the cards of a new node
  gpufleet.openshift._gpu_load_test: {nodes: [gpu-1.ocp4.example.com], level: long}
"""

RETURN = r"""
level: {description: The level., returned: success, type: str}
recorded:
  description: The nodes whose record was written or, in check mode, would be.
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
    ok: {description: False if a test could not run. What a test found is in C(health)., type: bool}
    reason: {description: Why it could not., type: str}
    tested: {description: The addresses of the cards that were tested or would be., type: list, elements: str}
    omitted:
      description: The cards that were due and not tested, as C(cards), C(reason) and C(result).
      type: list
      elements: dict
    health: {description: The node as M(gpufleet.openshift.gpu_health_info) gives it afterwards., type: dict}
"""

from ..module_utils.insight.health.load.acceptance import run_load_tests
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "str", "required": True},
            "level": {"type": "str", "required": True},
            "retest": {"type": "bool", "default": False},
            "image": {"type": "str"},
            "amd_image": {"type": "str"},
            "timeout": {"type": "int", "default": 60},
            "wait_timeout": {"type": "int", "default": 0},
        }
    )
    module.run_on_cluster(lambda cluster: run_load_tests(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
