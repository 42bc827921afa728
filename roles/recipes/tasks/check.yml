---
- name: Resolve and judge the recipes
  ansible.builtin.import_tasks: resolve.yml
  vars:
    __recipes_judging: true

- name: The node meets its recipe's constraints
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }}: {{ __recipes_failure }}"
  when: __recipes_failure is truthy
  run_once: "{{ recipes_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
