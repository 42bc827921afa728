---
argument_specs:
  main:
    short_description: Runs CUDA vectoradd, or rocminfo, on the new nodes.
    description: See the README of the role smoke_test.
    options:
      smoke_test_image:
        description:
          - The image for NVIDIA nodes. The recipe's, or NVIDIA's CUDA 12.5 sample, unless given. For a mirror,
            give a digest.
          - "Scope: cluster."
        type: str
        default: ""
      smoke_test_amd_image:
        description:
          - The image for AMD nodes. AMD's rocm-terminal unless given.
          - "Scope: cluster."
        type: str
        default: ""
      smoke_test_namespace:
        description:
          - Where the test pods run.
          - "Scope: cluster."
        type: str
        default: gpufleet
      smoke_test_force:
        description:
          - Test again even where a pass is recorded.
          - "Scope: cluster."
        type: bool
        default: false
      smoke_test_timeout:
        description:
          - Seconds to wait for the test.
          - "Scope: cluster."
        type: int
        default: 600
