---
name: mi300x
criteria: {accelerator: mi300x}
tuning:
  # SGLang's manual, AMD GPUs, after AMD's MI300X system optimization guide.
  kernel_arguments: [pci=realloc=off, iommu=pt]
  sysctls: {kernel.numa_balancing: 0}
