#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: stale_crd
short_description: Clear the stored versions that keep an old CRD from being replaced
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - OLM refuses ("risk of data loss") to replace a CRD whose C(status.storedVersions) names a version that the new CRD
    lacks, even if it holds no objects.
  - If the old CRD has one of O(keep_versions), every object is rewritten in that version, and only then is the list
    trimmed. Otherwise the CRD is deleted, provided that it holds no objects.
  - A backup of the CRD and its objects is made first, in a Secret in the namespace C(gpufleet).
options:
  name:
    description: The name of the CRD.
    type: str
    required: true
  keep_versions:
    description: The versions that the new CRD has.
    type: list
    elements: str
    required: true
  delete_objects:
    description: Consent to delete the CRD although its objects, and what they own, go with it.
    type: bool
    default: false
  backup_dir:
    description: A folder for a second copy of the backup. Needed if the backup is over 1 MB when compressed.
    type: path
  wait_timeout:
    description: Seconds to wait at most for the CRD to change or go.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Clear the CRD from OpenShift 4.6 that blocks Node Feature Discovery
  gpufleet.openshift.stale_crd:
    name: nodefeaturediscoveries.nfd.openshift.io
    keep_versions: [v1]
    backup_dir: ~/backups
"""

RETURN = r"""
action:
  description: V(none), V(migrated) or V(deleted).
  returned: success
  type: str
objects:
  description: The objects that were migrated or deleted, or that stand in the way.
  returned: success, and when objects stand in the way
  type: list
  elements: str
backups:
  description: Where the backups are. Each is a JSON list that C(oc create -f) restores.
  returned: success
  type: list
  elements: str
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.olm.stale_crd import clear_stale_versions


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "name": {"type": "str", "required": True},
            "keep_versions": {"type": "list", "elements": "str", "required": True},
            "delete_objects": {"type": "bool", "default": False},
            "backup_dir": {"type": "path"},
            "wait_timeout": {"type": "int", "default": 120},
        }
    )
    module.run_on_cluster(lambda cluster: clear_stale_versions(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
