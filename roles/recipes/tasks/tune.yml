---
- name: The nodes have their recipes' tuning
  gpufleet.openshift.machine_config_rollout:
    configs: "{{ item.configs }}"
    gpu_pool: "{{ item.pool }}"
    nodes: "{{ item.nodes }}"
    move_existing_nodes: "{{ recipes_move_existing_nodes or omit }}"
  loop: "{{ recipes_result.rollouts }}"
  loop_control:
    label: "{{ item.pool }}"
  register: recipes_tuning_result
  check_mode: "{{ __recipes_looking or ansible_check_mode }}"
  changed_when: recipes_tuning_result is changed and not __recipes_looking
  run_once: true
  delegate_to: localhost
  become: false
