from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
requirements:
  - kubernetes >= 24.2.0
notes:
  - The connection options and C(K8S_AUTH_*) variables are those of C(kubernetes.core).
    Set them once for both collections with C(module_defaults) for C(group/gpufleet.openshift.cluster).
"""
