---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Sets AWX up to plan, add, verify, diagnose and remove GPU nodes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
