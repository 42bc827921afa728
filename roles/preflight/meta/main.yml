---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Looks for everything that can be foreseen, before the first change.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
