---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Audits who could use GPUs without a request, and enforces the guard against it.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
