#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_machine_set_info
short_description: (private) List the MachineSets that have GPUs
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Those on AWS, Azure and GCP, whoever made them, with their Machines.
"""

RETURN = r"""
sets:
  description: Each has C(name), C(instance_type), C(zone), C(model), C(gpu_count), C(replicas), C(range), C(machines).
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.machine_sets.overview import gpu_sets


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module_type({}).run_on_cluster(gpu_sets)


if __name__ == "__main__":
    main()
