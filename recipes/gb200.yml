---
name: gb200
criteria: {accelerator: gb200}
constraints:
  gpu_operator: ">= 25.10" # GPU Operator release notes, 25.10.0: HGX GB200 NVL72 added on OpenShift
  architecture: arm64 # the card comes only with a Grace CPU
images:
  # The usual sample is older than Blackwell. The operator's image has vectorAdd built with CUDA 12.9.
  smoke_test:
    image: nvcr.io/nvidia/gpu-operator:v25.10.1
    command: [vectorAdd]
    architectures: [amd64, arm64]
