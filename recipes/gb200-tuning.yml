---
name: gb200-tuning
criteria: {accelerator: gb200}
aliases: [gb300]
tuning:
  # NVIDIA Grace CPU Benchmarking Guide, Platform Configuration. init_on_alloc=0 trades some hardening for speed.
  kernel_arguments: [init_on_alloc=0, numa_balancing=disable]
