---
argument_specs:
  main:
    short_description: Approves the new nodes' certificates and waits until they are Ready.
    options:
      node_join_timeout:
        description: Seconds to wait for the nodes. RHCOS installs itself and reboots once before it asks.
        type: int
        default: 1800
