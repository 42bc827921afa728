---
- name: Resume the pools that an interrupted run left paused
  gpufleet.openshift.__paused_pools:
    domain: "{{ preflight_cluster_domain or (omit if preflight_cluster_id else __preflight_own_domain) }}"
    id: "{{ preflight_cluster_id }}"
  register: preflight_pauses
  failed_when: preflight_pauses.stuck | default([]) | length > 0
  # The stage that paused the pool may still finish its rollout. The report fails the run if none does.
  ignore_errors: true # noqa: ignore-errors
  run_once: true
  delegate_to: localhost
  become: false
