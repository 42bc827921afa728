---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Sums up a plan, run, verification or diagnosis in the terminal, as JSON and as HTML.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
