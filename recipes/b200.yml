---
name: b200
criteria: {accelerator: b200}
constraints:
  gpu_operator: ">= 25.3" # GPU Operator release notes, 25.3.0: HGX B200 added
  driver: ">= 570.133.20" # GPU Operator release notes, 25.3.0
images:
  # The usual sample is older than Blackwell. The operator's image has vectorAdd built with CUDA 12.9.
  smoke_test:
    image: nvcr.io/nvidia/gpu-operator:v25.10.1
    command: [vectorAdd]
    architectures: [amd64, arm64]
