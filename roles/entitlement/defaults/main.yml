---
entitlement_certificate: ""
entitlement_key: ""
entitlement_content: ""
entitlement_from_cluster: false
entitlement_pool: ""
entitlement_state: present
entitlement_remove_old: false
entitlement_move_existing_nodes: false
entitlement_drain_check: true
entitlement_allow: []
entitlement_timeout: ""
entitlement_driver_is_prebuilt: false
