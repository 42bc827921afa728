---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Finds the GPU nodes that a cluster has, and takes them to a passed GPU test.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
