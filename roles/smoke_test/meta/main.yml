---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Runs CUDA vectoradd, or rocminfo, on the new nodes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
