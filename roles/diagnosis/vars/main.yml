---
__diagnosis_hosts: "{{ ansible_play_hosts_all if 'gpu_nodes' in group_names else [] }}"
__diagnosis_nodes: >-
  {{ query('gpufleet.openshift.node_specs', *__diagnosis_hosts) | map(attribute='name') | list if __diagnosis_hosts else [] }}
