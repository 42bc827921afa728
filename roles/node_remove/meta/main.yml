---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Drains GPU nodes and takes them out of the cluster.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
