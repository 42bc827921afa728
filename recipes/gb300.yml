---
name: gb300
criteria: {accelerator: gb300}
constraints:
  gpu_operator: ">= 25.10" # GPU Operator release notes, 25.10.0: HGX GB300 NVL72 added
  architecture: arm64 # the card comes only with a Grace CPU
images:
  # This chip needs CUDA 13. The operator's image has vectorAdd built with CUDA 13.2.
  smoke_test:
    image: nvcr.io/nvidia/gpu-operator:v26.7.0
    command: [vectorAdd]
    architectures: [amd64, arm64]
