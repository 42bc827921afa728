#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_support_bundle
short_description: (private) Write the diagnosis, with its objects and logs, to an archive
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes
description:
  - The archive holds the nodes, the GPU operators' objects and their pods' logs, but no Secret and no MachineConfig.
  - Keys, tokens, passwords in addresses and the values of most variables are taken out. Read it before you pass it on.
options:
  dest:
    description: The C(.tar.gz) file, which only its owner may read. An earlier bundle is replaced, but no other file.
    type: path
    required: true
  nodes:
    description: The names of the Nodes, which need not exist. All that show a GPU unless given.
    type: list
    elements: str
    default: []
  source:
    description:
      - A support bundle, or the output of C(oc adm must-gather) or C(oc adm inspect), as a folder or a C(.tar.gz) file.
      - It is read in place of the cluster, and no connection is made. What it lacks gives the finding V(unknown).
    type: str
    version_added: 0.2.0
"""

RETURN = r"""
path: {description: Where it is., returned: success, type: str}
findings: {description: As from M(gpufleet.openshift.gpu_diagnosis_info)., returned: success, type: list}
nodes: {description: Likewise., returned: success, type: list}
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.insight.diagnosis.bundle import write_bundle
from ..module_utils.insight.diagnosis.diagnose import snapshot_for
from ..module_utils.insight.diagnosis.stored.opening import run_on_source
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "dest": {"type": "path", "required": True},
            "nodes": {"type": "list", "elements": "str", "default": []},
            "source": {"type": "str"},
            "catalogue": CATALOGUE_OPTION,
        }
    )
    params = module.params
    run_on_source(
        module, lambda cluster: write_bundle(snapshot_for(cluster, params), params["dest"], module.check_mode)
    )


if __name__ == "__main__":
    main()
