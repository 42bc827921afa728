---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Runs a per-node agent as one DaemonSet for each kind of node.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: EL
      versions: ["9"]
dependencies: []
