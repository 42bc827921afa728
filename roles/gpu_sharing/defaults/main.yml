---
gpu_sharing_mode: ""
gpu_sharing_replicas: ""
gpu_sharing_profile: ""
gpu_sharing_disrupt_workloads: false
gpu_sharing_force_eviction: false
gpu_sharing_timeout: 900
