---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Finds each node's first broken link, and writes a support bundle on request.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
