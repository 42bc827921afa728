---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Makes GPU MachineSets on AWS, Azure and GCP.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
