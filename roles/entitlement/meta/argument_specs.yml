---
argument_specs:
  main:
    short_description: Puts a Red Hat entitlement on the GPU nodes, where the Driver Toolkit cannot build the driver.
    description: See the README of the role entitlement.
    options:
      entitlement_certificate:
        description:
          - Path, on the controller, of a PEM file or of the Red Hat portal's zip export.
          - "Scope: cluster."
        type: str
        default: ""
      entitlement_key:
        description:
          - Path of the key, if the certificate's file lacks it.
          - "Scope: cluster."
        type: str
        default: ""
      # entitlement_content is left out: the validation task would show its value at -vvv.
      entitlement_from_cluster:
        description:
          - Take the entitlement from the cluster's secret etc-pki-entitlement.
          - "Scope: cluster."
        type: raw
        default: false
      entitlement_pool:
        description:
          - The pool to aim at. Empty means the GPU pool; worker reboots every worker.
          - "Scope: cluster."
        type: str
        default: ""
      entitlement_state:
        description:
          - With absent, the entitlement is removed again.
          - "Scope: cluster."
        type: str
        default: present
      entitlement_remove_old:
        description:
          - Also delete the entitlement MachineConfigs that others wrote.
          - "Scope: cluster."
        type: raw
        default: false
      entitlement_move_existing_nodes:
        description:
          - Consent to move existing GPU nodes into the GPU pool, which reboots them.
          - "Scope: node."
        type: raw
        default: false
      entitlement_drain_check:
        description:
          - Forecast the drains, and refuse unless all would finish.
          - "Scope: cluster."
        type: raw
        default: true
      entitlement_allow:
        description:
          - The rollout's refusals to waive, of paused, degraded, stalled, no_nodes and unknown_drain.
          - "Scope: cluster."
        type: raw
        default: []
      entitlement_timeout:
        description:
          - Seconds to wait for the rollout. Empty means 10 minutes, and 20 more for each round of reboots.
          - "Scope: cluster."
        type: raw
        default: ""
      entitlement_driver_is_prebuilt:
        description:
          - No driver is built on the nodes, so neither toolkit nor certificate is needed.
          - "Scope: cluster."
        type: raw
        default: false
