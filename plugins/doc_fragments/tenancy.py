from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  tenancy:
    description:
      - What M(gpufleet.openshift._gpu_tenancy_guard) is to do on this cluster. A new resource has the guard's settings
        and tolerations in its first write, so nothing restarts for them later.
      - On a guarded cluster, a switch of CDI carries the guard's settings with it. A O(spec) that contradicts the guard
        is refused.
    type: dict
    default: {}
    suboptions:
      mode:
        description: V(audit), V(enforce) or, unless given, V(protect).
        type: str
      state:
        description: V(absent) or, unless given, V(present).
        type: str
      taint:
        description: Whether V(enforce) taints the GPU nodes.
        type: bool
        default: true
"""
