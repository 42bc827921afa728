---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Runs each GPU node as a libvirt or oVirt VM with its cards passed through.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: EL
      versions: ["9"]
dependencies: []
