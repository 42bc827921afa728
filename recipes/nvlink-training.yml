---
# Collective libraries use GDRCopy for small transfers. RDMA stays off: it stalls nodes that have no such NIC.
name: nvlink-training
criteria: {accelerator: h100, intent: training}
aliases: [a100, h200, gh200, b200, gb200, b300, gb300]
constraints:
  gpu_operator: ">= 24.3" # GPU Operator release notes, 24.3.0: GDRCopy added
cluster_policy:
  gdrcopy: {enabled: true}
