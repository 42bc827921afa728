---
argument_specs:
  main:
    short_description: Gives each card a verdict on its health, and fails the nodes that have a failed one.
    description: See the README of the role gpu_health.
    options:
      gpu_health_timeout:
        description:
          - Seconds that the vendor's tool may take on a node.
          - "Scope: cluster."
        type: raw
        default: 60
