---
repair_nodes: []
repair_action: auto
repair_drain_timeout: 900
repair_boot_timeout: 1800
