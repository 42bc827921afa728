---
- name: Delete the Nodes once they are seen to be off
  gpufleet.openshift._node_drain:
    nodes: "{{ gpufleet_stage.nodes }}"
    state: deleted
    wait_timeout: "{{ node_remove_power_off_timeout | default(600, true) }}"
