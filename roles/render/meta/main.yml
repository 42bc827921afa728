---
galaxy_info:
  author: The gpufleet.openshift maintainers
  description: Writes the cluster's side as a Kustomize tree for Argo CD.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
