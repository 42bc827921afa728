---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Boots physical GPU nodes from an ISO through Redfish.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
