---
- name: Roll out the recipes' tuning
  gpufleet.openshift.machine_config_rollout:
    configs: "{{ item.configs }}"
    gpu_pool: "{{ item.pool }}"
    nodes: "{{ item.nodes }}"
    move_existing_nodes: "{{ gpufleet_stage.consent.recipes_move_existing_nodes }}"
    consent_name: recipes_move_existing_nodes
    spare_other_nodes: true
    later_nodes: true
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
  loop: "{{ recipes_result.rollouts | default([]) }}"
  loop_control:
    label: "{{ item.pool }}"
