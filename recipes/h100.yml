---
name: h100
criteria: {accelerator: h100}
constraints:
  gpu_operator: ">= 22.9" # GPU Operator release notes, 22.9.0: Hopper added
  driver: ">= 520" # GPU Operator release notes, 22.9.0: with the R520 drivers
