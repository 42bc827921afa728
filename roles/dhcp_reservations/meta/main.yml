---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Reserves each node's address and name for its MAC.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
