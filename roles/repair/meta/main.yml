---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Reboots GPU nodes or swaps their bad cards, and proves them before they take pods again.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
