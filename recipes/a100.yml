---
name: a100
criteria: {accelerator: a100}
constraints:
  gpu_operator: ">= 1.2" # GPU Operator release notes, 1.2.0: A100 added
