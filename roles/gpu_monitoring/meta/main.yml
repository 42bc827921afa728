---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Puts the GPUs into the cluster's monitoring, with alerts and a dashboard.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
