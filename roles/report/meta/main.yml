---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Prints how the run ended for each node.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
