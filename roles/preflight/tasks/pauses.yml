---
- name: Resume the pools that an interrupted run left paused
  gpufleet.openshift._paused_pools:
    domain: "{{ preflight_cluster_domain or (omit if preflight_cluster_id else gpufleet_stage.own_domain) }}"
    id: "{{ preflight_cluster_id }}"
