#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_recipe_info
short_description: (private) Pick each node's recipe and check it against the cluster
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.catalogue
description:
  - A node's card is the one that its labels show or, before there are any, the one that O(nodes) names.
  - Two recipes that disagree on a setting for the whole cluster fail the task. A constraint fails only its node.
options:
  recipes:
    description: For each recipe its C(file), its C(content) and the C(rank) of its folder.
    type: list
    elements: dict
    required: true
  nodes:
    description:
      - The nodes, which need not exist yet. Each has a C(name), and may have C(model), C(vendor), C(gpu_count),
        C(intent), C(tuning) (false leaves it untuned) and the C(pool) for its tuning.
    type: list
    elements: dict
    required: true
  other_nodes:
    description: In the same form, the other GPU nodes, also those still to join. Their settings count too.
    type: list
    elements: dict
    default: []
  nvidia:
    description:
      - The user's own C(spec), C(driver) and C(driver_classes), which outrank recipes, and the C(source), C(channel)
        and C(version) from which the operator would be installed, and its C(allocation).
    type: dict
    default: {}
  amd:
    description: Likewise C(spec), C(source), C(channel) and C(version), and the C(pool) for AMD nodes' tuning.
    type: dict
    default: {}
  apply:
    description: Whether recipes' settings also go to an install that the collection did not make.
    type: bool
    default: false
  check:
    description: Whether a broken constraint fails its node. Otherwise it is a warning.
    type: bool
    default: true
  tuning:
    description: Whether to return RV(rollouts).
    type: bool
    default: false
  installed:
    description: Whether the drivers run, so that the cards' model, count and memory are checked too.
    type: bool
    default: false
"""

RETURN = r"""
nodes:
  description:
    For each node C(name), C(ok), C(reason), C(accelerator), C(intent), C(recipes) and C(checks). A check has C(name),
    C(wanted), C(found), C(source) and a C(verdict) of V(passed), V(failed) or V(unknown).
  returned: success
  type: list
nvidia:
  description: C(spec), C(driver) and C(driver_classes) for M(gpufleet.openshift._nvidia_config).
  returned: if one of the nodes has NVIDIA cards
  type: dict
amd:
  description: C(spec) for M(gpufleet.openshift._amd_config).
  returned: if one of the nodes has AMD cards
  type: dict
differences:
  description: What recipes would change in an adopted install, each with C(object), C(path), C(found) and C(wanted).
  returned: success
  type: list
smoke_tests:
  description: For O(gpufleet.openshift.gpu_smoke_test#module:node_images).
  returned: success
  type: list
rollouts:
  description: For each C(pool), the C(nodes) and C(configs) for M(gpufleet.openshift.machine_config_rollout).
  returned: success
  type: list
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.recipes.evaluation import evaluate_recipes


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    maps = {"type": "list", "elements": "dict"}
    module = module_type(
        {
            "recipes": {**maps, "required": True},
            "nodes": {**maps, "required": True},
            "other_nodes": {**maps, "default": []},
            "check": {"type": "bool", "default": True},
            "catalogue": CATALOGUE_OPTION,
            **{vendor: {"type": "dict", "default": {}} for vendor in ("nvidia", "amd")},
            **{switch: {"type": "bool", "default": False} for switch in ("apply", "tuning", "installed")},
        }
    )
    module.run_on_cluster(lambda cluster: evaluate_recipes(cluster, module.params))


if __name__ == "__main__":
    main()
