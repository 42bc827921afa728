#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_diagnosis_info
short_description: Find why a node offers no GPU
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes.info
description:
  - Walks the chain from the node's certificate requests to who gets its GPUs, by the cluster's objects, events and
    pod logs. It finds the first thing that broke, and quotes its error.
  - What it may not read gives the finding V(unknown). Secrets are taken out of the evidence.
options:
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

EXAMPLES = r"""
- name: Diagnose the node
  gpufleet.openshift.gpu_diagnosis_info:
    nodes: [gpu-1.ocp4.example.com]
  register: diagnosis
"""

RETURN = r"""
findings:
  description: Errors before warnings, and a cause before its effects. A healthy cluster has none.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The rule., type: str}
    severity: {description: V(error) or V(warning)., type: str}
    certainty:
      description:
        - V(known) if the cause is recognised, and the remedy is for that cause.
        - V(suspected) if the evidence is what the first thing that broke says, and the remedy is the next command.
        - V(unknown) if only an effect was seen.
      type: str
    link: {description: Its place in the chain., type: str}
    node: {description: The node that it concerns or null for all., type: str}
    object: {description: Where it shows., type: str}
    evidence: {description: What was seen., type: str}
    remedy: {description: What to do., type: str}
nodes:
  description: For each node C(name), C(ok), and its first broken link as C(finding) and in words as C(reason).
  returned: success
  type: list
  elements: dict
checked:
  description: The ids of the rules that could run.
  returned: success
  type: list
  elements: str
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.insight.diagnosis.diagnose import run_rules, snapshot_for
from ..module_utils.insight.diagnosis.stored.opening import run_on_source
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "str", "default": []},
            "source": {"type": "str"},
            "catalogue": CATALOGUE_OPTION,
        }
    )
    run_on_source(module, lambda cluster: run_rules(snapshot_for(cluster, module.params)))


if __name__ == "__main__":
    main()
