#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gitops_tree
short_description: (private) Write what the stages want as a Kustomize tree
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - The last step of the role C(render). It only reads the cluster.
  - It overwrites and deletes only files that it wrote and that nobody has edited, and writes nothing that looks like a
    secret.
options:
  path:
    description: The tree's folder.
    type: str
    required: true
  cluster:
    description: The cluster's domain. A folder with the tree of another cluster is refused.
    type: str
    required: true
  nodes:
    description: The inventory's nodes, which need not have joined.
    type: list
    elements: str
    default: []
  left:
    description: Steps of a run that C(render) has not taken.
    type: list
    elements: str
    default: []
"""

RETURN = r"""
tree:
  description:
    - Its C(path) and C(files), and which were C(written) and C(removed).
    - C(left) has the steps that no manifest can take, and C(secrets) what must be supplied.
  returned: success
  type: dict
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.gitops.tree import write_tree


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "path": {"type": "str", "required": True},
            "cluster": {"type": "str", "required": True},
            "nodes": {"type": "list", "elements": "str", "default": []},
            "left": {"type": "list", "elements": "str", "default": []},
        }
    )
    module.run_on_cluster(lambda cluster: write_tree(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
