---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Picks each node's recipe, checks its constraints and applies its tuning on request.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
