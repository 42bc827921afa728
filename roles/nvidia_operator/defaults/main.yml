---
nvidia_operator_namespace: nvidia-gpu-operator
nvidia_operator_source: ""
nvidia_operator_channel: ""
nvidia_operator_version: ""
nvidia_operator_approval: Manual
nvidia_operator_repair_crds: true
nvidia_operator_backup_dir: ""
nvidia_operator_install_timeout: 900
nvidia_operator_cluster_policy: {}
nvidia_operator_driver_version: ""
nvidia_operator_driver_repository: ""
nvidia_operator_driver_image: ""
nvidia_operator_kernel_module_type: ""
nvidia_operator_driver_classes: []
nvidia_operator_restart_drivers: false
nvidia_operator_drain_check: true
nvidia_operator_gpu_timeout: 1800
