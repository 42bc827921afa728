---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Gives each card a verdict on its health, and fails the nodes that have a failed one.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
