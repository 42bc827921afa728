#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: operator_config
short_description: Keep the one resource that configures an operator, such as the ClusterPolicy
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - kubernetes.core.k8s_auth_options
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Adopts the oldest object of the CRD, whatever its name and namespace. If there is none, makes it from O(example).
  - O(spec) is merged in. Maps merge deeply and V(null) removes a key. C(env) lists merge by name and tolerations by
    key and effect; other lists are replaced. A key that the CRD does not know is an error.
  - An object that Argo CD or ACM owns is not written to. If it differs, the task fails and gives the patch.
  - Check mode works before the CRD exists.
options:
  crd:
    description: The name of the CRD.
    type: str
    required: true
  example:
    description: The object to start from, usually one of the C(examples) of M(gpufleet.openshift.olm_operator).
    type: dict
    default: {}
  namespace:
    description: The namespace for a new object, if its kind has one.
    type: str
  spec:
    description: Settings to merge into the object's C(spec).
    type: dict
    default: {}
  wait_timeout:
    description: Seconds to wait at most for the CRD.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: The ClusterPolicy exists, without DCGM
  gpufleet.openshift.operator_config:
    crd: clusterpolicies.nvidia.com
    example: "{{ gpu_operator.examples.ClusterPolicy }}"
    spec:
      dcgm: {enabled: false}
"""

RETURN = r"""
name:
  description: The object's name, as C(namespace/name) if it has a namespace.
  returned: success
  type: str
spec:
  description: Its C(spec).
  returned: success
  type: dict
patch:
  description: The merge patch that the owner of the object must apply.
  returned: when Argo CD or ACM owns an object that differs
  type: dict
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.olm.config import ensure_config


def main() -> None:
    module = ClusterModule(
        {
            "crd": {"type": "str", "required": True},
            "example": {"type": "dict", "default": {}},
            "namespace": {"type": "str"},
            "spec": {"type": "dict", "default": {}},
            "wait_timeout": {"type": "int", "default": 120},
        }
    )
    crd, example, namespace, spec, timeout = map(
        module.params.get, ("crd", "example", "namespace", "spec", "wait_timeout")
    )
    module.run_on_cluster(
        lambda cluster: ensure_config(cluster, crd, example or {}, namespace, spec or {}, timeout, module.check_mode)
    )


if __name__ == "__main__":
    main()
