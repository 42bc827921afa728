---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Says whether the GPUs would survive an upgrade of OpenShift, and what to do first.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
