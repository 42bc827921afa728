#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _nfd_config
short_description: (private) Configure Node Feature Discovery so that the GPU operators see the cards
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes
  - gpufleet.openshift.operator_config
  - gpufleet.openshift.tenancy
description:
  - Makes the NodeFeatureDiscovery from the operator's example unless there is one. The example's operand image is kept
    on the releases that need it, and dropped from OpenShift 4.18, where it would freeze NFD across upgrades.
  - Adds a NodeFeatureRule for each vendor, which lists and counts a node's cards in labels. It also gives the label
    that the vendor's operator knows, to AMD cards and to NVIDIA cards that the settings hide.
    The settings themselves are left alone. AMD's rule gains the catalogue's device ids, and loses none.
  - Sets C(enableTaints) if the guard taints the GPU nodes, unless a rule of the site's has taints too.
options:
  example:
    description: The NodeFeatureDiscovery among the C(examples) of M(gpufleet.openshift.olm_operator).
    type: dict
    default: {}
  namespace:
    description: The operator's namespace.
    type: str
    default: openshift-nfd
  vendors:
    description: Whose cards must be seen.
    type: list
    elements: str
    choices: [nvidia, amd]
    default: [nvidia]
"""

RETURN = r"""
name: {description: "The NodeFeatureDiscovery, as C(namespace/name).", returned: success, type: str}
written: {description: The objects that change., returned: success, type: list}
patches: {description: A merge patch for each object that Argo CD or ACM owns., returned: if there is one, type: dict}
"""

from ..module_utils.consent import LEFT_OUT_OPTION
from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.nfd.instance import ensure_instance
from ..module_utils.stack.tenancy.operator_writes import TENANCY_OPTION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "example": {"type": "dict", "default": {}},
            "namespace": {"type": "str", "default": "openshift-nfd"},
            "spec": {"type": "dict", "default": {}},
            "left_out_nodes": LEFT_OUT_OPTION,
            "vendors": {"type": "list", "elements": "str", "choices": ["nvidia", "amd"], "default": ["nvidia"]},
            "catalogue": CATALOGUE_OPTION,
            "tenancy": TENANCY_OPTION,
        }
    )
    module.run_on_cluster(lambda cluster: ensure_instance(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
