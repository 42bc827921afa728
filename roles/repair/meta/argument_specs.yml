---
argument_specs:
  main:
    short_description: Drain GPU nodes, reboot them or swap their bad cards, test them and uncordon them
    description: See the README of the role repair.
    options:
      repair_nodes:
        description:
          - The nodes, by inventory name or Node name, as a list or with commas between them.
          - "Scope: cluster."
        type: raw
      repair_action:
        description:
          - auto is what each node's verdict calls for. reboot reboots whatever the verdict. maintenance drains and powers off.
          - "Scope: cluster."
        type: str
        default: auto
      repair_drain_timeout:
        description:
          - Seconds that a node's drain may take.
          - "Scope: cluster."
        type: raw
        default: 900
      repair_boot_timeout:
        description:
          - Seconds for a node to be Ready again, and then as many for it to offer its GPUs.
          - "Scope: cluster."
        type: raw
        default: 1800
