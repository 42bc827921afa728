---
- name: Wait for the drained nodes, and restore their cordon state
  gpufleet.openshift._node_drain:
    nodes: "{{ gpufleet_stage.names | map('community.general.dict_kv', 'name') }}"
    state: restored
    rebooted: "{{ gpufleet_stage.goal == 'rebooted' }}"
    wait_timeout: "{{ gpufleet_stage.nodes | map(attribute='settings.drain_timeout') | max }}"
