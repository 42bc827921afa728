---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Gives the nodes their address and PTR records, and proves that DNS answers.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
