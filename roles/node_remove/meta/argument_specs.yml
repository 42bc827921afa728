---
# Numbers and booleans are raw so that a survey may leave them empty; the modules check them.
argument_specs:
  main:
    short_description: Drain GPU nodes, switch them off, and remove their Nodes, VMs, reservations and records
    description: See the README of the role node_remove.
    options: &options
      node_remove_nodes:
        description:
          - The nodes, by inventory name or Node name, as a list or with commas between them.
          - "Scope: cluster."
        type: raw
      node_remove_delete_disk:
        description:
          - Whether a VM's system disk is deleted too.
          - "Scope: node."
        type: raw
        default: false
      node_remove_discard_data:
        description:
          - Consent to drain a node that has claimed local volumes, pods that nothing recreates or emptyDir data on disk.
          - It also holds for the drain of passthrough_vm_apply_drift.
          - "Scope: node."
        type: raw
        default: false
      node_remove_allow_not_ready:
        description:
          - Whether a node that is not Ready is removed although nothing confirms that its pods have stopped.
          - "Scope: node."
        type: raw
        default: false
      node_remove_drain_check:
        description:
          - Whether a node is left untouched when the forecast says that its drain would not finish.
          - "Scope: node."
        type: raw
        default: true
      node_remove_drain_timeout:
        description:
          - Seconds that the drain may take.
          - "Scope: cluster."
        type: raw
        default: 900
      node_remove_power_off_timeout:
        description:
          - Seconds to wait for a drained Node to stop being Ready.
          - "Scope: cluster."
        type: raw
        default: 600
  preflight:
    short_description: Check that the nodes can be removed, and change nothing
    description: See the README of the role node_remove.
    options: *options
