---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: 'Checks GPU nodes that are already there: count, recipe, smoke test, tenancy and entitlement.'
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
