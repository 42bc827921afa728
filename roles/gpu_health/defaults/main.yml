---
gpu_health_timeout: 60
gpu_health_level: ""
gpu_health_load_timeout: 0
gpu_health_image: ""
gpu_health_amd_image: ""
