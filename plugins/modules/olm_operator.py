#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: olm_operator
short_description: Install an operator through OLM, or adopt the install that is there
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Looks for a Subscription to O(package) in every namespace. One that exists is kept, with its channel and version.
  - Otherwise makes the namespace, an OperatorGroup that fits the package, and the Subscription.
  - Succeeds once the installed ClusterServiceVersion is in phase C(Succeeded), and fails as soon as OLM gives up.
  - A first install whose plan has failed is started again, which OLM never does by itself. A ClusterServiceVersion
    left without a Subscription is replaced, unless it works and that would change its version.
  - A Subscription that Argo CD or ACM owns is only observed, and so is a ClusterExtension of OLM v1.
options:
  package:
    description: The package's name in the catalog.
    type: str
    required: true
  namespace:
    description: Where to install it. Needed unless it is installed already.
    type: str
  channel:
    description: The channel for a new install. The package's default channel unless given.
    type: str
  source:
    description:
      - The CatalogSource for a new install. Unless given, C(redhat-operators) or C(certified-operators) if they
        offer the package, else the one other catalog that does. C(community-operators) is used only when named.
    type: str
  source_namespace:
    description: The namespace of the catalogs.
    type: str
    default: openshift-marketplace
  version:
    description: Install this version and stay on it. It makes the approval manual, an adopted Subscription's too.
    type: str
  allow_upgrade:
    description:
      - Whether to approve the upgrade to O(version) if an earlier version is installed and OLM offers that one next.
        With V(false) any other installed version is an error.
    type: bool
    default: true
  approval:
    description:
      - How a new Subscription's upgrades are approved, V(Automatic) or V(Manual) in any letter case. The first
        install is approved in both cases. V(Automatic) unless O(version) is given.
    type: str
  state:
    description: V(absent) deletes the Subscription and the ClusterServiceVersion, and leaves CRDs and namespace.
    type: str
    choices: [present, absent]
    default: present
  repair_crds:
    description:
      - Whether to clear a leftover CRD that would block a new install, as M(gpufleet.openshift.stale_crd) does.
        Objects are never deleted. With V(false) such a CRD is an error.
    type: bool
    default: false
  backup_dir:
    description: A folder for a second copy of such a CRD's backup.
    type: path
  wait_timeout:
    description: Seconds to wait at most.
    type: int
    default: 900
"""

EXAMPLES = r"""
- name: Install the GPU Operator, and keep it on this version
  gpufleet.openshift.olm_operator:
    package: gpu-operator-certified
    namespace: nvidia-gpu-operator
    version: "26.3.3"
"""

RETURN = r"""
csv:
  description: The name of the ClusterServiceVersion; in check mode, of the one that would be installed.
  returned: success
  type: str
version:
  description: Its version.
  returned: success
  type: str
namespace:
  description: The namespace that the operator is in.
  returned: success
  type: str
examples:
  description: The operator's own example of each of its kinds, by kind.
  returned: success
  type: dict
steps:
  description: What was done or, in check mode, would be.
  returned: always
  type: list
  elements: str
backups:
  description: Where the backups of repaired CRDs are.
  returned: always
  type: list
  elements: str
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.olm.operator import Operator
from ..module_utils.stack.olm.options import read_install_options


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "package": {"type": "str", "required": True},
            "namespace": {"type": "str"},
            "channel": {"type": "str"},
            "source": {"type": "str"},
            "source_namespace": {"type": "str", "default": "openshift-marketplace"},
            "version": {"type": "str"},
            "allow_upgrade": {"type": "bool", "default": True},
            "approval": {"type": "str"},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "repair_crds": {"type": "bool", "default": False},
            "backup_dir": {"type": "path"},
            "wait_timeout": {"type": "int", "default": 900},
        }
    )
    params, check_mode = module.params, module.check_mode
    module.run_on_cluster(
        lambda cluster: Operator(cluster, read_install_options(params), check_mode).ensure(params["state"])
    )


if __name__ == "__main__":
    main()
