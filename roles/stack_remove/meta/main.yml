---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Takes off the GPU stack that the collection installed.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
