---
argument_specs:
  main:
    short_description: Makes GPU MachineSets on AWS, Azure and GCP.
    description: See the README of the role gpu_machine_sets.
    options:
      gpu_machine_sets:
        description:
          - The sets, as for the option sets of the module gpu_machine_set.
          - "Scope: cluster."
        type: raw
        default: []
      gpu_machine_sets_discard_data:
        description:
          - The Nodes that may be removed although they have local volumes, pods that nothing recreates or emptyDir
            data on disk. True for all.
          - "Scope: cluster."
        type: raw
        default: []
      gpu_machine_sets_timeout:
        description:
          - Seconds to wait for the Machines and their Nodes.
          - "Scope: cluster."
        type: int
        default: 1800
