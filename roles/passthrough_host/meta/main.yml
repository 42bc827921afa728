---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Sets a hypervisor's GPUs aside for VMs, lastingly and by address.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: EL
      versions: ["9", "10"]
    - name: Debian
      versions: [bookworm]
dependencies: []
