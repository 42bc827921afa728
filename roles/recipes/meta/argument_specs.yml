---
argument_specs:
  main:
    short_description: Picks each node's recipe, checks its constraints and applies its tuning on request.
    description: See the README of the role recipes.
    options:
      recipes_paths:
        description:
          - Folders of your own recipes.
          - "Scope: cluster."
        type: raw
        default: []
      recipes_apply:
        description:
          - Also give the settings to an install that the collection did not make.
          - "Scope: cluster."
        type: raw
        default: false
      recipes_check:
        description:
          - Whether a broken constraint fails its node. Otherwise it is only shown.
          - "Scope: cluster."
        type: raw
        default: true
      recipes_tuning:
        description:
          - Apply the recipes' kernel arguments and sysctls, which reboots those nodes.
          - "Scope: node."
        type: raw
        default: false
      recipes_pool:
        description:
          - For each node, the pool for its tuning. Unless given, tuned-ACCELERATOR or, on AMD, amd_operator_pool.
          - "Scope: node."
        type: str
        default: ""
      recipes_move_existing_nodes:
        description:
          - Consent to move nodes that already offer GPUs into that pool.
          - "Scope: node."
        type: raw
        default: false
