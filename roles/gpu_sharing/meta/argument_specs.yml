---
argument_specs:
  main:
    short_description: Shares each node's NVIDIA GPUs by time-slicing, MPS or MIG.
    description: See the README of the role gpu_sharing.
    options:
      gpu_sharing_mode:
        description:
          - For each node, none, time-slicing, mps or mig.
          - "Scope: node."
        type: str
        default: ""
      gpu_sharing_replicas:
        description:
          - For time-slicing and mps, how many pods share a card.
          - "Scope: node."
        type: raw
        default: ""
      gpu_sharing_profile:
        description:
          - For mig, a profile such as 1g.10gb, or balanced.
          - "Scope: node."
        type: str
        default: ""
      gpu_sharing_disrupt_workloads:
        description:
          - Consent to change a node on which GPU pods run. A MIG change evicts them.
          - "Scope: node."
        type: bool
        default: false
      gpu_sharing_force_eviction:
        description:
          - Consent to evict, for a MIG change, a pod that has an emptyDir or no controller.
          - "Scope: node."
        type: bool
        default: false
      gpu_sharing_timeout:
        description:
          - Seconds to wait for the new resources.
          - "Scope: cluster."
        type: int
        default: 900
