---
__gpu_sharing_nodes: "{{ ansible_play_hosts | map('extract', hostvars, '__gpu_sharing_wish') | selectattr('mode') }}"
__gpu_sharing_failure: >-
  {{ gpu_sharing_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
