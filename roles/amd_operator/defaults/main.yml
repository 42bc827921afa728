---
amd_operator_namespace: openshift-amd-gpu
amd_operator_source: ""
amd_operator_channel: ""
amd_operator_version: ""
amd_operator_approval: Manual
amd_operator_repair_crds: true
amd_operator_backup_dir: ""
amd_operator_install_timeout: 900
amd_operator_kmm_namespace: openshift-kmm
amd_operator_kmm_source: ""
amd_operator_driver_version: ""
amd_operator_device_config: {}
amd_operator_restart_drivers: false
amd_operator_drain_check: true
amd_operator_pool: amd
amd_operator_move_existing_nodes: false
amd_operator_gpu_timeout: 2400
