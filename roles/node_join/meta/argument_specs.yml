---
argument_specs:
  main:
    short_description: Approves the new nodes' certificates and waits until they are Ready.
    description: See the README of the role node_join.
    options:
      node_join_timeout:
        description:
          - Seconds to wait for the nodes. RHCOS installs itself and reboots once before its first request.
          - "Scope: cluster."
        type: int
        default: 1800
