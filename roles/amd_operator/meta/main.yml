---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Installs the AMD GPU Operator and waits until the new nodes' GPUs are allocatable.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
