---
# One call for each, since each node is drained alone.
- name: Drain the nodes whose VM must restart
  gpufleet.openshift._node_drain:
    nodes: [{name: "{{ item.name }}"}]
    discard_data: "{{ gpufleet_stage.consent.node_remove_discard_data }}"
    wait_timeout: "{{ item.settings.drain_timeout }}"
  loop: "{{ gpufleet_stage.nodes }}"
  loop_control:
    label: "{{ item.name }}"
