---
- name: The nodes have their recipes' tuning
  gpufleet.openshift.machine_config_rollout:
    configs: "{{ item.configs }}"
    gpu_pool: "{{ item.pool }}"
    nodes: "{{ item.nodes }}"
    move_existing_nodes: "{{ __recipes_settings.consent.recipes_move_existing_nodes }}"
    consent_name: recipes_move_existing_nodes
    spare_other_nodes: true
    left_out_nodes: "{{ __recipes_settings.left_out }}"
  loop: "{{ recipes_result.rollouts }}"
  loop_control:
    label: "{{ item.pool }}"
  register: recipes_tuning_result
  check_mode: "{{ __recipes_looking or ansible_check_mode }}"
  changed_when: recipes_tuning_result is changed and not __recipes_looking
  run_once: true
  delegate_to: localhost
  become: false
