---
- name: Resume the pools that an interrupted run left paused
  vars:
    __preflight_own_domain: "{{ inventory_hostname.partition('.')[2] if 'gpu_nodes' in group_names else '' }}"
  gpufleet.openshift._paused_pools:
    domain: "{{ preflight_cluster_domain or (omit if preflight_cluster_id else __preflight_own_domain) }}"
    id: "{{ preflight_cluster_id }}"
