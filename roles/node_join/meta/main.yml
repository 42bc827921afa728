---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Approves the new nodes' certificates and waits until they are Ready.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
