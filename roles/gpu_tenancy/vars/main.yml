---
__gpu_tenancy_looking: false
__gpu_tenancy_mode: "{{ gpu_tenancy_mode | default('audit', true) | trim | lower }}"
__gpu_tenancy_state: "{{ gpu_tenancy_state | default('present', true) | trim | lower }}"
__gpu_tenancy_goal: >-
  {{ 'absent' if __gpu_tenancy_state == 'absent' else 'present' if __gpu_tenancy_mode == 'enforce' else 'extended' }}
# The role also serves a play on localhost, which has no nodes of its own.
__gpu_tenancy_nodes: >-
  {{ query('gpufleet.openshift.node_specs') | map(attribute='name') | list if 'gpu_nodes' in group_names else [] }}
__gpu_tenancy_exempt: "{{ [gpu_agents_namespace | default('gpu-agents', true), gpu_tenancy_exempt_namespaces] | flatten }}"
