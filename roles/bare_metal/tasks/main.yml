---
- name: The physical machines run, or are being installed
  ansible.builtin.include_tasks: machines.yml
  vars:
    __bare_metal_goal: installed
  when: __bare_metal_node.provider in __bare_metal_providers
  run_once: "{{ __bare_metal_has_none }}"
