#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_access_info
short_description: (private) Find which rights of some RBAC roles the user lacks
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Asks the API server about each right, as C(oc auth can-i) does.
options:
  manifests:
    description: Roles and ClusterRoles. Other objects are passed over.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: It is known whether the user may list nodes
  gpufleet.openshift._cluster_access_info:
    manifests:
      - rules:
          - {apiGroups: [""], resources: [nodes], verbs: [list]}
  register: access
"""

RETURN = r"""
missing:
  description: The rights that are lacking, one line for each resource.
  returned: success
  type: list
  elements: str
"""

from ..module_utils.kube.access import missing_rights
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"manifests": {"type": "list", "elements": "dict", "required": True}})
    module.run_on_cluster(lambda cluster: {"missing": missing_rights(cluster, module.params["manifests"])})


if __name__ == "__main__":
    main()
