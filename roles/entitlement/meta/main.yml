---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Puts a Red Hat entitlement on the GPU nodes, where the Driver Toolkit cannot build the driver.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
