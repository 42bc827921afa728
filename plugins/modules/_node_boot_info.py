#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _node_boot_info
short_description: (private) Read the boot image and the Ignition config that the cluster has for a new node
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Takes both from the live cluster, since the image of installation day may be too old for what it serves now.
  - "The result holds the Ignition config, so give the task C(no_log: true). No error message ever holds it."
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.cluster
  - gpufleet.openshift.connection
options:
  user_data_name:
    description:
      - The Secret in C(openshift-machine-api) that holds the Ignition config.
      - By default C(worker-user-data-managed) or, where that does not exist, C(worker-user-data).
    type: str
"""

RETURN = r"""
images:
  description: For each C(architecture), the qemu image's C(location), C(sha256) and C(uncompressed_sha256).
  type: list
images_by_platform:
  description:
    - Such a list for each of C(qemu), C(kubevirt) and C(vmware). The last two also have RHCOS's C(release).
    - For C(kubevirt), C(location) is a container image by its digest.
  type: dict
images_problem: {description: Why there is no image. Empty if there is one., type: str}
ignition: {description: "The pointer Ignition config, in base64.", type: str}
ignition_secret: {description: "The Secret that it is from, as C(namespace/name).", type: str}
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.boot_source import read_ignition, read_images


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"user_data_name": {"type": "str"}})
    secret = (module.params["user_data_name"] or "").strip()
    module.run_on_cluster(lambda cluster: {**read_images(cluster), **read_ignition(cluster, secret)})


if __name__ == "__main__":
    main()
