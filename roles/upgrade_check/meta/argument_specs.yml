---
argument_specs:
  main:
    short_description: Says whether the GPUs would survive an upgrade of OpenShift, and what to do first.
    description: See the README of the role upgrade_check.
    options:
      upgrade_check_version:
        description:
          - The version to upgrade to, such as 4.22 or 4.22.3. The newest that the cluster recommends unless given.
          - "Scope: cluster."
        type: raw
        default: ""
