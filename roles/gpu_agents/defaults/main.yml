---
gpu_agents_name: gpu-agent
gpu_agents_namespace: gpu-agents
gpu_agents_images: {}
gpu_agents_overrides: {}
gpu_agents_management_libraries: []
gpu_agents_privileged: false
gpu_agents_retire: []
gpu_agents_retire_first: false
gpu_agents_state: present
gpu_agents_wait_timeout: 600
