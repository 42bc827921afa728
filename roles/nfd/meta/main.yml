---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Installs Node Feature Discovery and waits until it labels the new nodes' cards.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
