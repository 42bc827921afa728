---
node_remove_nodes: []
node_remove_delete_disk: false
node_remove_discard_data: false
node_remove_allow_not_ready: false
node_remove_drain_check: true
node_remove_drain_timeout: 900
node_remove_power_off_timeout: 600
