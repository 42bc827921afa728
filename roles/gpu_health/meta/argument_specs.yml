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
      gpu_health_level:
        description:
          - "Also tests the free cards under load: quick, medium or long. Unset, no card gets any load."
          - "Scope: cluster."
        type: str
        default: ""
      gpu_health_load_timeout:
        description:
          - "Seconds that a test under load may take. With 0 the level decides."
          - "Scope: cluster."
        type: raw
        default: 0
      gpu_health_image:
        description:
          - "The DCGM image for tests under load. Unless given, the GPU Operator's own."
          - "Scope: cluster."
        type: str
        default: ""
      gpu_health_amd_image:
        description:
          - "The image of AMD's test runner, in place of docker.io/rocm/test-runner:v1.5.1."
          - "Scope: cluster."
        type: str
        default: ""
