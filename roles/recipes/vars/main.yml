---
__recipes_looking: false
__recipes_installed: false
__recipes_tunes: "{{ recipes_tuning | default(false, true) | bool }}"
__recipes_others: "{{ groups.gpu_nodes | default([]) | difference(ansible_play_hosts) }}"
__recipes_failure: >-
  {{ recipes_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
