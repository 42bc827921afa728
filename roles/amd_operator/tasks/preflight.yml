---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: amd_operator}
  register: __amd_operator_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The AMD GPU Operator can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __amd_operator_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
  when: __amd_operator_nodes | length > 0
