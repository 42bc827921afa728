---
gpu_monitoring_state: present
gpu_monitoring_manual_url: ""
