---
argument_specs:
  main:
    short_description: Checks the inventory, the cluster and every stage before the first change.
    description: See the README of the role preflight.
    options:
      preflight_cluster_domain:
        description:
          - The intended cluster's domain, such as ocp4.example.com.
          - "Scope: cluster."
        type: str
        default: ""
      preflight_cluster_id:
        description:
          - The intended cluster's id, from its ClusterVersion.
          - "Scope: cluster."
        type: str
        default: ""
