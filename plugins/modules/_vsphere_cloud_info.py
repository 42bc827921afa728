#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _vsphere_cloud_info
short_description: (private) Read where a cluster's vSphere cloud controller looks for VMs
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Reads the Infrastructure and the cloud provider's config. The result holds no credential.
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.cluster
  - gpufleet.openshift.connection
"""

RETURN = r"""
vcenters: {description: "Each with C(server) and C(datacenters). With no datacenter, all are searched.", type: list}
tag_categories: {description: "Those of the region and the zone, if the cluster has zones.", type: list}
networks: {description: "The only networks that it takes a node's address from, if it names any.", type: list}
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.vsphere.cloud_config import read_search


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module_type({}).run_on_cluster(read_search)


if __name__ == "__main__":
    main()
