---
argument_specs:
  main:
    short_description: Takes off the GPU stack that the collection installed.
    description: See the README of the role stack_remove.
    options:
      stack_remove_timeout:
        description:
          - Seconds to wait for each part to go.
          - "Scope: cluster."
        type: int
        default: 600
