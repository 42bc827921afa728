---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Shares each node's NVIDIA GPUs by time-slicing, MPS or MIG.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
