---
gpu_health_timeout: 60
