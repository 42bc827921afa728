---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Runs the steps of the other roles. Private to the collection.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
