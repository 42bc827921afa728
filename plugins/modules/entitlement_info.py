#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: entitlement_info
short_description: Tell whether driver builds need an entitlement, and which the nodes have
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.rollout.entitlement
description:
  - Judges the Driver Toolkit by the release and by its tags, and finds entitlement MachineConfigs by their paths.
  - With a certificate, it fails if that is out of date or does not match its key. It returns no key material.
options:
  nodes:
    description: The nodes to look at, which need not exist yet. The default is those with an NVIDIA card.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Check that the driver can be built on every GPU node
  gpufleet.openshift.entitlement_info:
  register: entitlement
  failed_when: entitlement is failed or entitlement.missing
"""

RETURN = r"""
needed:
  description: Whether the Driver Toolkit does not serve.
  returned: success
  type: bool
missing:
  description: Whether an entitlement is needed and a node lacks one that is in date.
  returned: success
  type: bool
reason:
  description: Why, in words.
  returned: success
  type: str
certificate:
  description: The given certificate, with C(serial), C(expires), C(days_left) and C(valid).
  returned: success
  type: dict
configs:
  description: The entitlement MachineConfigs, with C(name), C(role), C(paths), C(ours) and C(certificate).
  returned: success
  type: list
  elements: dict
nodes:
  description: Each node's C(name), and the C(certificate) in its current config, or null.
  returned: success
  type: list
  elements: dict
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.entitlement.operations import entitlement_info
from ..module_utils.stack.entitlement.sources import PASTED_KEYS, SOURCE_OPTIONS


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"nodes": {"type": "list", "elements": "str", "default": []}, **SOURCE_OPTIONS}, PASTED_KEYS)
    module.run_on_cluster(lambda cluster: entitlement_info(cluster, module.params))


if __name__ == "__main__":
    main()
