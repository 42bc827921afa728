---
name: l40s
criteria: {accelerator: l40s}
constraints:
  gpu_operator: ">= 23.6.1" # GPU Operator release notes, 23.6.1: L40S added
