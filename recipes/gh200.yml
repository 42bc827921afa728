---
name: gh200
criteria: {accelerator: gh200}
constraints:
  # The card needs the open kernel modules. Before 25.3 the run refuses unless the kernel module type is open.
  gpu_operator: ">= 24.3" # GPU Operator release notes, 24.3.0: GH200 generally available
  driver: ">= 550.54.15" # GPU Operator release notes, 24.3.0: its prerequisites
  architecture: arm64 # the card comes only with a Grace CPU
images:
  # The usual sample is not known to run on arm64. The operator's image has vectorAdd built with CUDA 12.9.
  smoke_test:
    image: nvcr.io/nvidia/gpu-operator:v25.10.1
    command: [vectorAdd]
    architectures: [amd64, arm64]
tuning:
  # GPU Operator release notes, 24.3.0: its prerequisites. init_on_alloc=0 trades some hardening for speed.
  kernel_arguments: [init_on_alloc=0, memhp_default_state=online_movable]
