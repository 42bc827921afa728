#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_monitoring
short_description: (private) Put the GPUs into the cluster's monitoring, with alerts and a dashboard
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Serves each vendor that has a ClusterPolicy, a GPUCluster or a DeviceConfig. It changes nothing where the platform's
    Prometheus does not run.
  - The site's own settings for an exporter are added to. What Argo CD or ACM owns, and a write that the cluster
    refuses, give a warning.
options:
  state:
    description: V(absent) deletes what the module made, and undoes its edits.
    type: str
    choices: [present, absent]
    default: present
  manual_url:
    description: Where the collection's files can be read on the web, for each alert's C(runbook_url).
    type: str
  left_out_nodes:
    description: The nodes that a narrowed run leaves out. If one of them has a GPU, nothing changes.
    type: list
    elements: str
    default: []
  planned_vendors:
    description: In check mode, the vendors whose operator will have been installed and configured.
    type: list
    elements: str
    choices: [nvidia, amd]
    default: []
  nvidia: &operator
    description: What the run is given for this vendor's operator.
    type: dict
    suboptions:
      namespace: {description: Its namespace unless it is installed., type: str}
      version: {description: Its version unless it is installed., type: str}
      allocation: {description: V(dra) if it is to be set up for that., type: str}
      spec: {description: The settings for its own resource., type: dict}
  amd: *operator
"""

RETURN = r"""
written: {description: The objects that change., returned: success, type: list}
notes: {description: What is not monitored or is left alone and why., returned: success, type: list}
patches: {description: A merge patch for each object that Argo CD or ACM owns., returned: success, type: dict}
"""

from ..module_utils.consent import LEFT_OUT_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.monitoring.stage import ensure_monitoring


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    operator = {**{key: {"type": "str"} for key in ("namespace", "version", "allocation")}, "spec": {"type": "dict"}}
    module = module_type(
        {
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "manual_url": {"type": "str"},
            "left_out_nodes": LEFT_OUT_OPTION,
            "planned_vendors": {"type": "list", "elements": "str", "choices": ["nvidia", "amd"], "default": []},
            "nvidia": {"type": "dict", "options": operator},
            "amd": {"type": "dict", "options": operator},
        }
    )
    module.run_on_cluster(lambda cluster: ensure_monitoring(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
