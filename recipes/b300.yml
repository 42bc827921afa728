---
name: b300
criteria: {accelerator: b300}
constraints:
  gpu_operator: ">= 25.10" # GPU Operator release notes, 25.10.0: HGX B300 added
images:
  # This chip needs CUDA 13. The operator's image has vectorAdd built with CUDA 13.2.
  smoke_test:
    image: nvcr.io/nvidia/gpu-operator:v26.7.0
    command: [vectorAdd]
    architectures: [amd64, arm64]
